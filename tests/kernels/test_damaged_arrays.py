"""Each class that is made from a model's arrays refuses them, or works with them."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import sample
from scipy.sparse import csr_array, random_array

from mhan.data.document import Document
from mhan.embeddings.embedding import Table
from mhan.embeddings.ngrams import NgramHasher, NgramVectors
from mhan.embeddings.subwords import SubwordEmbedding, learn_subwords
from mhan.embeddings.words import WordEmbedding
from mhan.errors import MhanError
from mhan.scorers.linear.features import FeatureSpec
from mhan.scorers.linear.matrix import DenseMatrix, SparseMatrix, pack
from mhan.scorers.tree import LabelTree, TreeSettings
from mhan.scorers.tree.fitting import fit_tree
from mhan.scorers.tree.names import NameIndex, index_names
from mhan.scorers.tree.names.matching import match_names
from mhan.scorers.tree.rows import largest, largest_of_product
from mhan.scorers.tree.searching import margin_gradient, search

WORDS = ["goal", "Ｇoals", "ﬁnal", "café", "足球", "unheard-of"]
ROWS = random_array((60, 100), density=0.2, format="csr", dtype=np.float32, rng=0)


def edits(array, random):
    yield from (array[:-1], array[:0], array[None], array[::-1], np.concatenate([array, array]))
    yield from (array.astype(dtype) for dtype in (np.float64, np.int8, bool))
    if array.dtype.kind == "f":
        values = [np.nan, np.inf, -1]
    else:
        limits = np.iinfo(array.dtype)
        values = [0, 1, 32, min(int(array.max()) + 1, limits.max), limits.max, limits.min, -1]
    for value in values * 3:
        edited = array.copy()
        edited.flat[random.integers(array.size)] = np.array(value).astype(array.dtype)
        yield edited


def use_embedding(embedding):
    tokens = embedding.encode(WORDS)
    assert len(embedding.vectors(tokens.ids, tokens.composed)) == tokens.counts.sum()
    assert [len(embedding.spans(word)) for word in WORDS] == tokens.counts.tolist()


def subwords():
    texts = [row["text"] for row in sample("en", "test")[:5]]
    arrays = learn_subwords(texts, size=100, width=2, seed=0).arrays()
    return arrays, SubwordEmbedding.from_arrays, use_embedding


def words():
    table = Table.quantise(np.eye(3, dtype=np.float32))
    embedding = WordEmbedding(WORDS[:3], table, NgramVectors(NgramHasher(3, 4, 5), np.arange(3), table))
    return embedding.arrays(), WordEmbedding.from_arrays, use_embedding


def fitted_tree():
    return fit_tree(ROWS, csr_array(np.eye(20)[np.arange(60) % 20]), TreeSettings(3, 3), seed=0)


def tree():
    def use(tree):
        labels, _ = search(tree, ROWS[:, : tree.features])
        assert labels.max() < tree.labels
        assert len(margin_gradient(tree, ROWS[[0]], labels[0, 0])) == ROWS[[0]].nnz

    return fitted_tree().arrays(), lambda arrays: LabelTree(**arrays), use


def names():
    def use(index):
        matches = match_names(index, [Document("Raining in New York, 足球 and new rain")])
        assert (matches.labels < len(index.found)).all()

    index = index_names([["rain"], ["New York", "York"], ["足球"]])
    return index.arrays(), lambda arrays: NameIndex(**arrays), use


def use_matrix(matrix):
    features = np.arange(matrix.shape[0])
    sums = matrix.sums(features, np.array([len(features)]))
    assert sums.shape == (1, matrix.shape[1]) and np.isfinite(sums).all()


def sparse_matrix():
    arrays = {name: getattr(pack(ROWS), name) for name in ("row_starts", "columns", "values")}
    return arrays, lambda arrays: SparseMatrix(**arrays, labels=100), use_matrix


def dense_matrix():
    return {"weights": ROWS.toarray().astype(np.float16)}, lambda arrays: DenseMatrix(**arrays), use_matrix


@pytest.mark.parametrize("kind", [subwords, words, tree, names, sparse_matrix, dense_matrix])
def test_an_edited_array_is_refused_at_once_or_does_no_harm(kind):
    (arrays, build, use), random = kind(), np.random.default_rng(0)
    use(build(arrays))
    for name, array in arrays.items():
        refused = 0
        for edited in edits(array, random):
            try:
                built = build(arrays | {name: np.ascontiguousarray(edited)})
            except ValueError:
                refused += 1
                continue
            try:
                use(built)
            except MhanError as error:
                assert "tokenizer is damaged" in str(error)
        assert refused, name


def test_a_tree_whose_node_leads_back_to_the_root_is_refused():
    children = (sound := fitted_tree()).children.copy()
    children[1, 0] = 0
    with pytest.raises(ValueError, match="level by level"):
        replace(sound, children=children)


def test_a_name_that_would_match_past_a_texts_end_is_refused():
    letters = (sound := index_names([["raining"]])).letters.copy()
    letters[-2] = ord(" ")
    with pytest.raises(ValueError, match="holds a space"):
        replace(sound, letters=letters)


def test_rows_keep_to_their_room_whatever_their_values():
    twice = csr_array((np.ones(4, np.float32), np.zeros(4, np.int32), [0, 4]), shape=(1, 1))
    assert len(largest(twice, 2).data) == 2
    signs = csr_array(np.resize(np.float32([1, -1]), (1, 50)))
    assert largest_of_product(signs, csr_array(np.ones((50, 1), np.float32)), 50).nnz == 1


@pytest.mark.parametrize("wrong", [{"word_ngrams": (10**9,)}, {"title_count": 0}, {"shape_length": np.nan}])
def test_the_constants_of_features_are_checked(wrong):
    with pytest.raises(ValueError, match="out of range"):
        FeatureSpec(**wrong)
