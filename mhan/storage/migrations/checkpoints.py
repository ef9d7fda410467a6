"""Map a checkpoint of an earlier release to today's. A current one stays as it is."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

# Earlier checkpoints lack these settings, and were trained with these values.
_IMPLIED = {
    "model.rectified_scores": False,
    "model.max_words": None,
    "model.solver": "auto",
    "model.transformer": None,
    "training.start_at_priors": True,
}
_RENAMED = {"training.scarce_below (0 in mhan 0.1)": "the low-resource languages (training.scarce_below)"}


def current_identity(saved: Mapping[str, str]) -> dict[str, str]:
    identity = {key: json.dumps(value) for key, value in _IMPLIED.items()}
    identity |= {_RENAMED.get(key, key): value for key, value in saved.items()}
    if (transformer := json.loads(identity["model.transformer"])) and "prefix" not in transformer:
        identity["model.transformer"] = json.dumps(transformer | {"prefix": None}, sort_keys=True)
    return identity


def with_current_names(
    saved: Mapping[str, Any], names: Iterable[str], in_order: Callable[[Iterable[str]], list[str]]
) -> dict[str, Any]:
    """Rename a checkpoint's parameters. They were numbered differently, but sort as today's `names` do."""
    current = dict(zip(in_order(saved["network"]), in_order(names), strict=True))

    def renamed(weights: Mapping[str, Any]) -> dict[str, Any]:
        return {current[name]: weight for name, weight in weights.items()}

    best = saved["best"] and saved["best"] | {"weights": renamed(saved["best"]["weights"])}
    return {**saved, "network": renamed(saved["network"]), "best": best}
