"""10kGNAD: `label;text` rows with no header, quoted with apostrophes."""

from pathlib import Path

from data_prep.articles import Article
from data_prep.reading import read_table
from data_prep.recipe import Recipe
from data_prep.splitting import split_anew, with_dev, without_repeats
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

REPOSITORY = "tblock/10kGNAD"
COMMIT = "da845fe4a16f02a8de10903ffbc636d1c8d21862"
LICENCE = "CC BY-NC-SA 4.0"
CITATION = "Block 2019, from the One Million Posts Corpus (Schabus et al. 2017)"


def build_small(source: Path, folder: Path) -> None:
    write_corpus(folder, {"de": split_anew(_read(source / "test.csv"))})


def build_full(source: Path, folder: Path) -> None:
    official = without_repeats({name: _read(source / f"{name}.csv") for name in ("train", "test")})
    write_corpus(folder, {"de": with_dev(official["train"], official["test"])})


def _read(path: Path) -> list[Article]:
    columns = ("label", "text")
    rows = read_table(path, columns, fieldnames=columns, delimiter=";", quotechar="'")
    return [Article(row["text"], [row["label"]]) for row in rows]


SMALL = Recipe(
    summary="10kGNAD's test tenth, split again; German, 9 sections",
    licence=LICENCE,
    citation=CITATION,
    build=build_small,
    upstream=Upstream(
        repository=REPOSITORY,
        commit=COMMIT,
        files=("test.csv",),
        checksum="0d6b0e3c7889fb1b23c724cbbb2e8528270a4816475aedbe39538e00ea5fab3f",
    ),
)
FULL = Recipe(
    summary="All of 10kGNAD with its official test split; German, 9 sections",
    licence=LICENCE,
    citation=CITATION,
    build=build_full,
    upstream=Upstream(
        repository=REPOSITORY,
        commit=COMMIT,
        files=("train.csv", "test.csv"),
        checksum="27462a38ec6eeab19003899d8d20c94ae43040ab14ca78a002b5a3e84873a8d4",
    ),
)
