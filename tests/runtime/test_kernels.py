"""Compiled loops against the same sums in plain Python, NumPy and torch."""

import unicodedata
import zlib
from collections import Counter
from itertools import chain

import numpy as np
import pytest
from helpers import ROOT, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy.sparse import csr_array, random_array

import mhan
from mhan import MhanError
from mhan.data.document import Document
from mhan.kernels.ragged import GrowingLists, owners, segment_sum, tally, tally_lists
from mhan.runtime.backend import Backend
from mhan.runtime.folded import can_fold
from mhan.runtime.layers import _activate, _add_product, _multiply
from mhan.scorers.linear.features import Bag
from mhan.scorers.linear.hashing import WORD_BUCKETS, run_buckets, word_buckets
from mhan.scorers.linear.matrix import pack
from mhan.storage.folder import read_model
from mhan.text.words import is_unspaced

STORED = sorted(path.parent for path in (ROOT / "tests" / "storage").glob("format-*/*/mhan.json"))


@njit
def twice_the_product(inputs, weight):
    outputs = _multiply(inputs, weight)
    _add_product(outputs, inputs, np.ascontiguousarray(weight.T))
    return outputs


@njit
def tanh(values):
    _activate(values, True)
    return values


def ngram_buckets(text, sizes, usable):
    for start in range(len(text)):
        for size in sizes:
            if len(ngram := text[start : start + size]) == size and all(map(usable, ngram)):
                value = 0
                for character in ngram:
                    value = ((value ^ value >> 15) + ord(character)) * 0x9E3779B1 % 2**32
                yield value >> 9


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.text("aZéж،ع€球𠀀😀.«", min_size=1, max_size=9), max_size=4),
    st.sampled_from([(3, 4), (1, 5)]),
)
def test_buckets_are_those_that_the_format_defines(words, sizes):
    expected = []
    for word in words:
        bare = (word := unicodedata.normalize("NFKC", word).lower()).strip(".«،") or word
        expected.append(list(ngram_buckets(f" {bare} ", sizes, lambda ngram: not is_unspaced(ngram))))
        expected[-1] += [zlib.crc32(bare.encode()) >> 9 | WORD_BUCKETS] * (not is_unspaced(bare))
    runs = [list(ngram_buckets(word, sizes, is_unspaced)) for word in words]
    for hashed, lists in ((word_buckets(words, sizes), expected), (run_buckets(words, sizes), runs)):
        assert [buckets.tolist() for buckets in np.split(hashed[0], np.cumsum(hashed[1]))[:-1]] == lists


def test_dense_and_sparse_rows_add_up_as_a_matrix_product():
    random, lengths = np.random.default_rng(0), np.array([3, 0, 8, 1])
    picks, weights = random.integers(40, size=12), random.random(12, np.float32)
    mixing = np.zeros((4, 40))
    np.add.at(mixing, (np.repeat(np.arange(4), lengths), picks), weights)
    matrix = pack(random_array((40, 70), density=0.06, format="csr", rng=random))
    rows = matrix.floats.toarray()
    for sums in (segment_sum(rows, lengths, picks, weights), matrix.sums(picks, lengths, weights)):
        np.testing.assert_allclose(sums, mixing @ rows, atol=5e-5)
    with pytest.raises(IndexError):
        segment_sum(rows, lengths, picks + 40)


def test_every_half_float_is_read_exactly():
    labels = 2**21
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    matrix = pack(
        csr_array((halves.astype(np.float32), np.arange(len(halves)), [0, *[len(halves)] * 3]), (3, labels))
    )
    assert np.array_equal(matrix.sums(np.array([0]), np.array([1]))[0, : len(halves)], halves)


@pytest.mark.parametrize(("items", "depth", "width"), [(0, 3, 2), (1, 5, 3), (13, 40, 70)])
def test_a_layer_of_any_size_is_a_matrix_product(items, depth, width):
    random = np.random.default_rng(0)
    inputs, weight = (random.standard_normal((rows, depth), np.float32) for rows in (items, width))
    np.testing.assert_allclose(twice_the_product(inputs, weight), 2 * inputs @ weight.T, atol=1e-4)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.integers(0, 9), max_size=20), min_size=1, max_size=3))
def test_terms_are_tallied_as_a_counter_would(segments):
    found, totals, sizes = tally(np.array([*chain(*segments)], int), np.array([*map(len, segments)]))
    expected = [Counter(segment) for segment in segments]
    assert list(zip(found, totals, strict=True)) == [pair for counter in expected for pair in counter.items()]
    assert sizes.tolist() == [*map(len, expected)]


@pytest.mark.parametrize("density", [0.01, 0.06, 0.9])
def test_lists_of_features_add_up_as_a_matrix_product(density):
    random, lengths = np.random.default_rng(0), np.array([90, 0, 1, 9])
    matrix = pack(random_array((2000, 500), density=density, format="csr", rng=random))
    sizes = random.integers(40, size=50)
    (lists := GrowingLists(np.int32)).extend(random.integers(2000, size=sizes.sum()), sizes)
    bag = Bag(random.integers(50, size=100), random.random(100, np.float32), lengths)
    (features, counts), mixing = lists[bag.terms], np.zeros((4, 2000))
    np.add.at(mixing, (np.repeat(owners(lengths), counts), features), np.repeat(bag.weights, counts))
    features, weights, lengths = tally_lists(lists, *bag, limit=2000)
    np.testing.assert_allclose(
        matrix.sums(features, lengths, weights), mixing @ matrix.floats, rtol=1e-4, atol=2e-4
    )


def test_tanh_is_within_a_millionth():
    values = np.linspace(-30, 30, 60_001, dtype=np.float32)
    expected = np.tanh(values.astype(np.float64))
    assert np.abs(tanh(values) - expected).max() < 1e-6


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_stored_models_get_torchs_logits(folder):
    model = read_model(folder)
    if not can_fold(model.spec.config.model):
        pytest.skip("it has only the path through torch")
    documents = [
        Document(row["text"], row["title"]) for code in ("en", "ar", "zh") for row in sample(code, "test")
    ]
    for lang in model.spec.trained_languages:
        name = model.spec.label_sets_of(lang)[0]
        fast, slow = (
            Backend(model.spec, model.network, fold=fold).score(lang, documents, {name: model.fallback(name)})
            for fold in (True, False)
        )
        assert fast.readable.tolist() == slow.readable.tolist()
        logits = (reading.scores[name].signals["network"][reading.readable] for reading in (fast, slow))
        np.testing.assert_allclose(*logits, atol=2e-4)


def test_weights_that_are_no_numbers_give_no_answer(model_folder):
    model = mhan.load(model_folder)
    for encoders in model._stored.network.encoders.values():
        encoders["sentence.linear.bias"][0] = np.nan
    with pytest.raises(MhanError, match="not numbers"):
        model.predict(["The team won the match."], lang="en")
