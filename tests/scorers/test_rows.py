"""Sparse rows against dense arithmetic."""

import numpy as np
from scipy.sparse import csr_array, random_array
from sklearn.preprocessing import normalize

from mhan.embeddings.embedding import unit_rows
from mhan.kernels.ragged import bounds, tally
from mhan.scorers.linear.features import Bag
from mhan.scorers.tree.rows import KEPT_FEATURES, heaviest_of_bags, heaviest_rows, largest, term_shares


def sparse(rows, columns, seed):
    return random_array((rows, columns), density=0.2, format="csr", dtype=np.float32, rng=seed)


def dense_largest(values, kept):
    return values * (values >= np.sort(values)[:, [-kept]])


def test_rows_are_the_heaviest_of_the_product_even_where_empty():
    terms, features = sparse(40, 8, 0), sparse(8, 30, 1)
    assert (np.diff(terms.indptr) == 0).any()
    expected = normalize(dense_largest((terms @ features).toarray(), 7))
    np.testing.assert_allclose(heaviest_rows(terms, features, 7).toarray(), expected, atol=1e-6)


def test_ties_go_to_the_lower_column():
    row = csr_array(([1.0, 1.0, 2.0, 1.0], [3, 1, 2, 0], [0, 4]))
    assert largest(row, 2).toarray().tolist() == [[1, 0, 2, 0]]


def test_a_term_gets_the_share_of_its_own_features():
    terms, features = csr_array([[3.0, 1.0, 0.1]]), csr_array([[1.0, 1, 0], [0, 1, 0], [0, 0, 1]])
    row = heaviest_rows(terms, features, 2)
    shares = term_shares(terms, features, row, np.array([1.0, -2.0, 7.0])[row.indices])
    np.testing.assert_allclose(shares, np.array([3 - 6, -2, 0]) / 5, atol=1e-6)


def test_two_bags_give_the_rows_that_training_makes_of_them_even_with_ties():
    random, lengths = np.random.default_rng(0), np.array([900, 0, 5, 301])
    scales, columns = random.choice(np.float32([1, 2, 4]), 2000), random.permutation(2000).astype(np.int32)
    bags = [
        Bag(*tally(random.integers(2000, size=lengths.sum()), lengths, random.integers(1, 3, lengths.sum())))
        for _ in range(2)
    ]
    total = sum(csr_array((bag.weights, bag.terms, bounds(bag.lengths)), shape=(4, 2000)) for bag in bags)
    dense = (total @ csr_array((scales, columns, np.arange(2001)))).toarray()
    np.put_along_axis(dense, np.argsort(-dense, axis=1, kind="stable")[:, KEPT_FEATURES:], 0, axis=1)
    rows = heaviest_of_bags(*bags, scales, columns)
    np.testing.assert_allclose(rows.toarray(), unit_rows(dense), atol=1e-6)
