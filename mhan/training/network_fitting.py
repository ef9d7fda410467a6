"""Train the network, from scratch or from a trained model's weights."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mhan.augmented.batch import BatchMaker
from mhan.augmented.conversion import to_weights
from mhan.augmented.network import AugmentedMHAN
from mhan.config.choices import source_of
from mhan.config.schema import TrainingSettings
from mhan.embeddings.embedding import Table
from mhan.embeddings.subwords import SubwordEmbedding
from mhan.errors import MhanError
from mhan.kernels.ragged import Ints
from mhan.model import ModelSpec
from mhan.model.weights import NetworkWeights
from mhan.training import hardware
from mhan.training.cluster import launched
from mhan.training.code_switching import CodeSwitcher
from mhan.training.examples import SWITCHED_SHARE, Examples
from mhan.training.job import Job
from mhan.training.low_resource import as_low_resource, low_resource_languages
from mhan.training.phase import DEV_DOCUMENTS, Phase, examples_of, start_at_priors
from mhan.training.token_cache import embedding_digest, tokenise
from mhan.training.torch_state import borrowing_torch
from mhan.training.trainer import leave_to_first_process

# Residuals are for the commonest tokens that a language uses at least this often.
_RESIDUAL_COUNT, _RESIDUAL_TOKENS = 4, 30_000
# Residuals would memorise a few hundred sentences, so shorter documents count as parts of one.
_TOKENS_A_DOCUMENT = 100
# With more languages, the shared layers see real foreign text, and code-switching only costs accuracy.
_MOST_SWITCHED_LANGUAGES = 2
# When all old weights may move they take smaller steps, so that they forget less.
_RATE_OF_OLD_LAYERS = 0.3

logger = logging.getLogger(__name__)


@borrowing_torch()
def fit_network(job: Job) -> tuple[ModelSpec, NetworkWeights, dict[str, Any]]:
    """The spec with any vectors that were learnt, the weights, and the training curves."""
    settings = _settings(job)
    spec, weights, curves = _fit_on_tokens(job, settings)
    if spec.transformer:
        from mhan.training.passage_fitting import fit_passages

        spec, passages = fit_passages(replace(job, spec=spec), settings)
        weights = replace(weights, passages=passages)
    if hardware.processes(settings) > 1:
        leave_to_first_process()
    return spec, weights, curves


def _fit_on_tokens(job: Job, settings: TrainingSettings) -> tuple[ModelSpec, NetworkWeights, dict[str, Any]]:
    spec, base = job.spec, job.base
    corpus = {lang: data for lang, data in job.languages.items() if data.train}
    digests = {
        n: embedding_digest(spec.embeddings[n].embedding)
        for n in {spec.languages[lang].embedding for lang in corpus}
    }
    frozen = len(base.spec.embeddings) if base and not job.update.moves_layers else 0
    learnt = [n for n in sorted(digests) if source_of(spec.embeddings[n].source).trainable and n >= frozen]
    residual_tokens = (
        {lang: residual.tokens for lang, residual in base.network.residuals.items()} if base else {}
    )

    train, dev, cut = {}, {}, []
    for lang, data in corpus.items():
        splits = data.train, data.dev.evenly_sampled(DEV_DOCUMENTS)
        number, embedding = spec.languages[lang].embedding, spec.embedding(lang)
        (tokens, cut_short), (dev_tokens, _) = (
            tokenise(documents, embedding, digests[number], spec.config.model, job.workspace.scratch)
            for documents in splits
        )
        cut += [f"{cut_short:,} of {len(data.train):,} in {lang}"] if cut_short else []
        if not len(tokens.ids):
            raise MhanError(f"languages.{lang}.embeddings: they know no word of its documents; choose others")
        if lang not in residual_tokens and _gains_residuals(job, lang, len(tokens.ids)):
            residual_tokens[lang] = _common_tokens(tokens.frequencies(len(embedding.table)))
        names = job.label_sets_taught(lang)
        maker = BatchMaker(
            lang, names, None if number in learnt else embedding.vectors, residual_tokens.get(lang)
        )
        train[lang], dev[lang] = (
            examples_of(job, data.train, tokens, maker),
            examples_of(job, splits[1], dev_tokens, maker),
        )
    if cut:
        logger.warning("the model's length limits cut training documents short: %s", ", ".join(cut))
    train |= {
        lang: as_low_resource(train[lang], spec) for lang in low_resource_languages(spec) if lang in train
    }
    # It teaches the encoders and the attention, so it is of no use where they are frozen.
    if settings.code_switching and (base is None or job.update.moves_layers):
        train = _with_code_switching(train, spec)

    torch.default_generator.manual_seed(settings.seed)
    network = AugmentedMHAN(
        spec, residual_tokens, {n: torch.from_numpy(spec.embeddings[n].embedding.table[:]) for n in learnt}
    )
    if settings.start_at_priors:
        start_at_priors(network)
    tables = {
        lang: spec.embedding(lang).table for lang, examples in dev.items() if examples.make_batch.vectors
    }
    inputs = {
        f"the vectors of {spec.embeddings[number].source}": digest for number, digest in digests.items()
    }
    phase = Phase("Training the network", settings, inputs, None, train, dev, tables)
    curves = phase.run(job, network, base.network_with_heads if base else None)
    return _with_learnt_vectors(spec, network.tables), to_weights(network), curves


def _settings(job: Job) -> TrainingSettings:
    settings = job.settings
    changes: dict[str, Any] = {
        "learning_rate": settings.learning_rate * (_RATE_OF_OLD_LAYERS if job.update.moves_layers else 1)
    }
    # Lightning would start the caller's whole script again for each device, which only the command expects.
    if job.workspace.checkpoint is None and settings.devices == "auto" and (launched() or (1, 1))[0] == 1:
        changes["devices"] = 1
    settings = settings.model_copy(update=changes)
    pipes = [path for path in job.spec.config.files() if path == "-" or Path(path).is_fifo()]
    if pipes and hardware.processes(settings) > 1:
        problem = f"{'standard input' if pipes[0] == '-' else pipes[0]} can be read by only one process"
        if settings.devices != "auto" or settings.num_nodes or launched():
            raise MhanError(f"{problem}, and each device has its own; save the documents to a file")
        logger.warning("%s, so one device trains; give a file to use them all", problem)
        return settings.model_copy(update={"devices": 1})
    return settings


def _gains_residuals(job: Job, lang: str, tokens: int) -> bool:
    """Their tokens are chosen once, from this run's documents alone."""
    config = job.spec.config
    has_frozen_head = any(name not in job.learning_heads for name in job.label_sets_taught(lang))
    if (
        job.base
        and lang in job.base.spec.trained_languages
        and (has_frozen_head or not job.update.moves_heads)
    ):
        return False
    # Under frozen layers and a frozen head, nothing else could learn.
    size = min(len(job.languages[lang].train), tokens / _TOKENS_A_DOCUMENT)
    return config.model.residuals and (size >= config.training.scarce_below or has_frozen_head)


def _common_tokens(counts: Ints) -> Ints:
    commonest = np.argsort(-counts, kind="stable")[:_RESIDUAL_TOKENS]
    return np.sort(commonest[counts[commonest] >= _RESIDUAL_COUNT]).astype(np.int32)


def _with_code_switching(train: dict[str, Examples], spec: ModelSpec) -> dict[str, Examples]:
    languages = [
        lang for lang in train if source_of(spec.embeddings[spec.languages[lang].embedding].source).universal
    ]
    if not 0 < len(languages) <= _MOST_SWITCHED_LANGUAGES:
        return train
    table = spec.embedding(languages[0]).table
    switch = CodeSwitcher.of(table, [train[lang].documents.frequencies(len(table)) for lang in languages])
    return train | {
        lang: replace(train[lang], switch=switch, plain_share=SWITCHED_SHARE) for lang in languages
    }


def _with_learnt_vectors(spec: ModelSpec, tables: torch.nn.ParameterDict) -> ModelSpec:
    embeddings = list(spec.embeddings)
    for number, table in tables.items():
        old = embeddings[int(number)]
        assert isinstance(old.embedding, SubwordEmbedding)
        learnt = SubwordEmbedding(old.embedding.pieces, Table.quantise(table.numpy(force=True)))
        embeddings[int(number)] = replace(old, embedding=learnt)
    return replace(spec, embeddings=embeddings)
