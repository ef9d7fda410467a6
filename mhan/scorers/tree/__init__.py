"""A label tree (Prabhu et al. 2018, Parabel; Khandagale et al. 2020, Bonsai).

Labels are clustered, each cluster's children are told apart by linear SVMs that see only that cluster's
documents, and a beam finds a document's best labels.
"""

from mhan.scorers.tree.structure import LabelTree, TreeSettings

__all__ = ["LabelTree", "TreeSettings"]
