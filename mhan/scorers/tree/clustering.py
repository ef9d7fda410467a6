"""Group labels whose documents are alike, by spherical k-means with a limit on a cluster's size."""

import math

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Floats, Ints, bounds
from mhan.scorers.tree.rows import heaviest_rows
from mhan.scorers.tree.structure import NONE, TreeSettings, padded

_PROFILE_FEATURES = 300
_ROUNDS = 8
# A cluster may reach this many times the mean size.
_SLACK = 1.5


def cluster_labels(
    rows: csr_array, targets: csr_array, settings: TreeSettings, seed: int
) -> tuple[Ints, Ints]:
    """Cluster the labels level by level, and give the `levels` and `children` of a LabelTree."""
    labels, random = targets.shape[1], np.random.default_rng(seed)
    leaves = labels / settings.leaf_size
    splits = math.ceil(math.log(leaves, settings.branching)) if leaves > _SLACK else 0
    profiles = label_profiles(rows, targets)
    groups = [np.arange(labels)]
    sizes: list[int] = []
    children: list[Ints] = []
    for below in reversed(range(splits)):
        wanted_size = settings.leaf_size * leaves ** (below / splits)
        sizes.append(len(groups))
        parts: list[Ints] = []
        for group in groups:
            clusters = _k_means(profiles[group], max(round(len(group) / wanted_size), 1), random)
            found = np.unique(clusters)
            children.append(sum(sizes) + len(parts) + np.arange(len(found)))
            parts += [group[clusters == cluster] for cluster in found]
        groups = parts
    return bounds(np.array([*sizes, len(groups)])), padded(children + groups)


def label_profiles(rows: csr_array, targets: csr_array) -> csr_array:
    """Give the largest features of each label's summed documents, at length 1: (labels, features)."""
    return heaviest_rows(targets.T.tocsr().astype(np.float32), rows, _PROFILE_FEATURES)


def _k_means(profiles: csr_array, count: int, random: np.random.Generator) -> Ints:
    """Give the cluster of each label's profile, (profiles,)."""
    size = profiles.shape[0]
    used = np.bincount(profiles.indices) > 0
    columns = (np.cumsum(used, dtype=np.int32) - 1)[profiles.indices]
    profiles = csr_array((profiles.data, columns, profiles.indptr), shape=(size, max(int(used.sum()), 1)))
    clusters = np.full(size, NONE)
    clusters[random.choice(size, count, replace=False)] = np.arange(count)
    for step in range(_ROUNDS):
        members = (clusters[:, None] == np.arange(count)).astype(np.float32)
        products = profiles @ (profiles.T @ members)
        squares = (products * members).sum(axis=0)
        if step:
            # A sparse profile is most like itself, so it would never leave a centre that it is part of.
            squares = squares - members * (2 * products - 1)
            products -= members
        cosines = products / np.sqrt(np.maximum(squares, 1e-3))
        order = np.argsort(-cosines.max(axis=1), kind="stable")
        clusters = _assign(cosines, order, math.ceil(_SLACK * size / count))
    return clusters


@kernel
def _assign(cosines: Floats, order: Ints, capacity: int) -> Ints:
    """Each profile in turn joins the nearest cluster that has room."""
    clusters = np.empty(len(cosines), np.int64)
    sizes = np.zeros(cosines.shape[1], np.int64)
    for profile in order:
        clusters[profile] = np.argmax(cosines[profile] - 4 * (sizes >= capacity))
        sizes[clusters[profile]] += 1
    return clusters
