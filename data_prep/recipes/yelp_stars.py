"""Yelp reviews by their stars: one zipped CSV file."""

import zipfile
from pathlib import Path

from data_prep.articles import Article
from data_prep.reading import parse_table
from data_prep.recipe import Recipe
from data_prep.splitting import split_anew
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus


def build(source: Path, folder: Path) -> None:
    path = source / "yelp.csv.zip"
    with zipfile.ZipFile(path) as archive:
        rows = parse_table(archive.read("yelp.csv").decode("utf-8-sig"), str(path), ("stars", "text"))
    write_corpus(folder, {"en": split_anew(Article(row["text"], [row["stars"]]) for row in rows)})


RECIPE = Recipe(
    summary="Yelp reviews, English, 1 to 5 stars",
    licence="none stated; Yelp's dataset terms apply (confirm with the publisher)",
    citation="the 10,000-review extract of Kaggle's 2013 Yelp competition",
    build=build,
    upstream=Upstream(
        repository="RWooters/Textclassifier",
        commit="5aa7c2f5237f245feaae5f45f70991b3a53e17f8",
        files=("yelp.csv.zip",),
        checksum="b41657dfa68763eb17ebb40e43fa251e66a2183289b5f65ecda769cb7b882c14",
    ),
)
