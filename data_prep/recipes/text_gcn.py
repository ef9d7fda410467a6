"""Three standard English benchmarks, in the splits that TextGCN and its successors report on."""

import re
from collections.abc import Callable
from pathlib import Path

from data_prep.articles import Article
from data_prep.reading import read_text
from data_prep.recipe import Recipe
from data_prep.splitting import with_dev, without_repeats
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

_REPOSITORY, _COMMIT = "yao8839836/text_gcn", "962223652e9bb164ac2d83cd09fc7b8845ce860b"
_CITATION = "in the split of Yao, Mao and Luo, AAAI 2019"


def build_newsgroups(source: Path, folder: Path) -> None:
    groups = re.compile("|".join(re.escape(group.name) for group in source.glob("20news-bydate-train/*")))

    def post(text: str, group: str) -> Article:
        # A header that names a group gives the answer away.
        header, _, body = text.partition("\n\n")
        kept = [line for line in header.split("\n") if line.startswith("Subject:") or not groups.search(line)]
        return Article("\n".join([*kept, body]), [group])

    sides = (_by_folder(source / f"20news-bydate-{side}", post) for side in ("train", "test"))
    write_corpus(folder, {"en": with_dev(*sides)})


def build_ohsumed(source: Path, folder: Path) -> None:
    def abstract(text: str, code: str) -> Article:
        title, *sentences = text.split("\n")
        return Article(" ".join(sentences), [code], title)

    sides = (_by_folder(source / side, abstract) for side in ("training", "test"))
    write_corpus(folder, {"en": with_dev(*sides)})


def build_r8(source: Path, folder: Path) -> None:
    train, test = (
        [
            Article(text, [label])
            for label, _, text in (line.partition("\t") for line in read_text(source / name).splitlines())
        ]
        for name in ("train.txt", "test.txt")
    )
    # Test stays whole, so that scores can be compared with published ones.
    write_corpus(folder, {"en": with_dev(without_repeats({"train": train, "test": test})["train"], test)})


def _by_folder(source: Path, article: Callable[[str, str], Article]) -> list[Article]:
    return [article(read_text(path), path.parent.name) for path in sorted(source.glob("*/*"))]


def _upstream(root: str, files: tuple[str, ...], checksum: str) -> Upstream:
    return Upstream(repository=_REPOSITORY, commit=_COMMIT, root=root, files=files, checksum=checksum)


NEWSGROUPS = Recipe(
    summary="20 Newsgroups by date, English, 20 groups",
    licence="none stated",
    citation=f"20 Newsgroups, {_CITATION}",
    build=build_newsgroups,
    upstream=_upstream(
        "data/20ng",
        ("20news-bydate-*/*/*",),
        "1161fd06e611fe6948a7b1dd510444df7f3e43a5c2177ca294d10479bb8893a9",
    ),
)
OHSUMED = Recipe(
    summary="Ohsumed, English medical abstracts, 23 disease categories",
    licence="none stated",
    citation=f"Ohsumed, {_CITATION}",
    build=build_ohsumed,
    upstream=_upstream(
        "data/ohsumed_single_23",
        ("*/C*/*",),
        "d25bdc3f28b6245458c559cb7c66aa4e292759dbfd1ee93cfd677c7f1cf41cc0",
    ),
)
R8 = Recipe(
    summary="R8, the single-label part of Reuters-21578, English, 8 topics",
    licence="© Reuters; released for research only (confirm with the publisher)",
    citation=f"Reuters-21578, {_CITATION}",
    build=build_r8,
    upstream=_upstream(
        "data/R8",
        ("train.txt", "test.txt"),
        "09eee1ff4b2fc8107ca1f7e438a4b53bb092374ed518a63dfefb779ae0ced205",
    ),
)
