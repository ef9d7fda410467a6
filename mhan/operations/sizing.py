"""Choose the settings that depend on the size of the corpus. docs/training.md states each rule."""

import logging
from collections.abc import Mapping
from statistics import median

import numpy as np

from mhan.config.schema import Config, TrainingSettings
from mhan.corpus.gathering import Corpus
from mhan.data.label_set import LabelSet

# A flat linear model costs documents × labels. A label tree replaces it once that product and the labels
# reach the first two numbers, or the labels alone reach the third.
_TREE_PAIRS, _FEWEST_TREE_LABELS, _ALWAYS_TREE_LABELS = 5_000_000, 64, 1000
# The schema's defaults suit up to this many documents.
_SMALL_CORPUS = 20_000
# Every step moves all of a large set's label vectors, which also need few epochs. So it counts as this many
# times its documents.
_LARGE_SET_FACTOR = 7
# Noise and word dropout blur the small differences between thousands of labels, so they get this share of it.
_LARGE_SET_NOISE = 0.5
_LARGEST_BATCH, _FEWEST_EPOCHS = 256, 3
# This gives the batch size for a single GPU, by the least memory in bytes that it needs.
_GPU_BATCHES = {7e9: 512, 14e9: 1024}
# Word dropout rises across the second range as the median document's length rises across the first.
_CHARACTERS, _WORD_DROPOUT = (200, 2000), (0.1, 0.6)
_SAMPLED_DOCUMENTS = 500
# The papers' presets stay as they are.
_SIZED_PRESETS = ("default", "accurate")

logger = logging.getLogger(__name__)


def takes_tree(config: Config, documents: int, labels: int) -> bool:
    if config.model.solver != "auto":
        return config.model.solver == "tree"
    large = labels >= _ALWAYS_TREE_LABELS or (
        labels >= _FEWEST_TREE_LABELS and documents * labels >= _TREE_PAIRS
    )
    return large and config.preset in _SIZED_PRESETS


def fitting_batch(wanted: int, settings: TrainingSettings) -> int:
    """Limit a batch size to what one GPU can hold. Several devices get no large batch, since they already
    make a step larger and must agree on its size."""
    if wanted <= _LARGEST_BATCH:
        return wanted
    from mhan.training.hardware import lone_gpu_bytes

    memory = lone_gpu_bytes(settings)
    fitting = [size for least, size in _GPU_BATCHES.items() if memory >= least]
    return min(wanted, max(fitting, default=_LARGEST_BATCH))


def sized(corpus: Corpus, label_sets: Mapping[str, LabelSet]) -> Config:
    """Fit the training settings that the user has not set to the size of the corpus."""
    config, documents = corpus.config, sum(len(data.train) for data in corpus.languages.values())
    has_large_set = any(label_set.is_large for label_set in label_sets.values())
    growth = documents * (_LARGE_SET_FACTOR if has_large_set else 1) / _SMALL_CORPUS
    if config.preset not in _SIZED_PRESETS or growth <= 1:
        return config
    usual = TrainingSettings()
    sample = (
        document
        for data in corpus.languages.values()
        for document in data.train.evenly_sampled(1 + _SAMPLED_DOCUMENTS * len(data.train) // documents)
    )
    batch_size = fitting_batch(usual.batch_size << round(np.log2(growth)), config.training)
    length = median(len(document.full_text) for document in sample)
    kept_noise = _LARGE_SET_NOISE if has_large_set else 1
    keys = {
        "batch_size": batch_size,
        "batch_tokens": usual.batch_tokens * batch_size // usual.batch_size,
        "max_epochs": max(round(usual.max_epochs / growth**0.5), _FEWEST_EPOCHS),
        "word_dropout": round(float(np.interp(length, _CHARACTERS, _WORD_DROPOUT)) * kept_noise, 2),
    }
    # A token's neighbours are near in meaning, which is too coarse among thousands of labels.
    keys |= {"code_switching": False} if has_large_set else {}
    if free := {key: value for key, value in keys.items() if key not in config.training.model_fields_set}:
        logger.info(
            "For %s documents: %s",
            f"{documents:,}",
            ", ".join(f"training.{key} {value}" for key, value in free.items()),
        )
    noise = {} if "noise" in config.model.model_fields_set else {"noise": kept_noise * config.model.noise}
    model = config.model.model_copy(update=noise)
    return config.model_copy(update={"training": config.training.model_copy(update=free), "model": model})
