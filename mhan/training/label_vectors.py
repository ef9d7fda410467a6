"""Start a head's new rows as vectors in the documents' own space, so that a rare label need not be learnt."""

from collections.abc import Mapping
from functools import reduce
from operator import add

import numpy as np
import torch
from scipy.sparse import diags_array

from mhan.augmented.batch import BatchMaker
from mhan.augmented.network import AugmentedMHAN
from mhan.data.targets import Targets
from mhan.embeddings.embedding import unit_rows
from mhan.embeddings.tokenised import Tokenised, read_tokens
from mhan.kernels.ragged import Floats, budgeted
from mhan.scorers.heads import label_vectors, longest_row
from mhan.text.word_cache import WordCache
from mhan.training.examples import Examples
from mhan.training.job import Job

_BATCH_TOKENS, _BATCH_DOCUMENTS = 32_768, 1024
# A label's vector is the mean of at most about so many documents.
_MOST_EXAMPLES = 200
# A label borrows from this many of other sets' labels, at this weight times the square of their cosine. A
# lender counts as at most this many documents, against the label's own and these few more.
_LENDERS, _LENDING_WEIGHT, _MOST_LENT_DOCUMENTS, _PRIOR_DOCUMENTS = 3, 1.5, 20, 3
_LABELS_AT_ONCE = 1024


@torch.no_grad()
def start_at_label_vectors(network: AugmentedMHAN, job: Job, train: Mapping[str, Examples]) -> None:
    network.eval()
    started: dict[str, tuple[int, Floats]] = {}
    for name in job.learning_heads:
        label_set, head = job.spec.label_sets[name], network.heads[name]
        old = job.base.spec.label_sets.get(name) if job.base else None
        known = len(old) if old and not old.is_named_only else 0
        taught = {lang: examples for lang, examples in train.items() if name in examples.targets}
        if known == len(label_set) or not taught:
            continue
        samples = [_sample(network, examples, name) for examples in taught.values()]
        vectors, targets = (
            np.concatenate([vectors for vectors, _ in samples]),
            reduce(add, (targets for _, targets in samples)),
        )
        centre = np.average(directions := unit_rows(vectors), axis=0, weights=targets.weights)
        truth = targets.values.T @ diags_array(targets.weights)
        names = _name_vectors(network, taught.get(label_set.anchor) or next(iter(taught.values())), name)
        rows = label_vectors(names, truth @ (directions - centre), truth.sum(axis=1))[known:]
        head.weight[known:] = torch.from_numpy(rows)
        started[name] = known, vectors.mean(axis=0)
    borrowed = {name: _with_borrowed(network, name, known) for name, (known, _) in started.items()}
    for name, (known, usual) in started.items():
        network.heads[name].weight[known:] = torch.from_numpy(borrowed[name])
        # What all documents have in common says nothing of a label.
        network.heads[name].bias[known:] -= torch.from_numpy(borrowed[name] @ usual)
    network.train()


def _with_borrowed(network: AugmentedMHAN, name: str, first: int) -> Floats:
    """Give a head's rows from `first` on, each moved towards the nearest labels of the other sets.

    So a label with few documents learns from those of a like label, whatever their language and set.
    """
    spec, rows = network.spec, network.heads[name].weight[first:].numpy(force=True).copy()
    others = [
        other
        for other, label_set in spec.label_sets.items()
        if other != name and spec.aligned(label_set.anchor, spec.label_sets[name].anchor)
    ]
    if not others:
        return rows
    lenders = unit_rows(np.concatenate([network.heads[other].weight.numpy(force=True) for other in others]))
    lent = np.concatenate([spec.label_sets[other].counts for other in others]).clip(0, _MOST_LENT_DOCUMENTS)
    counts, most = np.array(spec.label_sets[name].counts[first:]), min(_LENDERS, len(lenders))
    for start in range(0, len(rows), _LABELS_AT_ONCE):
        directions = unit_rows(rows[(block := slice(start, start + _LABELS_AT_ONCE))])
        cosines, nearest = (part.numpy() for part in torch.from_numpy(directions @ lenders.T).topk(most))
        shares = lent[nearest] / (lent[nearest] + counts[block, None] + _PRIOR_DOCUMENTS)
        weights = _LENDING_WEIGHT * cosines.clip(0) ** 2 * shares
        rows[block] = unit_rows(directions + np.einsum("lk,lkw->lw", weights, lenders[nearest]))
    return longest_row(rows.shape[1]) * rows


def _sample(network: AugmentedMHAN, examples: Examples, name: str) -> tuple[Floats, Targets]:
    """The vectors and targets of a random sample of documents, which has all those of rare labels."""
    targets, usable = examples.targets[name], examples.usable
    chances = targets.values[usable] @ (_MOST_EXAMPLES / np.maximum(targets.support, 1))
    chances[0] = 1
    rows = usable[np.random.default_rng(network.spec.config.training.seed).random(len(usable)) < chances]
    return _vectors(network, examples.make_batch, examples.documents.select(rows)), targets[rows]


def _name_vectors(network: AugmentedMHAN, examples: Examples, name: str) -> Floats:
    """What all names have in common is removed, so codes that differ only in a number say next to nothing."""
    lang, spec = examples.make_batch.lang, network.spec
    segmented, embedding = (
        WordCache(lang).segment(spec.label_sets[name].named_documents()),
        spec.embedding(lang),
    )
    tokens = read_tokens(segmented, embedding, network.settings).with_lasting_ids(embedding)
    vectors = unit_rows(_vectors(network, examples.make_batch, tokens))
    return vectors - vectors.mean(axis=0) * vectors.any(axis=1, keepdims=True)


def _vectors(network: AugmentedMHAN, make_batch: BatchMaker, documents: Tokenised) -> Floats:
    """The documents' vectors (documents, width), which are zero for one without tokens."""
    vectors, usable = (
        np.zeros((len(documents.token_counts), network.output_size), np.float32),
        np.flatnonzero(documents.token_counts),
    )
    for part in budgeted(documents.token_counts[usable].tolist(), _BATCH_TOKENS, _BATCH_DOCUMENTS):
        batch = make_batch(documents.select(usable[part]))
        batch.label_sets = ()
        vectors[usable[part]] = network(batch).documents.numpy()
    return vectors
