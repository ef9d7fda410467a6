"""The place where a model will be saved: claimed by one run, and replaced whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mhan.errors import MhanError
from mhan.model import TrainedModel
from mhan.storage.folder import foreign_files, hidden_beside, is_model, write_model
from mhan.system.files import scratch_folder, sole_writer, tidy_on_signals, writing


@dataclass(frozen=True)
class Destination:
    """The folder that a model will be saved in. The new model takes the old one's place only once whole."""

    folder: Path
    overwrite: bool

    def check(self) -> None:
        if not self.folder.exists() or (self.folder.is_dir() and not any(self.folder.iterdir())):
            return
        if not is_model(self.folder):
            raise MhanError(f"{self.folder} exists and is not a model; choose another place")
        if not self.overwrite:
            raise MhanError(f"{self.folder} already holds a model; pass --overwrite to replace it")
        if foreign := foreign_files(self.folder):
            raise MhanError(f"{foreign[0]} is no part of the model and would be lost with it; move it away")

    def save(self, model: TrainedModel, card: str) -> None:
        self.check()
        with tidy_on_signals(), writing(self.folder), scratch_folder(self.folder.parent) as partial:
            write_model(model, partial, card)
            for path in partial.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            _move_into_place(partial, self.folder)


@contextmanager
def claim(path: str | Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Destination]:
    """Check that a model may be saved at `path`, and lock that place against other runs."""
    folder = model_folder(path)
    for given in inputs if folder.exists() else ():
        place = given.resolve()
        if any(above.exists() and above.samefile(folder) for above in (place, *place.parents)):
            raise MhanError(f"{given} is an input, and {path} would replace it; choose another --out")
    if folder == Path.cwd():
        raise MhanError(f"{path} is the working folder; name a new folder for the model")
    with sole_writer(path, hidden_beside(folder, "mhan-lock")):
        destination = Destination(folder, overwrite)
        destination.check()
        yield destination


def model_folder(path: str | Path) -> Path:
    """Resolve the real folder that a model saved under `path` goes into."""
    return Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 (Path raises on a name such as ~model)


def previous_of(folder: Path) -> Path:
    """Give the place where the old model is kept for the moment in which `folder` is being replaced."""
    return hidden_beside(folder, "mhan-previous")


def _move_into_place(new: Path, folder: Path) -> None:
    previous = previous_of(folder)
    if folder.exists():
        shutil.rmtree(previous, ignore_errors=True)
        folder.rename(previous)
    new.rename(folder)
    shutil.rmtree(previous, ignore_errors=True)
