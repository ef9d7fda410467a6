"""The one rule for what an output may replace."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from mhan.errors import MhanError

_MANIFEST = "mhan.json"
_MODEL_FILE = re.compile(r"mhan\.json|metrics\.json|README\.md|history\.csv|.*\.safetensors", re.IGNORECASE)


def check_output(
    path: Path, inputs: Iterable[Path] = (), *, is_ours: Callable[[Path], bool] | None = None
) -> None:
    """Refuse an output that would replace an input, a file of any model, or a stranger's file.

    A file that the user named may be written again. Where mhan chose the name, pass `is_ours`, which
    tells whether mhan wrote what is there. Among the `inputs`, `-` is standard input.
    """
    place = destination_of(path)
    if is_ours and os.path.lexists(place) and not is_ours(place):
        raise MhanError(
            f"{path}: is in the way, and mhan did not write it, or it was changed or damaged since; "
            "move it or delete it, or choose another --out"
        )
    if not place.exists() or place.is_dir():
        return
    if any(_is_same_file(place, file) for file in inputs):
        raise MhanError(
            f"{path}: is one of the input files, which are never overwritten; choose another name"
        )
    if is_ours:
        return
    for name in (place, place.resolve()):
        if _MODEL_FILE.fullmatch(name.name) and name.with_name(_MANIFEST).is_file():
            raise MhanError(f"{path}: is a file of the model in {name.parent}; choose another name")
    if not place.is_file() or place.parent == Path("/dev"):
        raise MhanError(f"{path}: is a device or a pipe, which a file would replace; give the name of a file")


def destination_of(path: Path) -> Path:
    """Where a file written to `path` ends up. Missing folders get made, so `new/../a.csv` is `a.csv`."""
    return Path(os.path.realpath(path.parent), path.name)


def log_of(labels: Path) -> Path:
    """Where `mhan annotate` logs the requests for its output."""
    return labels.with_name(f".{labels.name}.asked")


def _is_same_file(place: Path, file: Path) -> bool:
    with suppress(OSError, ValueError, AttributeError):  # Standard input may be no file.
        return os.path.samestat(place.stat(), os.stat(sys.stdin.fileno() if str(file) == "-" else file))  # noqa: PTH116
    return False
