"""The files of github.com/idiap/mhan: pickled word vectors, and corpora of indices into their words."""

import gzip
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data_prep import pickles
from data_prep.articles import Article, Splits
from data_prep.reading import read_json
from data_prep.recipe import Recipe
from data_prep.splitting import SHARES
from data_prep.writing import write_corpus, write_lines
from mhan.errors import MhanError

LANGUAGES = {
    "english": "en",
    "german": "de",
    "spanish": "es",
    "portuguese": "pt",
    "ukrainian": "uk",
    "russian": "ru",
    "arabic": "ar",
    "persian": "fa",
    "french": "fr",
}
CITATION = "Pappas and Popescu-Belis, IJCNLP 2017"

logger = logging.getLogger(__name__)


def build_vectors(source: Path, folder: Path) -> None:
    paths = {lang: _vectors_path(source, language) for language, lang in LANGUAGES.items()}
    present = {lang: path for lang, path in paths.items() if path.exists()}
    if not present:
        raise MhanError(
            f"{source}: no word_vectors/<language>.pkl.gz; pass your idiap/mhan folder as --source"
        )
    for lang, path in present.items():
        words, vectors = _read_vectors(path)
        write_lines(folder / f"{lang}.vec", _vec_lines(words, vectors))
        logger.info("%s.vec: %d words, %d dimensions", lang, *vectors.shape)


def build_corpus(corpus: str, source: Path, folder: Path) -> None:
    languages: dict[str, Splits] = {}
    for language, lang in LANGUAGES.items():
        paths = {name: source / "data" / corpus / name / f"{language}.json" for name in SHARES}
        if present := {name: path for name, path in paths.items() if path.exists()}:
            words, _ = _read_vectors(_vectors_path(source, language))
            languages[lang] = {name: _read_articles(path, words) for name, path in present.items()}
    if not languages:
        raise MhanError(
            f"{source}: no data/{corpus}/train/<language>.json; pass your idiap/mhan folder as --source"
        )
    write_corpus(folder, languages)


def _vectors_path(source: Path, language: str) -> Path:
    return source / "word_vectors" / f"{language}.pkl.gz"


def _read_vectors(path: Path) -> tuple[list[str], NDArray[np.float32]]:
    """Read the words, and their vectors (words, dimensions)."""
    if not path.exists():
        raise MhanError(f"{path} is missing; the corpus holds indices into its words, so put it there")
    try:
        with gzip.open(path) as file:
            words, rows = pickles.load(file)[:2]
        words, vectors = [pickles.as_text(word) for word in words], np.asarray(rows, dtype=np.float32)
    # A damaged pickle can raise almost anything.
    except Exception as error:
        raise MhanError(f"{path}: cannot be read as words and vectors ({error}); copy it again") from error
    if vectors.ndim != 2 or len(vectors) != len(words):
        raise MhanError(f"{path}: {len(words)} words but vectors of shape {vectors.shape}; copy it again")
    return words, vectors


def _vec_lines(words: list[str], vectors: NDArray[np.float32]) -> Iterator[str]:
    yield f"{len(words)} {vectors.shape[1]}"
    for word, vector in zip(words, vectors, strict=True):
        # The format ends a word at the first space. Nine digits keep a float32 exactly.
        yield " ".join(["_".join(word.split()) or "_", *(f"{value:.9g}" for value in vector.tolist())])


def _read_articles(path: Path, words: list[str]) -> list[Article]:
    """Decode articles, with a sentence on each line. A stored label is its words' indices, joined by `_`."""
    stored = read_json(path)
    try:
        names = [" ".join(words[int(index)] for index in label.split("_")) for label in stored["label_ids"]]
        articles = [
            Article(
                "\n".join(" ".join(words[index] for index in sentence) for sentence in sentences),
                [names[index] for index in labels],
            )
            for sentences, labels in zip(stored["X_ids"], stored["Y_ids"], strict=True)
        ]
    except (LookupError, TypeError, ValueError) as error:
        raise MhanError(
            f"{path}: expected X_ids, Y_ids and label_ids that index {len(words)} words ({error!r}); "
            "use the word vectors that the corpus was made with"
        ) from error
    kept = [article for article in articles if article.text and article.labels]
    if len(kept) < len(articles):
        logger.warning("%s: dropped %d documents with no text or no label", path, len(articles) - len(kept))
    return kept


GENERAL, SPECIFIC = (
    Recipe(
        summary=f"Your copy of idiap/mhan's Deutsche Welle corpus, {kind} labels (needs --source)",
        licence="the articles belong to Deutsche Welle; the terms under which you received them apply",
        citation=CITATION,
        build=partial(build_corpus, f"dw_{kind}"),
    )
    for kind in ("general", "specific")
)
VECTORS = Recipe(
    summary="Your copy of idiap/mhan's aligned word vectors, as .vec files (needs --source)",
    licence="the terms under which you received them apply",
    citation=f"Ammar et al. 2016 (multiCCA); {CITATION}",
    build=build_vectors,
)
