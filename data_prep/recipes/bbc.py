"""BBC News: a folder for each class and a file for each article, whose first line is the headline."""

from pathlib import Path

from data_prep.articles import Article
from data_prep.reading import read_text
from data_prep.recipe import Recipe
from data_prep.splitting import split_anew
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus


def build(source: Path, folder: Path) -> None:
    articles = []
    for path in sorted(source.glob("*/*.txt")):
        title, _, text = read_text(path).partition("\n")
        articles.append(Article(text, [path.parent.name], title))
    write_corpus(folder, {"en": split_anew(articles)})


RECIPE = Recipe(
    summary="BBC News 2004-05, English, 5 sections",
    licence="© BBC; released for non-commercial research (confirm with the publisher)",
    citation="Greene and Cunningham, ICML 2006",
    build=build,
    upstream=Upstream(
        repository="yejunlin/news-search-engine",
        commit="5b38f176c79f7e4b42644f65e0cf31a84185b70b",
        root="data/thucnews",
        files=("*/*.txt",),
        checksum="8abf1b43376a2bef8f1f28176c52d70269ea96a0a6a21d9abefb4e0e09f8035c",
    ),
)
