# The articles are model-written and model-labelled fiction, and scores on them are no benchmark.
languages:
  en: {train: en.train.jsonl, test: en.test.jsonl}
  de: {train: de.train.jsonl, test: de.test.jsonl}
  es: {train: es.train.jsonl, test: es.test.jsonl}
  ar: {train: ar.train.jsonl, test: ar.test.jsonl}
  fr: {test: fr.test.jsonl, label_set: en}
  zh: {test: zh.test.jsonl, label_set: en}
