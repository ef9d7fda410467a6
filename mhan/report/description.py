"""What `mhan info` says of a model, and its model card."""

import heapq
import re
from collections.abc import Callable, Sequence
from typing import Any

from mhan.config.choices import source_of
from mhan.data.label_set import LabelSet
from mhan.model import Route, TrainedModel
from mhan.report.wording import AGREEMENT, percent
from mhan.storage.identity import model_id
from mhan.storage.layout import FORMAT
from mhan.text.printable import printable

_CARD_LABELS = 50
_METRICS = ("accuracy", "micro_f1", "macro_f1")
_SCORE_NAMES = ("accuracy", "micro-F1", "macro-F1", "nDCG@5")
_SCORES = (
    "lang",
    "label_set",
    "setting",
    "split",
    "multi_label",
    "documents",
    "llm_labelled",
    *_METRICS,
    "ndcg_at_k",
)


def describe(model: TrainedModel) -> dict[str, Any]:
    spec, parameters = model.spec, model.network.sizes() | {"heads": 0, "lexical": 0}
    for part, size in (item for scorer in model.scorers for item in scorer.parameters().items()):
        parameters[part] = parameters.get(part, 0) + size
    parameters["embeddings"] = sum(sourced.embedding.table.codes.size for sourced in spec.embeddings)
    # Documents that an extension has learnt can only say how good the model was before.
    results = [
        *model.metrics["results"],
        *(result for result in model.metrics.get("before", ()) if result["split"] == "new"),
    ]
    parameters |= {"transformer": spec.transformer.size} if spec.transformer else {}
    generations = _generations(model)
    latest = generations[-1] if generations else {}
    return {
        "id": model_id(model),
        "parent": latest.get("parent"),
        "created": latest.get("created"),
        "generations": generations,
        "preset": spec.config.preset,
        "share": spec.config.model.share,
        "model": spec.config.model.model_dump(mode="json"),
        "languages": {
            lang: {
                "label_set": (first := next(iter(language.label_sets))),
                "label_sets": list(language.label_sets),
                "setting": spec.exposure(Route(lang, first)).value,
                "documents": language.documents,
                "embeddings": spec.embeddings[language.embedding].source,
                "coverage": language.coverage,
            }
            for lang, language in spec.languages.items()
        },
        "label_sets": {
            name: {
                "labels": list(label_set.columns),
                "multi_label": label_set.multi_label,
                "solver": "tree" if model.fallback(name).proposers else "flat",
                "names": label_set.vocabulary is not None,
                "levels": label_set.vocabulary.depth if label_set.vocabulary else 1,
            }
            for name, label_set in spec.label_sets.items()
        },
        "parameters": parameters,
        "scores": [{key: result[key] for key in _SCORES if key in result} for result in results],
        "calibration": model.metrics.get("calibration", []),
        "versions": {"format": model.stored_format or FORMAT, **spec.versions},
    }


def _generations(model: TrainedModel) -> list[dict[str, Any]]:
    ids = [*(generation.parent for generation in model.generations[1:]), model_id(model)]
    return [{"id": name, **each._asdict()} for name, each in zip(ids, model.generations, strict=False)]


def label_examples(label_set: LabelSet, count: int, escape: Callable[[str], str] = printable) -> str:
    """List up to `count` of the commonest labels, by name where they have one."""
    columns, labels = label_set.columns, list(label_set.columns)
    if len(labels) > count:
        labels = heapq.nlargest(count, labels, key=lambda label: label_set.counts[columns[label]])
    names = label_set.names(labels, label_set.anchor)
    return ", ".join(escape(names.get(label, label)) for label in labels) + ", …" * (len(columns) > count)


def model_card(model: TrainedModel) -> str:
    """Write the model card as Markdown, with the front matter that Hugging Face reads."""
    about = describe(model)
    codes = [lang for lang in about["languages"] if lang.isascii() and lang.isalpha() and len(lang) <= 3]
    languages = [
        (
            _plain(lang),
            ", ".join(map(_plain, model.spec.languages[lang].label_sets)),
            language["setting"],
            f"{language['documents']:,}",
            _plain(language["embeddings"]),
        )
        for lang, language in about["languages"].items()
    ]
    label_sets = [
        (
            _plain(name),
            "several" if label_set["multi_label"] else "one",
            f"{len(label_set['labels']):,}",
            str(label_set["levels"]),
            label_examples(model.spec.label_sets[name], _CARD_LABELS, _plain),
        )
        for name, label_set in about["label_sets"].items()
    ]
    scores = [
        (
            _plain(result["lang"]),
            _plain(result["label_set"]),
            result["split"],
            f"{result['documents']:,}",
            *(percent(result[key]) for key in _METRICS),
            percent(result.get("ndcg_at_k", {}).get("5")),
        )
        for result in about["scores"]
    ]
    credit = (
        "The pretrained vectors come from the input embeddings of "
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 and, in a `multilingual` table that "
        "mhan 0.4 or later made, of ibm-granite/granite-embedding-107m-multilingual (both Apache-2.0).\n"
    ) * any(source_of(sourced.source).universal for sourced in model.spec.embeddings)
    transformer = model.spec.config.model.transformer
    holds = (
        f"It holds the transformer {_plain(transformer.name)}, whose licence applies.\n"
        if transformer
        else ""
    )
    agreement = "A teacher model labelled documents, and scores on those are agreement with it.\n" * (
        "distilled" in model.metrics
    )
    if any("llm_labelled" in score for score in about["scores"]):
        agreement += f"{AGREEMENT}\n"
    before = (
        "The split `new` is the last extension's documents, scored before the model learnt them.\n"
        * any(score["split"] == "new" for score in about["scores"])
    )
    return f"""---
library_name: mhan
pipeline_tag: text-classification
language: [{", ".join(f'"{code}"' for code in codes)}]
---

# A multilingual document classifier

A Hierarchical Attention Network, trained with mhan {about["versions"]["mhan"]} and
its `{about["preset"]}` preset. Its id is {_plain(about["id"])}.

```python
import mhan

model = mhan.load("this-folder")
model.predict(["The text of a document."])
```

{_table(("language", "label sets", "setting", "training documents", "embeddings"), languages)}
{_table(("label set", "labels a document", "labels", "levels", "such as"), label_sets)}
## Scores

Dev was used to choose the weights, the calibration and the thresholds, so its scores are optimistic.
{before}{agreement}
{_table(("language", "label set", "split", "documents", *_SCORE_NAMES), scores)}
## Limits

The model repeats the habits and the mistakes of its training labels. Expect lower scores on other sources,
later dates and languages that it was not trained on.
Its weights can reveal words of the training documents.
{credit}{holds}"""


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ("---",) * len(header), *rows])


def _plain(text: str) -> str:
    """Escape a user's text for a table. Only a code span stops every flavour of Markdown from linking it."""
    if re.fullmatch(r"[\w ,-]*", text) and not re.search(r"\b_|_\b", text):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    # Some parsers would take a backslash before a bar for the bar's escape, and others not.
    inside = printable(text).replace("\\|", "\\x5c|").replace("|", "\\|")
    return f"{fence} {inside} {fence}"
