"""A sample of SANAD's Al Khaleej part: a folder for each class and a file for each article."""

from pathlib import Path

from data_prep.articles import Article, usable
from data_prep.reading import read_text
from data_prep.recipe import Recipe
from data_prep.splitting import shuffled, split_anew
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

SAMPLE = 7000


def build(source: Path, folder: Path) -> None:
    articles = usable(Article(read_text(path), [path.parent.name]) for path in sorted(source.glob("*/*.txt")))
    write_corpus(folder, {"ar": split_anew(shuffled(articles)[:SAMPLE])})


RECIPE = Recipe(
    summary="7,000 articles of SANAD (Al Khaleej), Arabic, 7 sections",
    licence="CC BY 4.0 (confirm with the publisher)",
    citation="Einea et al., Data in Brief 2019",
    build=build,
    upstream=Upstream(
        repository="AMansou/Arabic-News-Classification",
        commit="f06786bd0e57e6fa217e8847a2f54f91530bf228",
        root="data2",
        files=("*/*.txt",),
        checksum="d590267a868417f5bdb1e58ad1cde0b9e2829229eaa88af036ae19899d6dbe69",
    ),
)
