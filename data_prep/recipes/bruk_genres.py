"""BRUK, the Ukrainian Brown corpus, by genre. Excerpts of one work share a split."""

import re
from pathlib import Path

from data_prep.articles import Article
from data_prep.reading import read_table, read_text
from data_prep.recipe import Recipe
from data_prep.splitting import split_anew
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

# A row of the statistics: the genre's letter, three figures and its name.
GENRE = re.compile(r"^([A-I]) .*%\s+(.+)$", re.MULTILINE)


def build(source: Path, folder: Path) -> None:
    genres = dict(GENRE.findall(read_text(source / "misc/statistics.txt")))
    works = {
        row["file"]: row for row in read_table(source / "meta/meta.csv", ("file", "author_surname", "title"))
    }
    articles = []
    for path in sorted([*source.glob("data/good/*.txt"), *source.glob("data/so-so/*.txt")]):
        work = works.get(path.name, {"author_surname": "", "title": ""})
        group = f"{work['author_surname']}: {work['title']}" if work["title"] else ""
        articles.append(Article(read_text(path), [genres.get(path.name[0], "")], work["title"], group))
    write_corpus(folder, {"uk": split_anew(articles)})


RECIPE = Recipe(
    summary="BRUK, Ukrainian, 9 genres",
    licence="CC BY-NC-SA 4.0",
    citation="Starko, Rysin et al., BRUK (github.com/brown-uk/corpus)",
    build=build,
    upstream=Upstream(
        repository="brown-uk/corpus",
        commit="0665e895834c6a20acb1b48e58ba07e149c31f32",
        files=("data/good/*.txt", "data/so-so/*.txt", "meta/meta.csv", "misc/statistics.txt"),
        checksum="02e2a0032261b5164267fb6978f0a4e5ad3fe949555accfc1755af907892cf89",
    ),
)
