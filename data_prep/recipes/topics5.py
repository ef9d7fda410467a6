"""A zero-shot suite: five topics in seven languages, drawn from other corpora.

Each document keeps the class that its source gave it. The mapping of those classes onto the five
labels is model-made, and no native speaker has reviewed it.
"""

import gzip
import json
from pathlib import Path
from typing import Any

from data_prep.articles import Article, Splits
from data_prep.recipe import Recipe
from data_prep.splitting import SHARES, shuffled
from data_prep.writing import write_corpus
from mhan.errors import MhanError

LABELS = ("technology", "sports", "politics", "culture", "business")
# Each language's corpus, and its class for each of LABELS.
SOURCES = {
    "en": ("bbc", ("tech", "sport", "politics", "entertainment", "business")),
    "de": ("gnad10k", ("Web", "Sport", "Inland", "Kultur", "Wirtschaft")),
    "ar": ("sanad", ("Technology", "Sports", "Politics", "Culture", "Finance")),
    "fa": ("farsnews", (None, "sports", "politics", "culture", "economy")),
    "zh": ("sogou", ("IT", "体育", None, "文化", "财经")),
    "fr": ("masakhanews", ("technology", "sports", "politics", None, "business")),
    "sw": ("masakhanews", ("technology", "sports", "politics", "entertainment", "business")),
}
ARABIC_SIZES = {"train": 1000, "dev": 200, "test": 1000}


def build(source: Path, folder: Path) -> None:
    chinese = _read(source, "zh", *SHARES)
    languages: dict[str, Splits] = {
        "en": {name: _read(source, "en", name) for name in SHARES},
        "de": {"test": _read(source, "de", *SHARES)},
        "ar": {name: _read(source, "ar", name)[:size] for name, size in ARABIC_SIZES.items()},
        "fa": {"test": _read(source, "fa", *SHARES)},
        "zh": {"train": chinese[555:], "dev": chinese[500:555], "test": chinese[:500]},
        "fr": {"test": _read(source, "fr", "dev", "test")},
        "sw": {"test": _read(source, "sw", "dev", "test")},
    }
    write_corpus(folder, languages, label_set="en", zero_shot=True)


def _read(source: Path, lang: str, *splits: str) -> list[Article]:
    """Read the documents whose class maps to one of `LABELS`, and relabel and shuffle them."""
    corpus, classes = SOURCES[lang]
    label_of = dict(zip(classes, LABELS, strict=True))
    rows: list[dict[str, Any]] = []
    for name in splits:
        path = source / corpus / lang / f"{name}.jsonl.gz"
        if not path.exists():
            raise MhanError(f"{path} is missing; run `python -m data_prep {corpus} --out {source}` first")
        with gzip.open(path) as lines:
            rows += map(json.loads, lines)
    return shuffled(
        (
            Article(row["text"], [label], row["title"])
            for row in rows
            if (label := label_of.get(row["labels"][0]))
        ),
        "topics5",
    )


RECIPE = Recipe(
    summary="Five shared topics in 7 languages, for zero-shot tests",
    licence="those of its sources",
    citation="its sources: bbc, gnad10k, sanad, farsnews, sogou and masakhanews",
    build=build,
    derived_from=tuple(dict.fromkeys(corpus for corpus, _ in SOURCES.values())),
)
