"""Read and write the model folder."""

import csv
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mhan.errors import MhanError
from mhan.model import TrainedModel
from mhan.model.lineage import Generation
from mhan.storage.identity import identified, model_id
from mhan.storage.layout import FORMAT, GROUPS, TRANSFORMER, Stored, assemble, take_apart
from mhan.storage.migrations import OLD_GROUP, migrate
from mhan.system import arrays
from mhan.version import __version__

MANIFEST = "mhan.json"
METRICS = "metrics.json"
_ARRAY_FILE = re.compile(rf"({'|'.join(GROUPS)}|{OLD_GROUP}|{TRANSFORMER}|embedding-\d+)\.safetensors")
_RESTORE = "copy the model again from where it was trained"


def model_files(model: TrainedModel) -> dict[str, bytes]:
    """Serialise a model into the files that loading needs, by their names."""
    manifest, groups = take_apart(model)
    files = {f"{name}.safetensors": arrays.to_bytes(group) for name, group in groups.items()}
    files[METRICS] = _to_json(model.metrics)
    checksums = {name: arrays.checksum(data) for name, data in files.items()}
    manifest["generations"] = [generation._asdict() for generation in model.generations]
    manifest = {"format": FORMAT, "id": model_id(model), **manifest, "checksums": checksums}
    return files | {MANIFEST: _to_json({**manifest, "checksum": _manifest_checksum(manifest)})}


def write_model(model: TrainedModel, folder: Path, card: str) -> None:
    """Write a model, its `card` and its training history into an empty folder."""
    for name, data in model_files(model).items():
        (folder / name).write_bytes(data)
    (folder / "README.md").write_text(card, encoding="utf-8")
    with (folder / "history.csv").open("w", encoding="utf-8", newline="") as file:
        history = model.metrics["history"]
        languages = list(history[0]["dev"]) if history else []
        csv.writer(file).writerows(
            [["epoch", "loss", *(f"dev_{lang}" for lang in languages)]]
            + [[epoch["epoch"], epoch["loss"], *epoch["dev"].values()] for epoch in history]
        )


def read_model(folder: Path) -> TrainedModel:
    """Read and check every file, so that nothing later depends on the folder."""
    if not is_model(folder):
        raise MhanError(
            f"{folder} is not a model: it has no {MANIFEST}. Give the folder that `mhan train` wrote"
        )
    return _parse(lambda name: _inside(folder, name).read_bytes(), folder)


def model_from_files(files: Mapping[str, bytes]) -> TrainedModel:
    return _parse(files.__getitem__, Path())


def _parse(read: Callable[[str], bytes], folder: Path) -> TrainedModel:
    """Build a model from the files that `read` gives by name. `folder` is only for error messages."""
    manifest = _parse_manifest(read(MANIFEST), folder / MANIFEST)

    def check(name: str, content: bytes) -> None:
        if arrays.checksum(content) != manifest["checksums"].get(name):
            raise MhanError(
                f"{folder / name} is cut short or altered: {MANIFEST} has another checksum; {_RESTORE}"
            )

    def group(name: str) -> arrays.Arrays:
        check(name, content := read(name))
        try:
            return arrays.from_bytes(content)
        except (ValueError, RecursionError) as error:
            raise MhanError(f"{folder / name} is damaged ({error}); {_RESTORE}") from None

    try:
        files = filter(None, map(_ARRAY_FILE.fullmatch, manifest["checksums"]))
        model = assemble(migrate(Stored(manifest, {file[1]: group(file[0]) for file in files})))
        generations = tuple(Generation(**entry) for entry in manifest.get("generations", ()))
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise MhanError(f"the model in {folder} is damaged ({error}); {_RESTORE}") from None
    # Git on Windows may have changed the line ends.
    check(METRICS, metrics := read(METRICS).replace(b"\r\n", b"\n"))
    model = replace(
        model, metrics=json.loads(metrics), stored_format=manifest["format"], generations=generations
    )
    return identified(model, str(manifest["id"]))


def is_model(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def hidden_beside(folder: Path, ending: str) -> Path:
    return folder.with_name(f".{folder.name}.{ending}")


def foreign_files(folder: Path) -> list[Path]:
    """List what a folder holds besides a model's own files."""
    named = (MANIFEST, METRICS, "README.md", "history.csv", ".DS_Store")
    return sorted(
        path for path in folder.iterdir() if not (path.name in named or _ARRAY_FILE.fullmatch(path.name))
    )


def _parse_manifest(content: bytes, path: Path) -> dict[str, Any]:
    try:
        data = json.loads(content)
        newer = data["format"] > FORMAT
    except (ValueError, KeyError, TypeError, RecursionError):
        raise MhanError(f"{path} is damaged; {_RESTORE}") from None
    if newer:
        raise MhanError(
            f"{path} has format version {data['format']}, "
            f"and mhan {__version__} reads up to {FORMAT}; upgrade mhan"
        )
    if data.pop("checksum", None) != (checksum := _manifest_checksum(data)):
        raise MhanError(f"{path} was altered after it was written; {_RESTORE}")
    return {"id": checksum} | data


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if not path.is_file():
        raise MhanError(f"{path} is missing; {_RESTORE}")
    if path.resolve().parent != folder.resolve():
        raise MhanError(f"{path} is a link out of the model's folder; replace it with a copy of the file")
    return path


def _manifest_checksum(manifest: Mapping[str, Any]) -> str:
    return arrays.checksum(json.dumps(manifest, sort_keys=True).encode())


def _to_json(data: Mapping[str, Any]) -> bytes:
    return (
        json.dumps(data, ensure_ascii=False, indent=1, allow_nan=False).encode(errors="backslashreplace")
        + b"\n"
    )
