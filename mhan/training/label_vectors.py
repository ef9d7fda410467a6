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
from mhan.scorers.heads import label_vectors
from mhan.text.word_cache import WordCache
from mhan.training.examples import Examples
from mhan.training.job import Job

_BATCH_TOKENS, _BATCH_DOCUMENTS = 32_768, 1024
# A label's vector is the mean of at most about so many documents.
_MOST_EXAMPLES = 200


@torch.no_grad()
def start_at_label_vectors(network: AugmentedMHAN, job: Job, train: Mapping[str, Examples]) -> None:
    network.eval()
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
        # What all documents have in common says nothing of a label.
        head.bias[known:] -= torch.from_numpy(rows @ vectors.mean(axis=0))
    network.train()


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
