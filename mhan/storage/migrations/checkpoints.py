"""Map a checkpoint of an earlier release to today's. A current one stays as it is."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mhan.config.choices import SOURCES
from mhan.config.schema import Config
from mhan.storage.migrations.format_3 import LATER_SETTINGS, LATER_TRANSFORMER_SETTINGS

# Earlier checkpoints lack these settings, and were trained with these values.
_IMPLIED = {
    "model.rectified_scores": False,
    "model.max_words": None,
    "model.solver": "auto",
    "model.transformer": None,
    "training.start_at_priors": True,
    **{f"model.{key}": value for key, value in LATER_SETTINGS.items()},
}
_OLD_TABLE, _MINILM = "the vectors of multilingual", "the vectors of minilm"
_RENAMED = {"training.scarce_below (0 in mhan 0.1)": "the low-resource languages (training.scarce_below)"}


def with_released_defaults(config: Config, saved: Mapping[str, str]) -> Config:
    """The config of a resumed run. A key that it leaves out keeps an earlier release's default."""
    if _is_current(saved):
        return config
    keys = config.model_dump(exclude_unset=True)
    for name, value in current_identity(saved, {}).items():
        if (section := name.partition(".")[0]) in ("model", "training"):
            keys.setdefault(section, {}).setdefault(name.removeprefix(f"{section}."), json.loads(value))
    if _OLD_TABLE in saved and "--update" not in saved:
        for settings in (keys, *keys.get("languages", {}).values()):
            embeddings = (
                settings.setdefault("embeddings", {}) if settings is keys else settings.get("embeddings", {})
            )
            if embeddings.get("source", "multilingual" if settings is keys else None) == "multilingual":
                embeddings["source"] = "minilm"
    return Config.model_validate(keys)


def current_identity(saved: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str]:
    """`now` is the identity of the run that resumes."""
    if _is_current(saved):
        return dict(saved)
    if _OLD_TABLE in saved and _MINILM in now:
        # It is the same table, whose digest used to cover an index of its pieces too.
        saved = {key: value for key, value in saved.items() if key != _OLD_TABLE} | {_MINILM: now[_MINILM]}
    identity = {key: json.dumps(value) for key, value in _IMPLIED.items()}
    identity |= {_RENAMED.get(key, key): value for key, value in saved.items()}
    if transformer := json.loads(identity["model.transformer"]):
        implied = {"prefix": None} | LATER_TRANSFORMER_SETTINGS
        identity["model.transformer"] = json.dumps(implied | transformer, sort_keys=True)
    return identity


def has_released_vocabulary(saved: Mapping[str, str], changed: Iterable[str]) -> bool:
    """Is one of the `changed` parts a vocabulary that an earlier release built from the documents? It held
    the words of single documents too, which no model may store now, so it cannot be built again."""
    built = {f"the vectors of {name}" for name, source in SOURCES.items() if source.needs_text}
    return not _is_current(saved) and bool(built & saved.keys() & set(changed))


def with_current_names(
    saved: Mapping[str, Any], names: Iterable[str], in_order: Callable[[Iterable[str]], list[str]]
) -> dict[str, Any]:
    """Rename a checkpoint's parameters. They were numbered differently, but sort as today's `names` do."""
    current = dict(zip(in_order(saved["network"]), in_order(names), strict=True))

    def renamed(weights: Mapping[str, Any]) -> dict[str, Any]:
        return {current[name]: weight for name, weight in weights.items()}

    best = saved["best"] and saved["best"] | {"weights": renamed(saved["best"]["weights"])}
    return {**saved, "network": renamed(saved["network"]), "best": best}


def _is_current(identity: Mapping[str, str]) -> bool:
    return "model.label_vectors" in identity
