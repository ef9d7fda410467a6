"""SIB-200 in its official splits, row for row parallel across languages."""

from pathlib import Path

from data_prep.articles import Article
from data_prep.reading import read_table
from data_prep.recipe import Recipe
from data_prep.splitting import SHARES
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

CODES = {
    "en": "eng_Latn",
    "de": "deu_Latn",
    "es": "spa_Latn",
    "fr": "fra_Latn",
    "pt": "por_Latn",
    "ru": "rus_Cyrl",
    "uk": "ukr_Cyrl",
    "ar": "arb_Arab",
    "fa": "pes_Arab",
    "zh": "zho_Hans",
    "tr": "tur_Latn",
    "fi": "fin_Latn",
    "ja": "jpn_Jpan",
    "ko": "kor_Hang",
    "hi": "hin_Deva",
    "th": "tha_Thai",
    "sw": "swh_Latn",
    "am": "amh_Ethi",
}


def build(source: Path, folder: Path) -> None:
    languages = {
        lang: {name: _read(source / code / f"{name}.tsv") for name in SHARES}
        for lang, code in CODES.items()
        if (source / code).is_dir()
    }
    write_corpus(folder, languages, label_set="topics")


def _read(path: Path) -> list[Article]:
    rows = read_table(path, ("category", "text"), delimiter="\t")
    return [Article(row["text"], [row["category"]]) for row in rows]


RECIPE = Recipe(
    summary="18 languages of SIB-200, parallel sentences, 7 topics",
    licence="repository Apache-2.0; text CC BY-SA 4.0 (confirm with the publisher)",
    citation="Adelani et al., arXiv:2309.07445; text from FLORES-200",
    build=build,
    upstream=Upstream(
        repository="dadelani/sib-200",
        commit="593cea88519930f776c1a4a1980b6a35b39dca57",
        root="data/annotated",
        files=tuple(f"{code}/{name}.tsv" for code in CODES.values() for name in SHARES),
        checksum="b73d5484ebf7770c34e1c3a87c4e0c7855024d0a2f6755abf5fc48c26e19ea1e",
    ),
)
