"""What fine-tuning the transformer gains, beside a frozen encoder of the same and of a larger size.

To suit a CPU, every model has at most 1,000 training documents, and a transformer reads only their first
passage.
"""

import time
from functools import partial
from typing import Any

import mhan
from experiments.harness import Bench, Result, Table, main, scores_of
from experiments.processes import write_json_lines
from experiments.suites import language_of, read_split

CORPORA = ("yelp_stars/en", "gnad10k/de")
_MOST_DOCUMENTS = {"train": 1000, "dev": 300, "test": 1000}
_LARGER = "ibm-granite/granite-embedding-278m-multilingual"
_ACCURATE = {
    "preset": "accurate",
    "model.transformer.max_passages": 1,
    "model.transformer.title_passage": False,
    "model.transformer.cascade": False,
}
MODELS: dict[str, dict[str, Any]] = {
    "default": {},
    "frozen": _ACCURATE,
    "fine-tuned": _ACCURATE | {"model.transformer.fine_tune": True},
    "frozen, 278m": _ACCURATE | {"model.transformer.name": _LARGER},
}


def _run(bench: Bench, corpus: str, name: str) -> Result:
    (folder := bench.out / "fine_tuning" / corpus).mkdir(parents=True, exist_ok=True)
    files = {
        split: write_json_lines(folder / f"{split}.jsonl", read_split(bench.data, corpus, split)[:most])
        for split, most in _MOST_DOCUMENTS.items()
    }
    lang, started = language_of(corpus), time.process_time()
    scores = scores_of(mhan.train({"languages": {lang: files}}, MODELS[name]).metrics["results"])
    return {
        "dev": scores["dev"][lang],
        "test": scores["test"][lang],
        "seconds": time.process_time() - started,
    }


def accuracy(corpus: str, bench: Bench) -> Table:
    runs = {
        name: bench.remember(f"fine_tuning/{corpus}/{name}", partial(_run, bench, corpus, name))
        for name in MODELS
    }
    rows = [(name, [run["dev"], run["test"], run["seconds"]]) for name, run in runs.items()]
    header = ["model", "dev", "test", "CPU s"]
    return Table(f"fine-tuning-{language_of(corpus)}", header, rows, "accuracy", plotted=slice(2))


if __name__ == "__main__":
    main(__doc__, {corpus.partition("/")[0]: partial(accuracy, corpus) for corpus in CORPORA})
