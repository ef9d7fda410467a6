"""The converters for idiap/mhan's files, on model-written imitations of their layout."""

import gzip
import json
import os
import pickle

import numpy as np
import pytest

from mhan.errors import MhanError

WORDS = ["</s>", "köln", "siegt", "erste", "liga"]
VECTORS = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
GERMAN = "word_vectors/german.pkl.gz"


def pickled(value, protocol=2):
    return gzip.compress(pickle.dumps(value, protocol))


def python2_pickle():
    """The word "köln" and the vector (1, -2), as Python 2 writes them: every string is bytes."""

    def string(data):
        return b"U" + bytes([len(data)]) + data

    dtype = b"cnumpy\ndtype\n" + string(b"f4") + b"K\x00K\x01\x87R(K\x03" + string(b"<")
    dtype += b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + string(b"b") + b"\x87R"
    array += b"(K\x01K\x02\x85" + dtype + b"\x89" + string(np.array([1, -2], "<f4").tobytes()) + b"tb"
    return gzip.compress(b"\x80\x02]" + string("köln".encode()) + b"a]" + array + b"a\x86.")


@pytest.mark.parametrize("protocol", [0, 2, 4])
@pytest.mark.parametrize(
    "value",
    [
        (WORDS, list(VECTORS)),
        [WORDS, VECTORS.tolist()],
        (np.array(WORDS), np.asfortranarray(VECTORS)),
        (np.array(WORDS, dtype=object), VECTORS.astype(">f8")),
    ],
)
def test_vectors_become_a_vec_file_exactly(convert, out, value, protocol):
    convert("idiap_vectors", {GERMAN: pickled(value, protocol)})
    header, *rows = (
        line.split(" ") for line in (out / "idiap_vectors/de.vec").read_text("utf-8").splitlines()
    )
    assert header == ["5", "3"]
    assert [row[0] for row in rows] == WORDS
    np.testing.assert_array_equal(np.array([row[1:] for row in rows], dtype=np.float32), VECTORS)


def test_a_python_2_pickle(convert, out):
    convert("idiap_vectors", {GERMAN: python2_pickle()})
    assert (out / "idiap_vectors/de.vec").read_text("utf-8") == "1 2\nköln 1 -2\n"


def test_a_pickle_runs_no_code(convert, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(MhanError, match=r"german\.pkl\.gz.*mkdir, which is not allowed"):
        convert("idiap_vectors", {GERMAN: pickled([WORDS, MakesFolder()])})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [b"text", pickled((WORDS, VECTORS))[:-30], pickled((WORDS, VECTORS[:2]))],
    ids=["text", "cut", "short"],
)
def test_damaged_vectors_are_refused_by_name(convert, content):
    with pytest.raises(MhanError, match=r"german\.pkl\.gz.*copy it again"):
        convert("idiap_vectors", {GERMAN: content})


def test_indices_become_words_again(convert, caplog):
    corpus = {"X_ids": [[[1, 2], [3, 4, 0]], []], "Y_ids": [[1, 0], [0]], "label_ids": ["1", "3_4"]}
    files = {GERMAN: pickled((WORDS, VECTORS)), "data/dw_specific/train/german.json": json.dumps(corpus)}
    (row,) = convert("dw_specific", files)
    assert (row["lang"], row["text"], row["labels"]) == (
        "de",
        "köln siegt\nerste liga </s>",
        ["erste liga", "köln"],
    )
    assert "dropped 1 documents" in caplog.text


def test_a_corpus_with_the_wrong_vectors_is_refused(convert):
    corpus = {"X_ids": [[[99]]], "Y_ids": [[0]], "label_ids": ["1"]}
    files = {GERMAN: pickled((WORDS, VECTORS)), "data/dw_general/train/german.json": json.dumps(corpus)}
    with pytest.raises(MhanError, match=r"german\.json.*index 5 words"):
        convert("dw_general", files)
