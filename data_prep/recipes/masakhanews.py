"""MasakhaNEWS in its official splits. The URL column, which can give the class away, is left out."""

from pathlib import Path

from data_prep.articles import Article, Splits
from data_prep.reading import read_table
from data_prep.recipe import Recipe
from data_prep.splitting import SHARES, without_repeats
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

CODES = {
    "am": "amh",
    "en": "eng",
    "fr": "fra",
    "ha": "hau",
    "ig": "ibo",
    "ln": "lin",
    "lg": "lug",
    "om": "orm",
    "pcm": "pcm",
    "rn": "run",
    "sn": "sna",
    "so": "som",
    "sw": "swa",
    "ti": "tir",
    "xh": "xho",
    "yo": "yor",
}


def build(source: Path, folder: Path) -> None:
    write_corpus(
        folder, {lang: _read(source / code) for lang, code in CODES.items() if (source / code).is_dir()}
    )


def _read(language: Path) -> Splits:
    splits = {}
    for name in SHARES:
        if (path := language / f"{name}.tsv").exists():
            rows = read_table(path, ("category", "headline", "text"), delimiter="\t")
            splits[name] = [Article(row["text"], [row["category"]], row["headline"]) for row in rows]
    return without_repeats(splits)


RECIPE = Recipe(
    summary="MasakhaNEWS, 16 languages of Africa, 4 to 7 topics each",
    licence="none stated in the repository; the articles belong to the BBC, VOA and others",
    citation="Adelani et al. 2023, arXiv:2304.09972",
    build=build,
    upstream=Upstream(
        repository="masakhane-io/masakhane-news",
        commit="819be052e79e0a600e0ed4a7356594681cb5c4f3",
        root="data",
        files=tuple(f"{code}/{name}.tsv" for code in CODES.values() for name in SHARES),
        checksum="07aa7c1b1ab583c7e54982418c96777b71c1f7bfd604c0daa7a0a143e66556ae",
    ),
)
