"""A lexical term as its entry in the manifest and its named arrays."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from mhan.model import Term
from mhan.scorers.linear.features import FeatureSpec
from mhan.scorers.linear.matrix import DenseMatrix, SparseMatrix
from mhan.scorers.linear.space import FeatureSpace
from mhan.scorers.linear.term import LexicalTerm
from mhan.system.arrays import Arrays, under

if TYPE_CHECKING:
    from mhan.scorers.tree.ranker import Ranker

_SPARSE = ("data", "indices", "indptr", "shape")


def term_entry(term: Term) -> dict[str, Any]:
    return {"features": asdict(term.space.spec)}


def term_arrays(term: Term) -> Arrays:
    arrays = {"buckets": term.space.buckets, "scales": term.space.rounded_scales}
    if not isinstance(term, LexicalTerm):
        return arrays | {"feature_columns": term.columns} | _ranker_arrays(term.ranker)
    arrays["bias"], matrix = term.bias, term.matrix
    if isinstance(matrix, DenseMatrix):
        return arrays | {"weights": matrix.weights}
    return arrays | {"row_starts": matrix.row_starts, "columns": matrix.columns, "values": matrix.values}


def assemble_term(entry: Mapping[str, Any], arrays: Arrays) -> Term:
    constants = {key: tuple(own) if isinstance(own, list) else own for key, own in entry["features"].items()}
    space = FeatureSpace(FeatureSpec(**constants), arrays["buckets"], arrays["scales"])  # type: ignore[arg-type]
    if "feature_columns" in arrays:
        from mhan.scorers.tree.tree_term import TreeTerm

        return TreeTerm(space, arrays["feature_columns"], _ranker(arrays))
    if "weights" in arrays:
        return LexicalTerm(space, DenseMatrix(arrays["weights"]), arrays["bias"])
    matrix = SparseMatrix(arrays["row_starts"], arrays["columns"], arrays["values"], len(arrays["bias"]))
    return LexicalTerm(space, matrix, arrays["bias"])


def field_arrays(part: Any, prefix: str) -> Arrays:
    """For a dataclass of arrays."""
    return {f"{prefix}.{field.name}": getattr(part, field.name) for field in fields(part)}


def _ranker_arrays(ranker: "Ranker") -> Arrays:
    matrices = {"index": ranker.index, "targets": ranker.targets}
    sparse = {
        f"{name}.{part}": np.asarray(getattr(own, part)) for name, own in matrices.items() for part in _SPARSE
    }
    return field_arrays(ranker.tree, "tree") | field_arrays(ranker.names, "names") | sparse


def _ranker(arrays: Arrays) -> "Ranker":
    from scipy.sparse import csr_array

    from mhan.scorers.tree import LabelTree
    from mhan.scorers.tree.names import NameIndex
    from mhan.scorers.tree.ranker import Ranker

    def matrix(name: str) -> csr_array:
        *parts, shape = (arrays[f"{name}.{part}"] for part in _SPARSE)
        return csr_array(tuple(parts), shape=tuple(shape))

    return Ranker(
        LabelTree(**under("tree", arrays)),
        NameIndex(**under("names", arrays)),
        matrix("index"),
        matrix("targets"),
    )
