"""Fingerprints of the settings and the data, which must match for a run to resume from a checkpoint."""

import json
from collections.abc import Mapping

import xxhash

from mhan.storage.layout import network_arrays
from mhan.training.job import Job
from mhan.training.low_resource import low_resource_languages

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


def identity(job: Job, digests: Mapping[str, str]) -> dict[str, str]:
    """Each setting and each part of the data, with a value that changes when it does. `digests` are those
    of the vectors, by name."""
    spec = job.spec
    parts = dict(digests)
    # The cascade is fitted after the networks, so it may change too.
    settings = spec.config.model_dump(
        mode="json", include={"model", "training"}, exclude={"model": {"transformer": {"cascade"}}}
    )
    for section, keys in settings.items():
        parts |= {
            f"{section}.{key}": json.dumps(keys[key], sort_keys=key == "transformer")
            for key in keys.keys() - _FREE_KEYS
        }
    if low_resource := low_resource_languages(spec):
        parts["the low-resource languages (training.scarce_below)"] = repr(low_resource)
    for lang, data in job.languages.items():
        language = data.settings
        parts[f"the label set or weight of {lang}"] = repr(
            (language.label_set, language.multi_label, language.weight)
        )
        for split, documents in (("training", data.train), ("dev", data.dev)):
            labels = xxhash.xxh3_128_hexdigest(repr(documents.labels).encode())
            parts[f"the {split} documents of {lang}"] = (
                documents.digest() + labels + documents.weights_digest()
            )
    if job.base:
        weights = b"".join(
            array.tobytes() for _, array in sorted(network_arrays(job.base.network_with_heads).items())
        )
        parts |= {
            "--update": job.update.value,
            "the model that is extended": xxhash.xxh3_128_hexdigest(weights),
        }
    return dict(sorted(parts.items()))
