import gzip
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mhan.embeddings.embedding import unit_rows
from mhan.embeddings.vector_files import read_vectors, write_vectors
from mhan.errors import MhanError

WORDS = ["the", "España", "7", "足球", "#"]
VECTORS = np.array([[1, 2, -3], [0.5, 0, 0.25], [-4, 1e-3, 2], [10, 20, 5], [0.1, -0.7, 0.3]], np.float32)
ROWS = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, VECTORS, strict=True))
TEXT = "5 3\n" + ROWS


def word2vec(words=WORDS, vectors=VECTORS, end=b"\n"):
    rows = (
        word.encode() + b" " + row.astype("<f4").tobytes() for word, row in zip(words, vectors, strict=True)
    )
    return b"%d %d\n" % vectors.shape + b"".join(row + end for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "words.vec"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_vectors(path, **options)

    return read


FORMS = {
    "fasttext text": TEXT,
    "glove": ROWS,
    "gzip": gzip.compress(TEXT.encode(), mtime=0),
    "word2vec binary": word2vec(),
    "word2vec binary without line ends": word2vec(end=b""),
    "word2vec gzip": gzip.compress(word2vec(), mtime=0),
    "trailing spaces": TEXT.replace("\n", " \n"),
    "indented": TEXT.replace("\n", "\n "),
    "double spaces": TEXT.replace(" ", "  "),
    "tabs": TEXT.replace(" ", "\t"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "blank lines": "\n" + TEXT.replace("\n", "\n\n"),
    "no last line end": TEXT.strip(),
    "bom": "\ufeff" + TEXT,
    "bom without header": "\ufeff" + ROWS,
    "utf-16": TEXT.encode("utf-16"),
    "decomposed": TEXT.replace("ñ", "n\u0303"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_format_is_found_from_the_content(read, form, caplog):
    embedding = read(FORMS[form])
    assert embedding.words == WORDS
    assert embedding.table[:] == pytest.approx(unit_rows(VECTORS), abs=0.005)
    assert not caplog.records


@pytest.mark.parametrize("space", ["\u00a0", "\u2009", "\u2028", "\x85", "\u3000", "\x1c", "\x0c"])
def test_only_the_ascii_space_separates(read, space):
    words = [f"a{space}b", space, f"c{space}"]
    assert read("".join(f"{word} 1 2\n" for word in words)).words == words


def test_the_first_duplicate_wins(read, caplog):
    embedding = read("é 1 0\nb 1 1\ne\u0301 0 1\nb 0 1\n")
    assert embedding.words == ["é", "b"]
    assert embedding.table[:1].tolist() == [[1, 0]]
    assert "2 word(s) that repeat an earlier word, first at line 3" in caplog.text


@pytest.mark.parametrize("row", [". . . 1 2", "at name@example.org 1 2", " 1 2", "pad 0 0"])
def test_a_useless_row_is_left_out_with_a_warning(read, row, caplog):
    assert read(f"a 1 2\n{row}\nb 3 4\n").words == ["a", "b"]
    assert "left out 1 word" in caplog.text


def test_a_few_broken_words_are_left_out_but_another_encoding_is_refused(read, caplog):
    sound = b"".join(b"w%d 1 2\n" % n for n in range(200))
    assert len(read(sound + b"caf\xc3 1 2\n").words) == 200
    assert "not UTF-8, first at line 201" in caplog.text
    with pytest.raises(MhanError, match="line 2; convert the file to UTF-8"):
        read("a 1 2\nEspaña 3 4\n".encode("cp1252"))


def test_huge_and_tiny_numbers_give_unit_rows(read):
    assert read("a 3e200 4e200\nb 3e-200 4e-200\n").table[:] == pytest.approx(
        np.tile([0.6, 0.8], (2, 1)), abs=0.01
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2 3\na 1 2 3\nb 1 2\n", ":3: 2 numbers, but the header says 3"),
        ("2 3\na 1 2\nb 1 2\n", ":2: 2 numbers, but the header says 3"),
        ("a 1 2 3\nb 1 2 3 4\n", ":2: 4 numbers, but line 1 has 3"),
        ("a 1 2 3\nb\nc 1 2 3\n", ":2: 0 numbers, but line 1 has 3"),
        ("a 1 2\nb 1 x\n", ":2: 'x' is not a number"),
        ("a 0,5 1,5\n", ":1: '0,5' is not a number"),
        ("a 1 2\nb nan 2\n", "line 2 holds nan or inf"),
        ("a 1 2\nb 1 -inf\n", "line 2 holds nan or inf"),
        ("a 1 2\nb 1 1e999\n", "line 2 holds nan or inf"),
        (word2vec(["a", "b"], np.array([[1, 2], [np.nan, 1]])), "word 2 holds nan or inf"),
        ("3 2\na 1 2\nb 1 2.", ":3: the file ends in vector 2 of 3"),
        (word2vec()[:-6], "cut short"),
        (word2vec().replace(b"5 3", b"4 3", 1), "more than the 4 vectors"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-12], "cut short"),
        ("a 0 0\n", "every vector is zero"),
        ("", "holds no vectors"),
        ("0 300\n", "holds no vectors"),
        ("cat\tKatze\n", ":1: this is not a word vector"),
        (b"PK\x03\x04rest", "unpack it"),
        (b"\x93NUMPY\x01\x00v\x00", "not a word vector"),
    ],
)
def test_a_damaged_file_is_named_with_its_place(read, content, message):
    with pytest.raises(MhanError, match=r"words\.vec.*" + re.escape(message)):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(MhanError, match=r"absent\.vec is not a file"):
        read_vectors(tmp_path / "absent.vec")


def test_the_head_of_a_file_is_read_with_a_warning(read, caplog):
    assert read("2000000 3\n" + ROWS).words == WORDS
    assert "holds 5 vectors, though its header says 2,000,000" in caplog.text


@pytest.mark.parametrize("binary", [False, True])
def test_words_past_the_cap_are_kept_if_the_corpus_needs_them(read, binary):
    words = [f"w{n}" for n in range(5000)] + ["Late", "late", "e-mail", "足球", "other"]
    vectors = np.random.default_rng(0).normal(size=(len(words), 4))
    text = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, vectors, strict=True))
    content = word2vec(words, vectors) if binary else text
    assert read(content, max_words=3000).words == words[:3000]
    embedding = read(content, max_words=3000, keep={"LATE!", "(e-mail)", "喜欢足球", "w1", "absent"})
    assert embedding.words == [*words[:3000], "late", "e-mail", "足球"]
    assert embedding.table[-3:] == pytest.approx(unit_rows(vectors[-4:-1]), abs=0.005)


@pytest.mark.parametrize("name", ["out.vec", "out.vec.gz"])
def test_writing_and_reading_keeps_the_vectors(read, tmp_path, name):
    embedding = read(TEXT)
    write_vectors(embedding, tmp_path / "new" / name)
    (path,) = (tmp_path / "new").iterdir()
    assert path.read_bytes().startswith(b"\x1f\x8b" if name.endswith(".gz") else b"5 3\nthe ")
    again = read_vectors(path)
    assert again.words == WORDS
    assert np.array_equal(again.table.codes, embedding.table.codes)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(list(FORMS.values())), st.integers(0, 150), st.integers(0, 9), st.binary(max_size=3))
def test_any_damage_gives_sound_vectors_or_a_message(tmp_path_factory, content, at, removed, inserted):
    content = content.encode() if isinstance(content, str) else content
    path = tmp_path_factory.getbasetemp() / "damaged.vec"
    path.write_bytes(content[:at] + inserted + content[at + removed :])
    try:
        embedding = read_vectors(path)
    except MhanError as error:
        assert "damaged.vec" in str(error)
    else:
        assert len(embedding.words) == len(embedding.table)
        assert np.linalg.norm(embedding.table[:], axis=1) == pytest.approx(1, abs=0.01)
