"""Bring the manifest of an earlier format up to date. No array has ever had to change."""

from typing import Any

FORMAT = 2

# The config keys that each format added, with the values that describe the models from before it.
_ADDED_KEYS: dict[int, dict[str, dict[str, Any]]] = {
    2: {"model": {"style": False}, "training": {"scarce_below": 0}},
}


def migrate(data: dict[str, Any]) -> dict[str, Any]:
    config = dict(data["config"])
    for version, sections in _ADDED_KEYS.items():
        if version > data["format"]:
            config |= {section: config[section] | keys for section, keys in sections.items()}
    return data | {"config": config}
