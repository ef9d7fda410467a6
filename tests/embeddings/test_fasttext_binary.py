import gzip
import struct

import fasttext
import numpy as np
import pytest

from mhan.embeddings import fasttext_binary
from mhan.embeddings.embedding import unit_rows
from mhan.embeddings.vector_files import read_vectors
from mhan.errors import MhanError

KNOWN = ["the", "football", "größe", "足球", "سياسة", "𐌰𐌱𐌲", "a"]
UNKNOWN = ["footballer", "Größen", "z", "سياسي", "हिन्दी", "𐌰𐌱", "篮球"]
WIDTH = 6


def model_bytes(shortest=3, longest=6, buckets=300):
    """A model in fastText's format with a random matrix, which is much quicker than training one."""
    words = ["</s>", *KNOWN]
    matrix = np.random.default_rng(0).normal(size=(len(words) + buckets, WIDTH)).astype("<f4")
    settings = (WIDTH, 5, 1, 1, 5, 1, 3, 2, buckets, shortest, longest, 100, 1e-4)
    return b"".join(
        [
            fasttext_binary.MAGIC + struct.pack("<13id", 12, *settings),
            struct.pack("<3i2q", len(words), len(words), 0, 100, -1),
            *(word.encode() + b"\0" + struct.pack("<qb", 10, 0) for word in words),
            struct.pack("<?2q", False, *matrix.shape) + matrix.tobytes(),
            struct.pack("<?2q", False, len(words), WIDTH) + matrix[: len(words)].tobytes(),
        ]
    )


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.vec"
    path.write_bytes(model_bytes())
    return path


def library_vectors(path, words):
    model = fasttext.load_model(str(path))
    return unit_rows(np.array([model.get_word_vector(word) for word in words]))


@pytest.mark.parametrize("lengths", [(3, 6), (5, 5), (1, 2), (0, 0)])
def test_vectors_are_the_librarys(path, lengths, monkeypatch):
    monkeypatch.setattr(fasttext_binary, "_NUMBERS_AT_ONCE", 5 * WIDTH)
    monkeypatch.setattr(fasttext_binary, "_WORDS_AT_ONCE", 3)
    path.write_bytes(model_bytes(*lengths))
    embedding = read_vectors(path)
    words = ["</s>", *KNOWN, *UNKNOWN]
    assert embedding.vocabulary() == ["</s>", *KNOWN]
    assert embedding.word_vectors(words) == pytest.approx(library_vectors(path, words), abs=0.02)


@pytest.mark.parametrize("train", [fasttext.train_unsupervised, fasttext.train_supervised])
def test_a_model_that_the_library_saved_is_read(tmp_path, train):
    (tmp_path / "text").write_text(f"__label__x {' '.join(KNOWN)}\n" * 5, encoding="utf-8")
    model = train(str(tmp_path / "text"), dim=WIDTH, epoch=1, minn=2, maxn=4, bucket=99, thread=1, verbose=0)
    model.save_model(str(tmp_path / "model.bin"))
    embedding = read_vectors(tmp_path / "model.bin")
    expected = unit_rows(np.array([model.get_word_vector(word) for word in KNOWN + UNKNOWN]))
    assert embedding.vocabulary() == model.get_words()
    assert embedding.word_vectors(KNOWN + UNKNOWN) == pytest.approx(expected, abs=0.02)


def test_a_gzipped_model_reads_the_same(path):
    plain = read_vectors(path)
    path.write_bytes(gzip.compress(model_bytes()))
    assert np.array_equal(
        read_vectors(path).word_vectors(KNOWN + UNKNOWN), plain.word_vectors(KNOWN + UNKNOWN)
    )


def test_the_corpus_keeps_exact_vectors_under_both_caps(path, monkeypatch):
    monkeypatch.setattr(fasttext_binary, "MAX_BUCKETS", 10)
    words = ["سياسة", *UNKNOWN]
    embedding = read_vectors(path, max_words=3, keep=words)
    assert embedding.vocabulary() == ["</s>", "the", "football", "سياسة"]
    assert len(embedding.ngrams.table) == 10
    assert embedding.word_vectors(words) == pytest.approx(library_vectors(path, words), abs=0.02)
    assert embedding.known(embedding.encode(words)) == 1 / len(words)


def test_a_model_cut_anywhere_is_refused(path):
    whole = model_bytes(buckets=4)
    for length in [*range(4, len(whole), 7), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(MhanError, match=r"model\.vec is cut short"):
            read_vectors(path, max_words=2)


MATRIX = model_bytes().index(struct.pack("<?2q", False, 308, WIDTH))


@pytest.mark.parametrize(
    ("at", "patch", "message"),
    [
        (4, struct.pack("<i", 13), "version 13"),
        (8, struct.pack("<i", -1), "damaged"),
        (8, struct.pack("<i", 300), "damaged"),
        (40, struct.pack("<i", 2**31 - 1), "damaged"),
        (64, struct.pack("<i", 2**31 - 1), "damaged"),
        (MATRIX, b"\1", "quantised"),
        (MATRIX + 17 + 4 * WIDTH, struct.pack("<f", np.nan), "row 2 of its matrix holds nan or inf"),
        (MATRIX + 17 + 400 * WIDTH, struct.pack("<f", np.inf), "row 101 of its matrix holds nan or inf"),
        (MATRIX + 500, bytes(len(model_bytes()) - MATRIX - 500), "damaged"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_damaged_model_is_refused(path, at, patch, message):
    whole = model_bytes()
    path.write_bytes(whole[:at] + patch + whole[at + len(patch) :])
    with pytest.raises(MhanError, match=rf"model\.vec.*{message}"):
        read_vectors(path)
