import gzip

import pytest

from mhan.embeddings.dictionary import read_dictionary
from mhan.errors import MhanError

PAIRS = [("cat", "Katze"), ("size", "Größe"), ("size", "Format"), ("null", "NA")]
TEXT = "".join(f"{first}\t{second}\n" for first, second in PAIRS)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "list.tsv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dictionary(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.replace("\t", delimiter) for delimiter in ["\t", " ", "   ", ",", ", ", ";", " | ", " \t "]),
        *(TEXT.replace("\n", end) for end in ["\r\n", "\r", "\n\n", "\t\t\n", " \n"]),
        TEXT.replace("\t", " ", 2),
        TEXT.replace("ö", "o\u0308"),
        TEXT.strip(),
        TEXT.replace("\n", "\t0.75\t12\n"),
        "".join(f'"{first}","{second}"\n' for first, second in PAIRS),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-le"),
        gzip.compress(TEXT.encode(), mtime=0),
    ],
)
def test_every_usual_form_gives_the_same_pairs(read, content, caplog):
    assert read(content) == PAIRS
    assert not caplog.records


def test_odd_entries_stay_whole_and_swallow_nothing(read):
    odd = [("ice cream", "Eis"), ('"', "Zitat"), ("1,5", "1.5")]
    assert read("".join(f"{first}\t{second}\n" for first, second in odd) + TEXT) == odd + PAIRS


def test_lines_that_are_no_pair_are_reported(read, caplog):
    assert read(TEXT + "alone\na\tb\tc\n") == PAIRS
    assert "left out 2 line(s)" in caplog.text
    assert "line 5" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", " is empty"),
        ("cat\ndog\n", ":1: 1 column"),
        ("2 3\na 1 2 3\nb 1 2 3\n", ":2: 4 column"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-9], ": is damaged or cut short"),
    ],
)
def test_a_bad_list_is_named_with_its_place(read, content, message):
    with pytest.raises(MhanError, match=rf"list\.tsv{message}"):
        read(content)
