"""A model stores no word that only one of its training documents has."""

import numpy as np
import pytest
from helpers import sample

from mhan.config.schema import EmbeddingSettings
from mhan.data.document import Document
from mhan.embeddings import sources
from mhan.embeddings.subwords import learn_subwords
from mhan.embeddings.word_counts import WordCounts
from mhan.embeddings.words import WordEmbedding

SECRETS = ["Quixlebrand", "zq7hunterjx", "龘靐齉"]
# However often its document repeats a word, and however often the document is copied.
PRIVATE = [" ".join(SECRETS * 30)] * 2
TEXTS = [*(row["text"] for row in sample("en", "test")[:20]), *PRIVATE, "Vorplex won.", "(vorplex) lost."]


def built(source, texts=TEXTS, **keys):
    build = getattr(sources, source if source in ("learned", "fasttext") else "from_file")
    return build(EmbeddingSettings(source=source, **keys), [[Document(text) for text in texts]], 0)


@pytest.mark.parametrize("source", ["learned", "fasttext"])
def test_vectors_that_are_trained_hold_no_part_of_a_secret(source):
    arrays = built(source, width=4).arrays()
    stored = arrays["model" if source == "learned" else "words"].tobytes().lower()
    parts = ["quixl", "ebrand", "zq7", "hunterj", "龘", "齉"]
    assert [part for part in parts if part.encode() in stored] == []
    assert b"vorplex" in stored


def test_every_learned_piece_is_in_two_documents_or_is_one_letter():
    texts = [row["text"].lower() for row in sample("en", "test")]
    pieces = learn_subwords(texts, size=2000, width=2, seed=0).pieces.records.read()[0][3:]
    spaced = [f" {' '.join(text.split())}" for text in texts]
    rare = [piece for piece in pieces if sum(piece.replace("▁", " ") in text for text in spaced) < 2]
    assert len(pieces) > 200 and {len(piece) for piece in rare} <= {1}


def test_the_words_taken_from_a_files_tail_are_those_of_several_documents(tmp_path):
    words = ["the", "quixlebrand", "vorplex", "anna-maria", "anna", "unused"]
    (path := tmp_path / "words.vec").write_text("".join(f"{word} 1 2\n" for word in words))
    texts = [*TEXTS, "Anna-Maria is here.", "Anna met Maria."]
    assert built(str(path), texts, size=1).vocabulary() == ["the", "vorplex", "anna"]


def test_a_word_that_was_left_out_still_gets_a_vector_from_its_ngrams():
    embedding = WordEmbedding.from_arrays(built("fasttext", width=4).arrays())
    assert np.linalg.norm(embedding.word_vectors(SECRETS), axis=1) == pytest.approx(1)


def test_counts_that_are_trimmed_never_make_a_word_seem_shared(monkeypatch):
    monkeypatch.setattr("mhan.embeddings.word_counts._KEPT_WORDS", 2)
    counted = WordCounts.of(["a a b b b c d e", "a f g h h h"])
    assert counted.shared() == {"a": 3}
