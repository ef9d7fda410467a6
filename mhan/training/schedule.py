"""Which documents of which languages each step takes. It depends only on the seed and the epoch."""

import math
from collections.abc import Mapping

import numpy as np

from mhan.config.schema import TrainingSettings
from mhan.kernels.ragged import Ints, budgeted
from mhan.training.examples import Examples

Step = list[tuple[str, Ints]]

# Short of equal shares, no language is repeated more often than this in an epoch, lest it be overfitted.
_MOST_REPEATS = 3
# A low-resource language has no residuals to overfit with, so it may be repeated more often to fill a quota.
_LOW_RESOURCE_QUOTA, _LOW_RESOURCE_REPEATS = 500, 10
# A classifier with many labels learns each one more slowly.
_MULTI_LABEL_PASSES = 1.5


def epoch_steps(
    languages: Mapping[str, Examples], settings: TrainingSettings, epoch: int, ranks: int = 1
) -> list[Step]:
    """The steps of all ranks in turn; their number is a multiple of `ranks`."""
    generator = np.random.default_rng([settings.seed, epoch])
    mixed = min(settings.languages_per_step, len(languages))
    slots = []
    for order, (lang, quota) in enumerate(_quotas(languages, settings, mixed * ranks).items()):
        examples = languages[lang]
        usable = examples.usable
        drawn = np.concatenate(
            [generator.permutation(usable) for _ in range(math.ceil(quota / len(usable)))]
        )[:quota]
        sizes = examples.documents.token_counts[drawn].tolist()
        parts = list(budgeted(sizes, settings.batch_tokens, min(settings.batch_size, len(usable))))
        # Spreading each language evenly over the epoch makes neighbouring batches differ in language.
        offset = 0.5 if settings.balance == 1 else generator.random()
        slots += [
            ((index + offset) / len(parts), order, lang, drawn[part]) for index, part in enumerate(parts)
        ]
    slots.sort(key=lambda slot: slot[:2])
    steps = [[slot[2:] for slot in slots[start : start + mixed]] for start in range(0, len(slots), mixed)]
    return steps + [steps[index % len(steps)] for index in range(-len(steps) % ranks)]


def _quotas(
    languages: Mapping[str, Examples], settings: TrainingSettings, batches_a_step: int
) -> dict[str, int]:
    """How many documents each language gives to an epoch."""
    sizes = np.array([len(examples.usable) for examples in languages.values()])
    repeats = (sizes.max() / sizes) ** settings.balance
    if settings.balance < 1:
        passes = [_MULTI_LABEL_PASSES if examples.multi_label else 1 for examples in languages.values()]
        low_resource = np.array([examples.low_resource for examples in languages.values()]) & (
            settings.balance > 0
        )
        fewest = low_resource * np.minimum(
            min(_LOW_RESOURCE_QUOTA, sizes.max()) / sizes, _LOW_RESOURCE_REPEATS
        )
        repeats = np.maximum(np.minimum(repeats, _MOST_REPEATS), fewest) * passes
    batches = (sizes * repeats / np.minimum(sizes, settings.batch_size)).sum()
    repeats *= max(1, settings.min_epoch_steps * batches_a_step / batches)
    return dict(zip(languages, np.rint(sizes * repeats).astype(int).tolist(), strict=True))
