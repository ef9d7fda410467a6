"""One linear SVM per label, fitted together.

The features of a document are a sum over its words, so the design matrix is a product of two small sparse
ones. A solver that needs only kernel products never forms it, and serves all labels with each product.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.ragged import Floats

Kernel = Callable[[Floats], Floats]

_MAX_STEPS = 60
_TOLERANCE = 1e-3
# Features in at least this share of the documents are quicker to multiply as dense columns.
_DENSE_FROM = 0.04
_BLOCK = 1024
# Forming the kernel matrix pays when the labels are many or the documents few.
_GRAM_DOCUMENTS_PER_LABEL = 400
MAX_GRAM = 10_000
# It does not for very short texts, whose sparse factors are far smaller than it.
_GRAM_CELLS_PER_ENTRY = 80


def linear_kernel(terms: csr_array, features: csr_array, labels: int) -> Kernel:
    """Make a function that multiplies (documents, labels) by `X Xᵀ + 1`, where `X = terms @ features`."""
    documents = terms.shape[0]
    is_sparse = documents**2 > _GRAM_CELLS_PER_ENTRY * (terms.nnz + features.nnz)
    if is_sparse or documents > min(_GRAM_DOCUMENTS_PER_LABEL * max(labels, 6), MAX_GRAM):
        return lambda duals: terms @ (features @ (features.T @ (terms.T @ duals))) + duals.sum(axis=0)
    gram = gram_matrix(terms, features)
    return lambda duals: gram @ duals + duals.sum(axis=0)


def gram_matrix(terms: csr_array, features: csr_array) -> Floats:
    """Compute `X Xᵀ` (documents, documents), where `X = terms @ features`."""
    design, documents = (terms @ features).tocsc(), terms.shape[0]
    common = np.diff(design.indptr) >= _DENSE_FROM * documents
    rare = design[:, ~common]
    by_row = rare.tocsr()
    gram = np.zeros((documents, documents), np.float32)
    for start in range(0, documents, _BLOCK):
        gram[start : start + _BLOCK] += (by_row[start : start + _BLOCK] @ rare.T).toarray()
    columns = np.flatnonzero(common)
    for start in range(0, len(columns), 4 * _BLOCK):
        dense = design[:, columns[start : start + 4 * _BLOCK]].toarray()
        gram += dense @ dense.T
    return gram


def fit_duals(kernel: Kernel, signs: Floats, offsets: Floats, costs: Floats) -> Floats:
    """Minimise `½ βᵀKβ + Σ cost max(0, 1 - sign (offset + Kβ))²` for each label.

    Each array is (documents, labels), and `costs` may also be (documents, 1).
    Conjugate gradients in the kernel's own metric, with Newton steps along each line (Chapelle 2007).
    """
    duals, outputs = np.zeros_like(signs), np.zeros_like(signs)
    direction, change, last_gradient = np.zeros_like(signs), np.zeros_like(signs), np.zeros_like(signs)
    last_size = np.ones(signs.shape[1], np.float32)
    for _ in range(_MAX_STEPS):
        slack = 1 - signs * (offsets + outputs)
        gradient = duals - 2 * costs * signs * np.maximum(slack, 0)
        smoothed = kernel(gradient)
        size = _dot(gradient, smoothed)
        if np.all(size <= _TOLERANCE * _dot(duals, outputs)):
            break
        momentum = np.maximum((size - _dot(last_gradient, smoothed)) / (last_size + 1e-20), 0)
        direction, change = momentum * direction - gradient, momentum * change - smoothed
        last_gradient, last_size = gradient, size

        slope, curvature, gain = _dot(direction, outputs), _dot(direction, change), signs * change
        step = np.zeros_like(size)
        for _ in range(3):
            remaining = slack - step * gain
            active = 2 * costs * gain * (remaining > 0)
            first = slope + step * curvature - _dot(active, remaining)
            step -= first / (np.abs(curvature) + _dot(active, gain) + 1e-20)
        duals += step * direction
        outputs += step * change
    return duals


def _dot(left: Floats, right: Floats) -> Floats:
    return np.einsum("dl,dl->l", left, right)
