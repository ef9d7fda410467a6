"""Sparse rows against dense arithmetic."""

import numpy as np
from scipy.sparse import csr_array, random_array
from sklearn.preprocessing import normalize

from mhan.scorers.tree.rows import heaviest_rows, largest, term_shares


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
