"""Fake.br by topic. A fake and a true story with the same number share a subject, and so a split."""

from pathlib import Path

from data_prep.articles import Article
from data_prep.reading import read_text
from data_prep.recipe import Recipe
from data_prep.splitting import split_anew
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

TEXTS = "size_normalized_texts/*/*.txt"
# Windows-1252 punctuation that was once decoded as Latin-1.
PUNCTUATION = {code: bytes([code]).decode("cp1252", errors="ignore") for code in range(0x80, 0xA0)}


def build(source: Path, folder: Path) -> None:
    articles = []
    for path in sorted(source.glob(TEXTS)):
        facts = source / "full_texts" / f"{path.parent.name}-meta-information" / f"{path.stem}-meta.txt"
        # Four texts have no such file, and so no label.
        topic = read_text(facts).split("\n")[2:3] if facts.exists() else []
        articles.append(Article(read_text(path).translate(PUNCTUATION), topic, group=path.stem))
    write_corpus(folder, {"pt": split_anew(articles)})


RECIPE = Recipe(
    summary="Fake.br, Portuguese, 6 topics (not veracity)",
    licence="none stated; the authors ask to be cited",
    citation="Monteiro et al., PROPOR 2018",
    build=build,
    upstream=Upstream(
        repository="roneysco/Fake.br-Corpus",
        commit="780f5516c4ae070761632d98ac3368f3ded09d35",
        files=(TEXTS, "full_texts/*-meta-information/*-meta.txt"),
        checksum="fbdda87e30caa2a38be7d09c1420c96abd41e6b74de741c8a875315077ca644f",
    ),
)
