"""The compiled cut into pieces, against SentencePiece's own."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import sample
from hypothesis import given, settings
from hypothesis import strategies as st

from mhan.embeddings import piece_trie
from mhan.embeddings.pieces import Pieces
from mhan.embeddings.subwords import learn_subwords
from mhan.system import arrays
from mhan.text.words import split_words

TEXTS = [row["text"] for lang in ("en", "de", "es", "ar", "fr", "zh") for row in sample(lang, "test")]
# Ties, capitals, spaces, what is dropped, what grows, marks that combine, and unknown characters.
ODD = "-.aAeß ▁\u200b\u200c\x01¨ﷺ한\u1112\u1161\u11ab…ﬁｶﾞ\u0301𐌰😀<s>"


@pytest.fixture(scope="module")
def pieces():
    return learn_subwords(
        [*TEXTS[::2], "-- ---- ... ..", ".. ... ---- --"], size=2000, width=2, seed=0
    ).pieces


def assert_cut_alike(pieces, words):
    ids, counts = pieces.encode(words)
    assert [
        word_ids.tolist() for word_ids in np.split(ids, np.cumsum(counts))[:-1]
    ] == pieces.processor.encode(words)


def test_words_of_every_script_are_cut_as_sentencepiece_cuts_them(pieces):
    words = split_words(" ".join(TEXTS)) + [chr(code) for code in range(1, 0xD800, 7)]
    assert_cut_alike(pieces, words)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text(ODD, max_size=30), min_size=1, max_size=5))
def test_so_are_odd_ones(pieces, words):
    assert_cut_alike(pieces, words)


def test_a_trie_is_kept_and_built_again_if_its_copy_is_damaged(pieces, monkeypatch, tmp_path):
    monkeypatch.setenv("MHAN_CACHE", str(tmp_path))
    monkeypatch.setattr(piece_trie, "_KEPT_PIECES", 1)
    words = split_words(" ".join(TEXTS))
    assert_cut_alike(Pieces(pieces.arrays), words)
    (kept,) = (tmp_path / "tries").iterdir()
    whole = kept.read_bytes()
    kept.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"x"))
    assert_cut_alike(Pieces(pieces.arrays), words)
    assert kept.read_bytes() == whole
    monkeypatch.delattr(piece_trie, "_build")
    assert_cut_alike(Pieces(pieces.arrays), words)


@pytest.mark.parametrize(("step", "error"), [("file_checksum", PermissionError), ("home", RuntimeError)])
def test_a_cache_that_cannot_be_reached_is_done_without(pieces, monkeypatch, tmp_path, step, error):
    monkeypatch.setattr(piece_trie, "_KEPT_PIECES", 1)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("MHAN_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert_cut_alike(Pieces(pieces.arrays), ["goal"])
    monkeypatch.setattr(Path if step == "home" else arrays, step, Mock(side_effect=error))
    assert_cut_alike(Pieces(pieces.arrays), ["goal"])


def test_characters_past_the_tries_size_and_pieces_of_the_last_plane_are_cut_alike():
    words = ["a\U0010fffdb", "\U000e0067", "ab\U0010fffe"]
    for texts in (TEXTS[:20], [*TEXTS[:20], *words[:1] * 50]):
        assert_cut_alike(learn_subwords(texts, size=300, width=2, seed=0).pieces, words)


def test_a_damaged_model_is_refused_at_once_or_gives_its_own_ids(pieces):
    random, words, accepted = np.random.default_rng(0), split_words(TEXTS[0] + ODD), 0
    for count in [1, 3, 30] * 20:
        model = pieces.arrays["model"].copy()
        model[random.integers(len(model), size=count)] = random.integers(256, size=count)
        try:
            damaged = Pieces(pieces.arrays | {"model": model})
        except ValueError:
            continue
        (ids, counts), accepted = damaged.encode(words), accepted + 1
        assert counts.sum() == len(ids) and 0 <= ids.min() <= ids.max() < len(pieces)
    assert 0 < accepted < 60
