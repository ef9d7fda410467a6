"""Train the network on the transformer: first over its frozen states, then, if asked, with its layers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import torch

from mhan.augmented.batch import BatchMaker
from mhan.augmented.conversion import to_weights
from mhan.augmented.passages import PassageNetwork
from mhan.config.schema import TrainingSettings
from mhan.data.spool import Documents
from mhan.embeddings.embedding import Table
from mhan.embeddings.tokenised import Tokenised
from mhan.model import ModelSpec
from mhan.model.weights import PassageWeights
from mhan.runtime.passages import passage_reader
from mhan.scorers.heads import Linear
from mhan.scorers.transformer.centring import centre_and_spread, centred_table
from mhan.scorers.transformer.probes import StoredStates, fit_probe
from mhan.scorers.transformer.reader import PassageReader
from mhan.system.progress import tracked
from mhan.training.job import Job
from mhan.training.phase import DEV_DOCUMENTS, Phase, examples_of, start_at_priors

# A language, and `train` or `dev`.
Split = tuple[str, str]

# The cache and the progress bar are brought up to date after so many documents.
_DOCUMENTS_AT_ONCE = 64
# A training document loses this share of its passages in each epoch.
_PASSAGE_DROPOUT = 0.2
# Fine-tuning takes small steps from a head that is trained already (Kumar et al. 2022).
_TUNING_EPOCHS, _TUNING_DOCUMENTS, _TUNING_TOKENS, _TUNING_HEAD_RATE = 3, 16, 8192, 0.1


def fit_passages(job: Job, settings: TrainingSettings) -> tuple[ModelSpec, PassageWeights]:
    """The spec with the transformer as it is after training, and the weights above that."""
    spec, chosen = job.spec, job.spec.config.model.transformer
    assert chosen
    reader = passage_reader(spec, settings.device)
    read = {key: _states(documents, reader, key) for key, documents in _splits(job)}
    weights, train = _fit_frozen(job, settings, read), [key for key in read if key[1] == "train"]
    # An extension leaves the transformer alone, since the old probes and layers rest on its states.
    if train and chosen.fine_tune and job.base is None:
        spec, weights = _fine_tune(job, settings, reader, weights)
        reader = passage_reader(spec, settings.device)
        read = {key: _states(documents, reader, key) for key, documents in _splits(job) if key in train}
    return spec, weights._replace(probes=_probes(job, {key[0]: read[key] for key in train}, reader))


def _probes(job: Job, train: Mapping[str, StoredStates], reader: PassageReader) -> dict[str, Linear]:
    """`train` is by language."""
    old, probes = job.base and job.base.network_with_heads.passages, {}
    for name in job.learning_heads:
        taught = [
            (train[lang], job.targets(job.languages[lang].train, name))
            for lang in train
            if (lang, name) in job.routes
        ]
        probes[name] = fit_probe(
            job.spec.label_sets[name], taught, reader, old.probes.get(name) if old else None
        )
    return probes


def _fit_frozen(job: Job, settings: TrainingSettings, read: Mapping[Split, StoredStates]) -> PassageWeights:
    assert job.spec.transformer
    # A run without documents has only this row.
    blocks = [states for states, _ in read.values()] or [
        np.zeros((1, job.spec.transformer.width), np.float16)
    ]
    starts = dict(zip(read, np.cumsum([0, *map(len, blocks)]), strict=False))

    def passages(key: Split) -> Tokenised:
        states, counts = read[key]
        return Tokenised(starts[key] + np.arange(len(states)), np.ones(len(states), np.int32), counts)

    old = job.base.network_with_heads.passages if job.base else None
    centre, spread = centre_and_spread(blocks)
    scale = job.spec.config.model.input_scale / spread
    # A model that was made from names alone has no centre yet.
    if old and old.centre.any():
        centre, scale = old.centre, old.scale
    table = centred_table(blocks, centre)
    torch.default_generator.manual_seed(settings.seed)
    # The table is centred already.
    network = PassageNetwork(job.spec, np.zeros_like(centre), scale)
    if settings.start_at_priors:
        start_at_priors(network)
    settings = settings.model_copy(update={"word_dropout": _PASSAGE_DROPOUT, "sampled_tokens": None})
    phase = _phase(job, "Training on the transformer's states", "frozen", settings, table, passages)
    phase.run(job, network, old and old.layers)
    return PassageWeights(centre, scale, to_weights(network), {})


def _fine_tune(
    job: Job, settings: TrainingSettings, reader: PassageReader, frozen: PassageWeights
) -> tuple[ModelSpec, PassageWeights]:
    from mhan.scorers.transformer.module import PassageEncoder

    transformer, documents = job.spec.transformer, dict(_splits(job))
    assert transformer

    def tokens(key: Split) -> Tokenised:
        cut = [[passage.ids for passage in reader.cut.document(each)] for each in documents[key]]
        ids = np.concatenate([np.zeros(0, np.int32), *chain(*cut)])
        return Tokenised(ids, *(np.fromiter(map(len, items), np.int32) for items in (chain(*cut), cut)))

    network = PassageNetwork.from_weights(job.spec, frozen).requires_grad_()
    network.transformer = encoder = PassageEncoder(transformer)
    steps = {
        "max_epochs": min(settings.max_epochs, _TUNING_EPOCHS),
        "batch_size": min(settings.batch_size, _TUNING_DOCUMENTS),
        "batch_tokens": min(settings.batch_tokens, _TUNING_TOKENS),
        "learning_rate": _TUNING_HEAD_RATE * settings.learning_rate,
        "languages_per_step": 1,
        "word_dropout": 0,
    }
    settings = settings.model_copy(update=steps)
    _phase(job, "Fine-tuning the transformer", "tuned", settings, transformer.table, tokens).run(
        job, network.train()
    )
    return replace(job.spec, transformer=encoder.trained()), frozen._replace(layers=to_weights(network))


def _splits(job: Job) -> list[tuple[Split, Documents]]:
    return [
        ((lang, split), documents)
        for lang, data in job.languages.items()
        for split, documents in (("train", data.train), ("dev", data.dev.evenly_sampled(DEV_DOCUMENTS)))
        if data.train
    ]


def _phase(
    job: Job,
    what: str,
    name: str,
    settings: TrainingSettings,
    table: Table,
    tokenised: Callable[[Split], Tokenised],
) -> Phase:
    assert job.spec.transformer
    phase = Phase(what, settings, {"the transformer": job.spec.transformer.digest}, name)
    for (lang, split), documents in _splits(job):
        maker = BatchMaker(lang, job.label_sets_taught(lang), table.__getitem__, None)
        examples = examples_of(job, documents, tokenised((lang, split)), maker)
        (phase.train if split == "train" else phase.dev)[lang], phase.tables[lang] = examples, table
    return phase


def _states(documents: Documents, reader: PassageReader, split: Split) -> StoredStates:
    parts, what = {}, f"Running the transformer on {' '.join(split)}"
    for start in tracked(list(_this_rank_first(range(0, max(len(documents), 1), _DOCUMENTS_AT_ONCE))), what):
        read = reader.states([*map(reader.cut.document, documents[start : start + _DOCUMENTS_AT_ONCE])])
        parts[start] = read.states.astype(np.float16), read.counts
    states, counts = zip(*(parts[start] for start in sorted(parts)), strict=True)
    return StoredStates(np.concatenate(states), np.concatenate(counts))


def _this_rank_first(starts: range) -> Iterator[int]:
    """Each rank begins with its own share, and then finds the others' in the cache if they have one."""
    if not torch.distributed.is_initialized():
        return iter(starts)
    first = len(starts) * torch.distributed.get_rank() // torch.distributed.get_world_size()
    return chain(starts[first:], starts[:first])
