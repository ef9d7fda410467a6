"""The benchmark suites, and a reader for the corpora that `python -m data_prep` writes."""

import gzip
import json
from pathlib import Path
from typing import TypedDict

SUITES = {
    "news": [
        "bbc/en",
        "gnad10k/de",
        "spanish_business/es",
        "fakebr_topics/pt",
        "bruk_genres/uk",
        "sanad/ar",
        "farsnews/fa",
        "sogou/zh",
    ],
    "tags": ["rt_tags/ru", "reuters21578/en", "varzesh3_tags/fa"],
    "africa": [
        f"masakhanews/{lang}" for lang in ("ig", "ln", "lg", "om", "pcm", "rn", "sn", "so", "xh", "yo")
    ],
}


class Row(TypedDict):
    """One document of a corpus. `title` is empty where the source has none."""

    id: str
    lang: str
    title: str
    text: str
    labels: list[str]


def split_path(data: Path, corpus: str, split: str) -> Path:
    """The file of one split of `corpus`, which is written like "bbc/en"."""
    return data / corpus / f"{split}.jsonl.gz"


def read_split(data: Path, corpus: str, split: str) -> list[Row]:
    with gzip.open(split_path(data, corpus, split), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def language_of(corpus: str) -> str:
    return corpus.rpartition("/")[2]


def full_text(row: Row) -> str:
    """Title plus text, as every peer reads it."""
    return f"{row['title']}\n{row['text']}" if row["title"] else row["text"]
