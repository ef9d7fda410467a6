"""Spanish business news: one CSV file."""

from pathlib import Path

from data_prep.articles import Article
from data_prep.reading import read_table
from data_prep.recipe import Recipe
from data_prep.splitting import split_anew
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus


def build(source: Path, folder: Path) -> None:
    rows = read_table(source / "df_total.csv", ("news", "Type"))
    write_corpus(folder, {"es": split_anew(Article(row["news"], [row["Type"]]) for row in rows)})


RECIPE = Recipe(
    summary="Business news from La República and bbva.com, Spanish, 7 topics",
    licence="none stated",
    citation="github.com/apalapramanik/Spanish-News-Classification",
    build=build,
    upstream=Upstream(
        repository="apalapramanik/Spanish-News-Classification",
        commit="8b08ffcc9e95e5700c962f30da4eb89b261a2f7f",
        files=("df_total.csv",),
        checksum="eb4860e811c9023025c69d60add4324fbacaac0073e20fa8b0233a27f5d15b2a",
    ),
)
