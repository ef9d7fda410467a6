"""Read and write the model folder."""

import csv
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhan import arrays
from mhan.embeddings.embedding import Embedding
from mhan.errors import MhanError
from mhan.storage.manifest import Manifest, StoredModel
from mhan.storage.migrations import FORMAT, migrate
from mhan.version import __version__

MANIFEST = "mhan.json"
METRICS = "metrics.json"
_GROUPS = ("network", "lexical", "decisions")
_RESTORE = "copy the model again from where it was trained"


def model_files(model: StoredModel) -> dict[str, bytes]:
    """The files that loading needs, by name."""
    groups = {name: getattr(model, name) for name in _GROUPS}
    groups |= {f"embedding-{number}": embedding.arrays() for number, embedding in enumerate(model.embeddings)}
    files = {f"{name}.safetensors": arrays.to_bytes(group) for name, group in groups.items()}
    files[METRICS] = _to_json(model.metrics)
    checksums = {name: arrays.checksum(data) for name, data in files.items()}
    manifest = {"format": FORMAT, **model.manifest.to_json(), "checksums": checksums}
    return files | {MANIFEST: _to_json({**manifest, "checksum": _manifest_checksum(manifest)})}


def write_model(model: StoredModel, folder: Path, card: str) -> None:
    """Fill an empty folder."""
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


def read_model(folder: Path) -> StoredModel:
    """Read and check every file, so that nothing later depends on the folder."""
    if not is_model(folder):
        raise MhanError(
            f"{folder} is not a model: it has no {MANIFEST}. Give the folder that `mhan train` wrote"
        )
    return _parse(lambda name: np.fromfile(_inside(folder, name), np.uint8), folder)


def model_from_files(files: Mapping[str, bytes]) -> StoredModel:
    return _parse(lambda name: np.frombuffer(files[name], np.uint8), Path())


def _parse(read: Callable[[str], NDArray[np.uint8]], folder: Path) -> StoredModel:
    """`folder` is only for messages."""
    data = _parse_manifest(read(MANIFEST).tobytes(), folder / MANIFEST)
    try:
        manifest = Manifest.from_json(migrate(data))
        checksums = data["checksums"]
    except (KeyError, TypeError, AttributeError) as error:
        raise MhanError(f"{folder / MANIFEST} is damaged ({error}); {_RESTORE}") from None

    def group(name: str) -> arrays.Arrays:
        content = read(f"{name}.safetensors")
        _check(folder / f"{name}.safetensors", arrays.checksum(content), checksums)
        return arrays.from_bytes(content)

    embeddings = [
        _embedding_class(entry.kind, folder).from_arrays(group(f"embedding-{number}"))
        for number, entry in enumerate(manifest.embeddings)
    ]
    # Git on Windows may have changed the line ends.
    metrics = read(METRICS).tobytes().replace(b"\r\n", b"\n")
    _check(folder / METRICS, arrays.checksum(metrics), checksums)
    return StoredModel(
        manifest,
        embeddings,
        **{name: group(name) for name in _GROUPS},
        metrics=json.loads(metrics),
        read_format=data["format"],
    )


def is_model(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def hidden_beside(folder: Path, ending: str) -> Path:
    return folder.with_name(f".{folder.name}.{ending}")


def foreign_files(folder: Path) -> list[Path]:
    """What a folder holds besides a model's own files."""
    own = rf"({'|'.join(_GROUPS)}|embedding-\d+)\.safetensors"
    own += rf"|{MANIFEST}|{METRICS}|README\.md|history\.csv|\.DS_Store"
    return sorted(path for path in folder.iterdir() if not re.fullmatch(own, path.name))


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
    if data.pop("checksum", None) != _manifest_checksum(data):
        raise MhanError(f"{path} was altered after it was written; {_RESTORE}")
    return data


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if not path.is_file():
        raise MhanError(f"{path} is missing; {_RESTORE}")
    if path.resolve().parent != folder.resolve():
        raise MhanError(f"{path} is a link out of the model's folder; replace it with a copy of the file")
    return path


def _check(path: Path, checksum: str, checksums: Mapping[str, str]) -> None:
    if checksum != checksums.get(path.name):
        raise MhanError(
            f"{path} is cut short or altered: its checksum is not the one in {MANIFEST}; {_RESTORE}"
        )


def _embedding_class(kind: str, folder: Path) -> type[Embedding]:
    if kind == "subwords":
        from mhan.embeddings.subwords import SubwordEmbedding

        return SubwordEmbedding
    if kind == "words":
        from mhan.embeddings.words import WordEmbedding

        return WordEmbedding
    raise MhanError(f'{folder / MANIFEST} has embeddings of the unknown kind "{kind}"; upgrade mhan')


def _manifest_checksum(manifest: Mapping[str, Any]) -> str:
    return arrays.checksum(json.dumps(manifest, sort_keys=True).encode())


def _to_json(data: Mapping[str, Any]) -> bytes:
    return (
        json.dumps(data, ensure_ascii=False, indent=1, allow_nan=False).encode(errors="backslashreplace")
        + b"\n"
    )
