"""Where word order matters: the default preset against an untuned SVM on words and pairs of words.

Vietnamese writes each syllable as a word, and a review turns on `not`.
"""

from functools import partial

import mhan
from experiments.harness import Bench, Result, Table, main
from experiments.peers import WordSvm, score
from experiments.processes import write_json_lines
from experiments.suites import Row, full_text, language_of, read_split

_VERDICTS = {"1": "against", "2": "against", "4": "for", "5": "for"}
# Each task has a corpus, and perhaps new names for its labels. Documents of any other label are left out.
TASKS = {
    "vietnamese": ("vietnamese_news/vi", None),
    "verdicts": ("yelp_stars/en", _VERDICTS),
    "stars": ("yelp_stars/en", None),
}


def _split(bench: Bench, task: str, split: str) -> list[Row]:
    corpus, names = TASKS[task]
    rows = read_split(bench.data, corpus, split)
    if names is None:
        return rows
    return [row | {"labels": [names[row["labels"][0]]]} for row in rows if row["labels"][0] in names]


def _run(bench: Bench, task: str) -> Result:
    train, dev, test = (_split(bench, task, split) for split in ("train", "dev", "test"))
    lang, folder = language_of(TASKS[task][0]), bench.out / "word_order" / task
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        split: write_json_lines(folder / f"{split}.jsonl", rows)
        for split, rows in (("train", train), ("dev", dev))
    }
    model = mhan.load(bench.model(f"word-order-{task}", {lang: files}))
    svm = WordSvm(lang).fit([full_text(row) for row in train], [row["labels"] for row in train])
    predicted = {
        "word SVM": svm.predict([full_text(row) for row in test]),
        "mhan": [prediction.labels for prediction in model.predict(test)],
    }
    truth = [row["labels"] for row in test]
    return {system: 100 * score(truth, labels, multi_label=False) for system, labels in predicted.items()}


def accuracy(task: str, bench: Bench) -> Table:
    result = bench.remember(f"word_order/{task}", partial(_run, bench, task))
    return Table(f"word-order-{task}", ["task", *result], [(task, list(result.values()))])


if __name__ == "__main__":
    main(__doc__, {task: partial(accuracy, task) for task in TASKS})
