"""Build a run's config from what the user gave, and from the model that it extends."""

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from mhan.config.choices import source_of
from mhan.config.loading import is_config_file, load_config
from mhan.config.schema import Config, LanguageSettings
from mhan.data.findings import some
from mhan.data.split_names import split_of_file
from mhan.errors import MhanError
from mhan.io.sources import expand_paths
from mhan.model import ModelSpec, TrainedModel
from mhan.text.languages import UNDETERMINED, normalise_language
from mhan.text.macrolanguages import same_language

# A folder with at least this many text files holds one document in each.
_ONE_DOCUMENT_FILES = 10

logger = logging.getLogger(__name__)


def config_source(paths: Sequence[str], lang: str | None = None) -> str | dict[str, Any]:
    """Give the path of the config among `paths`, or else make a config for these files of documents.

    If there is a training file, files that are named dev or test are held out.
    """
    if configs := [path for path in paths if is_config_file(path)]:
        if len(paths) > 1:
            raise MhanError(f"{configs[0]} is a config; give it alone, and name the other files in it")
        return configs[0]
    splits = {file: split for path in paths for file, split in _splits_within(path).items()}
    if "train" not in splits.values():
        splits = dict.fromkeys(paths, "train")
    files: dict[str, Any] = {}
    for path, split in splits.items():
        files.setdefault(split, []).append(path)
    for split, split_files in files.items():
        if split != "train":
            logger.info("%s: taken for the %s split, by the name", some(split_files), split)
    return {"languages": {lang: files}} if lang else files


def _splits_within(path: str) -> dict[str, str]:
    """Name the split of a path. A folder or a glob is expanded only if it holds several splits, since the
    reader may need it whole to take its subfolders for labels."""
    files = expand_paths([path])
    splits = {
        str(file): split_of_file(
            str(file),
            one_document=file.suffix in (".txt", ".html", ".htm") and len(files) >= _ONE_DOCUMENT_FILES,
        )
        for file in files
    }
    return splits if len(set(splits.values())) > 1 else {path: split_of_file(path)}


def configure(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    base: TrainedModel | None = None,
) -> Config:
    """Load and check a config. An extension inherits the settings of `base`, and cannot change its layers."""
    if base is None:
        return _normalise_codes(load_config(source, overrides))
    old = base.spec.config.model_dump(mode="json")
    hardware = ("accelerator", "devices", "num_nodes", "precision", "logger")
    inherited = {key: old[key] for key in ("preset", "model", "label_separator")}
    inherited["labels"] = {key: old["labels"][key] for key in ("min_count", "empty")}
    inherited["training"] = {key: value for key, value in old["training"].items() if key not in hardware}
    inherited["split"] = {"by": "date" if was_split_by_date(base.spec) else "random"}
    config = load_config(source, overrides, inherited | _embeddings_from_text(old))
    config = _normalise_codes(config, base.spec.languages)
    # A config that only repeats the transformer's name keeps the base's other choices.
    before, now = base.spec.config.model.transformer, config.model.transformer
    if before and now:
        now = before.model_copy(update=now.model_dump(exclude_unset=True))
        config = config.model_copy(update={"model": config.model.model_copy(update={"transformer": now})})
    layers = config.model.model_dump(mode="json", exclude={"style", "solver"})
    if changed := [key for key, value in layers.items() if old["model"][key] != value]:
        raise MhanError(f"model.{changed[0]}: a trained model's layers cannot change; remove the key")
    return config


def was_split_by_date(spec: ModelSpec) -> bool:
    """Was the model's last run told to split by date in all of its trained languages?"""
    return {spec.config.language(lang).split.by for lang in spec.trained_languages} == {"date"}


def configure_student(
    source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None, teacher: TrainedModel
) -> Config:
    """Load a distilled model's config. It inherits only how its teacher read labels and made embeddings."""
    old = teacher.spec.config.model_dump(mode="json")
    # A concept that the teacher kept out would otherwise come back with the vocabulary.
    excluded = {label for language in teacher.spec.languages.values() for label in language.rules.exclude}
    kept_out = [
        label
        for label in sorted(excluded)
        if not any(label in label_set for label_set in teacher.spec.label_sets.values())
    ]
    labels = {"empty": old["labels"]["empty"], "exclude": kept_out}
    inherited = {"label_separator": old["label_separator"], "labels": labels}
    config = load_config(source, overrides, inherited | _embeddings_from_text(old))
    return _normalise_codes(config, teacher.spec.languages)


def _embeddings_from_text(old: Mapping[str, Any]) -> dict[str, Any]:
    """Inherit the embeddings setting if it learns from text. A vector file is of no use to another
    language."""
    trained_with = old["embeddings"]
    return (
        {"embeddings": trained_with}
        if source_of(trained_with["source"]).needs_text and not trained_with["align"]
        else {}
    )


def _normalise_codes(config: Config, known: Collection[str] = ()) -> Config:
    """Rewrite the config's language codes as documents get them, or as the base model spells them."""
    languages: dict[str, LanguageSettings] = {}
    for written, settings in config.languages.items():
        code = same_language(normalise_language(written) or UNDETERMINED, known)
        if code in languages:
            raise MhanError(f'languages.{written}: "{code}" stands twice; list its files under one key')
        if settings.label_set in config.languages:
            label_set = same_language(normalise_language(settings.label_set) or UNDETERMINED, known)
            settings = settings.model_copy(update={"label_set": label_set})
        languages[code] = settings
    return config.model_copy(update={"languages": languages})
