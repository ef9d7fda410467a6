"""Fingerprints of the settings and the data, which must match for a run to resume from a checkpoint."""

import json
from collections.abc import Mapping

import xxhash

from mhan.storage.layout import network_arrays
from mhan.training.job import Job
from mhan.training.scarcity import scarce_languages

# A resumed run may change these. Of `scarce_below`, only the languages that it picks must stay the same.
_FREE_KEYS = {
    "accelerator",
    "devices",
    "num_nodes",
    "workers",
    "logger",
    "checkpoint_seconds",
    "style",
    "scarce_below",
}
# Checkpoints of earlier releases lack these keys, and were trained with these values.
_IMPLIED = {
    "rectified_scores": False,
    "max_words": None,
    "start_at_priors": True,
    "solver": "auto",
    "transformer": None,
}


def identity(job: Job, digests: Mapping[str, str]) -> dict[str, str]:
    """Each setting and each part of the data, with a value that changes when it does. `digests` are those
    of the vectors, by name."""
    spec = job.spec
    parts = dict(digests)
    # The transformer's digest covers its prefix, a key that released checkpoints lack.
    covered = {"model": {"transformer": {"prefix"}}}
    settings = spec.config.model_dump(mode="json", include={"model", "training"}, exclude=covered)
    for section, keys in settings.items():
        for key in keys.keys() - _FREE_KEYS:
            if (key, keys[key]) not in _IMPLIED.items():
                parts[f"{section}.{key}"] = json.dumps(keys[key])
    if scarce := scarce_languages(spec):
        parts["training.scarce_below (0 in mhan 0.1)"] = repr(scarce)
    for lang, data in job.corpus.languages.items():
        language = data.settings
        parts[f"the label set or weight of {lang}"] = repr(
            (language.label_set, language.multi_label, language.weight)
        )
        for split, documents in (("training", data.train), ("dev", data.dev)):
            labels = xxhash.xxh3_128_hexdigest(repr(documents.labels).encode())
            parts[f"the {split} documents of {lang}"] = documents.digest() + labels
    if job.base:
        weights = b"".join(array.tobytes() for _, array in sorted(network_arrays(job.base.network).items()))
        parts |= {
            "--update": job.update.name,
            "the model that is extended": xxhash.xxh3_128_hexdigest(weights),
        }
    return dict(sorted(parts.items()))
