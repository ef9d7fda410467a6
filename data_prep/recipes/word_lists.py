"""Bilingual word lists, written as `en-<lang>.<split>.tsv`: an English word, a tab, a translation."""

from pathlib import Path

from data_prep.reading import read_text
from data_prep.recipe import Recipe
from data_prep.upstream import Upstream
from data_prep.writing import write_lines
from mhan.errors import MhanError

FOLDER = "_dictionaries"
XLING_FILES = {
    f"en-{lang}.{split}.tsv": f"en-{lang}/yacle.{split}.freq.{size}.en-{lang}.tsv"
    for lang in ("de", "fr", "ru", "fi", "it")
    for split, size in (("train", "5k"), ("test", "2k"))
}
MUSE_PAIRS = ("en-es", "en-ar", "en-fa", "en-zh")
# MUSE's own split, by the rank of the English word.
MUSE_RANKS = {"train": range(5000), "test": range(5000, 6500)}


def build_xling(source: Path, folder: Path) -> None:
    for name, upstream_name in XLING_FILES.items():
        write_lines(folder / name, map("\t".join, _pairs(source / upstream_name, "\t")))


def build_muse(source: Path, folder: Path) -> None:
    for pair in MUSE_PAIRS:
        entries = _pairs(source / f"{pair}.dict", " @ ")
        rank = {word: number for number, word in enumerate(dict.fromkeys(english for _, english in entries))}
        for split, ranks in MUSE_RANKS.items():
            lines = (
                f"{english}\t{translation}" for translation, english in entries if rank[english] in ranks
            )
            write_lines(folder / f"{pair}.{split}.tsv", lines)


def _pairs(path: Path, separator: str) -> list[tuple[str, str]]:
    pairs = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        left, found, right = line.partition(separator)
        if found:
            pairs.append((left.strip(), right.strip()))
        elif line.strip():
            raise MhanError(f"{path}:{number}: no {separator!r} between two words; use the file as published")
    return pairs


XLING = Recipe(
    summary="Word lists from English to de, fr, ru, fi and it",
    licence="none stated",
    citation="Glavaš et al., ACL 2019",
    build=build_xling,
    folder=FOLDER,
    upstream=Upstream(
        repository="codogogo/xling-eval",
        commit="008a643439707ff64a95e282cc10613124dffce1",
        root="bli_datasets",
        files=tuple(XLING_FILES.values()),
        checksum="76a979bc5a0c6cde25ff674989cb0599b15f495304f60035397ebcbb91d20278",
    ),
)
MUSE = Recipe(
    summary="Word lists from English to es, ar, fa and zh",
    licence="CC BY-NC 4.0",
    citation="Conneau et al. 2017, arXiv:1710.04087",
    build=build_muse,
    folder=FOLDER,
    upstream=Upstream(
        repository="coezbek/hunalign-dict-muse",
        commit="0950a115b315cab94a16b65c4e80df630c7058b3",
        root="dict",
        files=tuple(f"{pair}.dict" for pair in MUSE_PAIRS),
        checksum="714bb98bbb47d7de17ff22bd299d7d75dc660c11509bdd52fda145368cd41b8c",
    ),
)
