"""Compiled loops against the same sums in plain Python, NumPy and torch."""

import os
import subprocess
import sys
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
from mhan.kernels.rounded import RoundedLayer
from mhan.kernels.selection import highest
from mhan.runtime.backend import Backend
from mhan.runtime.folded import _tiled, can_fold
from mhan.runtime.layers import _activate, _add_product
from mhan.runtime.predictor import _ranked
from mhan.scorers.linear.features import Bag
from mhan.scorers.linear.hashing import WORD_BUCKETS, run_buckets, word_buckets
from mhan.scorers.linear.matrix import pack
from mhan.storage.folder import read_model
from mhan.text.word_table import WordTable
from mhan.text.words import LINE_END, find_words, is_unspaced

STORED = sorted(path.parent for path in (ROOT / "tests" / "storage").glob("format-*/*/mhan.json"))


@njit
def twice_the_product(inputs, weight):
    outputs = np.zeros((len(inputs), weight.shape[1]), np.float32)
    for _ in range(2):
        _add_product(outputs, inputs, weight)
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


def test_ngrams_of_long_texts_are_whole_and_located():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice([*"球赛天气a"], size)) for size in (1023, 0, 3000, 1, 1021)]
    buckets, counts, starts = run_buckets(texts, (1, 3))
    expected = [
        [(start, bucket) for start in range(len(text)) for size in (1, 3)
         for bucket in ngram_buckets(text[start : start + size], (size,), is_unspaced)]
        for text in texts
    ]  # fmt: skip
    assert counts.tolist() == [*map(len, expected)]
    assert list(zip(starts.tolist(), buckets.tolist(), strict=True)) == [*chain(*expected)]


def test_words_are_numbered_as_they_first_occur():
    random, table, numbers = np.random.default_rng(0), WordTable(), {"": LINE_END}
    for size in (5, 0, 40_000, 3000):
        words = [f"{number:x}" * (1 + number % 7) for number in random.integers(20_000, size=size)]
        text = " ".join(words) + "\n"
        codes, starts, ends, _ = find_words([text])
        found, new = table.number(codes, starts, ends)
        assert list(new) == [word for word in dict.fromkeys(words) if word not in numbers]
        assert found.tolist() == [numbers.setdefault(word, len(numbers) - 1) for word in [*words, ""]]


@pytest.mark.parametrize("width", [1, 5, 8, 75, 384])
def test_rows_of_any_width_add_up(width):
    random = np.random.default_rng(0)
    rows, picks = random.standard_normal((9, width), np.float32), random.integers(9, size=7)
    expected = [rows[picks[:3]].sum(axis=0), np.zeros(width), rows[picks[3:]].sum(axis=0)]
    np.testing.assert_allclose(segment_sum(rows, np.array([3, 0, 4]), picks), expected, atol=1e-5)


@pytest.mark.parametrize(("rows", "depth", "width"), [(0, 2, 3), (1, 5, 3), (13, 384, 70)])
def test_a_rounded_layer_is_nearly_exact(rows, depth, width):
    random = np.random.default_rng(0)
    inputs, weight = (random.standard_normal((count, depth), np.float32) for count in (rows, width))
    # Equal rows give the largest sum, and a lone number the largest code.
    inputs[:1], weight[1], weight[2] = weight[0], np.eye(depth)[0], 0
    outputs = RoundedLayer(weight, bias := random.standard_normal(width, np.float32))(inputs)
    np.testing.assert_allclose(outputs[:, :width], inputs @ weight.T + bias, atol=5e-5 * depth)
    assert (outputs[:, width:] == -np.inf).all()


@pytest.mark.parametrize(("width", "kept"), [(1, 1), (3, 5), (64, 30), (1000, 30), (1000, 100)])
def test_the_highest_values_are_those_of_a_stable_sort(width, kept):
    random = np.random.default_rng(0)
    table = random.standard_normal((20, width), np.float32).round(1)
    table[random.random(table.shape) < np.linspace(0, 1, 20)[:, None]] = -np.inf
    order = np.argsort(-table, axis=1, kind="stable")
    assert np.array_equal(highest(table, kept), order[:, :kept])
    decided = random.random(table.shape) < 0.1
    shown = np.take_along_axis(decided, order, 1) | (np.arange(width) < kept)
    rows, columns = _ranked(table, decided, min(kept, width))
    assert (rows.tolist(), columns.tolist()) == (np.nonzero(shown)[0].tolist(), order[shown].tolist())


def test_lanes_are_right_on_a_processor_without_wide_vectors(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = "any_size or rounded_layer or any_width or lists_of_features or numbered"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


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
    outputs = twice_the_product(inputs, _tiled(weight.T))
    np.testing.assert_allclose(outputs[:, :width], 2 * inputs @ weight.T, atol=1e-4)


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


@pytest.mark.parametrize("title", ["", "ガスの値段", "ｶﾞｽの値段", "カ\u3099スの値段"])
def test_a_cut_parts_the_ngrams_of_a_title_from_those_of_its_text(title):
    texts, sizes = [f"{title}\n値段が上がる", "", "\n東京"], (1, 2, 3)
    buckets, counts, _ = run_buckets(texts, sizes, [len(title), 0, 0])
    expected, of_parts, _ = run_buckets([title, "値段が上がる", "", "", "", "東京"], sizes)
    assert (buckets.tolist(), counts.tolist()) == (expected.tolist(), of_parts.tolist())


def test_the_head_of_a_segment_counts_several_times():
    tallied = tally(np.array([7, 2, 7, 5, 5, 2]), np.array([4, 0, 2]), None, np.array([2, 0, 0]), 4)
    assert [part.tolist() for part in tallied] == [[7, 2, 5, 5, 2], [5, 4, 1, 1, 1], [3, 0, 2]]
