"""Persian sports news from varzesh3.com with its editors' tags."""

from pathlib import Path

from data_prep.articles import Article, usable, with_common_labels
from data_prep.reading import read_json
from data_prep.recipe import Recipe
from data_prep.recipes import persian_course
from data_prep.splitting import split_anew
from data_prep.writing import write_corpus

FILES = tuple(f"varzesh3-{number}.json" for number in range(1, 6))
MIN_DOCUMENTS = 15


def build(source: Path, folder: Path) -> None:
    articles = usable(
        Article("\n".join([story["abstract"], *story["paragraphs"]]), story["tags"], story["title"])
        for name in FILES
        for story in read_json(source / name)
    )
    write_corpus(folder, {"fa": split_anew(with_common_labels(articles, MIN_DOCUMENTS))})


RECIPE = Recipe(
    summary="varzesh3.com, Persian, editors' tags, multi-label",
    licence=persian_course.LICENCE,
    citation=persian_course.CITATION,
    build=build,
    upstream=persian_course.upstream(
        root="exploring-datasets/sports",
        files=FILES,
        checksum="ce345973843d4e36a9717c75b11a77acfa25c2915584774794989405b2b5e6d8",
    ),
)
