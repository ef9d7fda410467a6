"""Load a checked Config from a file or a dict, with overrides and the preset."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from mhan.config.choices import SOURCES
from mhan.config.presets import PRESETS
from mhan.config.schema import FILE_KEYS, Config
from mhan.config.yaml_text import Key, Parsed, parse_yaml, read_yaml
from mhan.errors import MhanError, did_you_mean
from mhan.system.database_urls import is_database_url, without_passwords

# The keys of these sections are names that the user chose.
_BY_NAME = ("languages", "label_sets")
# A bare value under one of these keys stands for a mapping with this one key.
_SHORT_FORMS = {
    "embeddings": "source",
    "encoder": "name",
    "word_encoder": "name",
    "sentence_encoder": "name",
    "transformer": "name",
}


def is_config_file(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    """Parse `a.b=value` strings, whose values are YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key:
            raise MhanError(f"--set {assignment}: write KEY=VALUE, such as --set training.seed=1")
        overrides[key.strip()] = parse_yaml(value, f"--set {key}").value
    return overrides


def load_config(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    inherited: Mapping[str, Any] | None = None,
) -> Config:
    """Merge the preset, `inherited`, `source` and `overrides`, of which the later ones win.

    Paths in a file are relative to it. Those in a dict or an override are relative to the working folder.
    """
    parsed = Parsed("config", dict(source)) if isinstance(source, Mapping) else read_yaml(Path(source))
    if not isinstance(parsed.value, dict):
        raise MhanError(f"{parsed.place}: expected keys such as `train: news.csv` or `languages:`")
    given = without_passwords(parsed.value)
    given = given if isinstance(source, Mapping) else _anchor(given, Path(source).parent)
    for dotted, value in without_passwords(dict(overrides or {})).items():
        for name in reversed(dotted.split(".")):
            value = {name: value}
        given = _merge(given, value)
        parsed.lines.pop(tuple(dotted.split(".")), None)
    given = {key: value for key, value in given.items() if value is not None}
    if isinstance(given.get("languages"), Mapping):
        given["languages"] = {code: keys or {} for code, keys in given["languages"].items()}
    defaults = _merge(PRESETS.get(str(given.get("preset", "default")), {}), inherited or {})
    try:
        return Config.model_validate(_merge(defaults, given))
    except ValidationError as error:
        problems = dict(_describe(problem, parsed) for problem in reversed(error.errors()))
        raise MhanError("\n".join(f"{place}: {text}" for place, text in reversed(problems.items()))) from None


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        if isinstance(old, str | type) and key in _SHORT_FORMS:
            old = {_SHORT_FORMS[key]: old}
        merged[key] = _merge(old, value) if isinstance(old, Mapping) and isinstance(value, Mapping) else value
    return merged


def _anchor(keys: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make the paths among a language's keys, or the top level's, start from `folder`."""

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        is_path = isinstance(value, str) and not is_database_url(value)
        return str(folder / Path(value).expanduser()) if is_path else value

    keys = {
        key: anchored(value) if key in (*FILE_KEYS, "vocabulary") else value for key, value in keys.items()
    }
    if isinstance(keys.get("embeddings"), str):
        keys["embeddings"] = {"source": keys["embeddings"]}
    if isinstance(embeddings := keys.get("embeddings"), dict):
        if embeddings.get("source", "multilingual") not in SOURCES:
            embeddings["source"] = anchored(embeddings["source"])
        if isinstance(align := embeddings.get("align"), dict):
            align["dictionary"] = anchored(align.get("dictionary"))
    if isinstance(model := keys.get("model"), dict):
        transformer = model.get("transformer")
        holder, key = (transformer, "name") if isinstance(transformer, dict) else (model, "transformer")
        if isinstance(holder.get(key), str) and Path(anchored(holder[key])).is_dir():
            holder[key] = anchored(holder[key])
    for key in _BY_NAME:
        if isinstance(named := keys.get(key), dict):
            keys[key] = {
                name: _anchor(section, folder) if isinstance(section, dict) else section
                for name, section in named.items()
            }
    return keys


def _describe(problem: Mapping[str, Any], parsed: Parsed) -> tuple[str, str]:
    """Turn one of pydantic's errors into its place in the config and advice on what to do."""
    key, section = _locate(tuple(map(str, problem["loc"])))
    line = parsed.lines.get(key)
    place = f"{parsed.place}{f':{line}' if line else ''}: {'.'.join(key)}"
    if problem["type"] == "extra_forbidden":
        homes = [name for name in ("model", "training") if key[-1] in _section(Config, name).model_fields]  # type: ignore[union-attr]
        fix = f'move it under "{homes[0]}"' if homes else did_you_mean(key[-1], section.model_fields)
        return place, f"unknown key; {fix}"
    if problem["type"] == "missing":
        return place, "this key is required"
    if problem["type"] in ("model_type", "dict_type"):
        return place, f"expected keys under it, not {problem['input']!r}"
    advice = problem["msg"].removeprefix("Value error, ").replace("Input should be", "it should be")
    return place, f"{problem['input']!r} will not do: {advice}"


def _locate(location: Key) -> tuple[Key, type[BaseModel]]:
    """Strip pydantic's names for union members from a location, and find the section of its last key."""
    section: type[BaseModel] = Config
    depth = 0
    while depth < len(location) - 1:
        inner = _section(section, location[depth])
        step = 2 if location[depth] in _BY_NAME else 1
        if inner is None or depth + step == len(location):
            return location[: depth + step], section
        section, depth = inner, depth + step
    return location, section


def _section(parent: type[BaseModel], name: str) -> type[BaseModel] | None:
    field = parent.model_fields.get(name)
    for candidate in (field.annotation, *get_args(field.annotation)) if field else ():
        candidate = get_args(candidate)[0] if get_origin(candidate) is Annotated else candidate
        if isinstance(candidate, type) and issubclass(candidate, BaseModel):
            return candidate
    return None
