"""Find the folder that a model's name stands for: on disk, or in a Hugging Face repository."""

import os
import re
import shutil
from pathlib import Path

from mhan.errors import MhanError
from mhan.model import TrainedModel
from mhan.storage.destination import previous_of
from mhan.storage.folder import MANIFEST, METRICS, is_model, read_model
from mhan.system import arrays
from mhan.system.cache import adding_to_cache, mark_used
from mhan.system.files import OWNER_ONLY, cache_folder, replacing, writing

_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?")
_MODEL_FILES = [MANIFEST, METRICS, "*.safetensors"]


def locate(name: str | Path) -> Path:
    """Find a model's folder. If no such path exists, `owner/name[@revision]` is fetched from Hugging Face."""
    folder = Path(name).expanduser()
    if folder.exists():
        return _without_links(folder)
    if is_model(previous := previous_of(folder.resolve())):
        return previous
    repository = _REPOSITORY.fullmatch(name) if isinstance(name, str) else None
    # A mistyped runs/news should not go to the network.
    if repository is None or Path(repository[1]).parent.is_dir():
        raise MhanError(f"{name}: no such model; give the folder that `mhan train` wrote")
    return _download(repository[1], repository[2])


def read_identified(folder: Path) -> tuple[TrainedModel, str]:
    """Read a model, with a checksum that identifies it. If it is replaced meanwhile, it is read again."""
    while True:
        before = _identity(folder)
        model = read_model(folder)
        if _identity(folder) == before:
            return model, before


def _identity(folder: Path) -> str:
    # The manifest holds the checksums of the other files.
    return arrays.checksum((folder / MANIFEST).read_bytes()) if is_model(folder) else ""


def _download(repository: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download, snapshot_download

    try:
        # The manifest comes first, so that some other model's weights are never fetched.
        snapshot = Path(hf_hub_download(repository, MANIFEST, revision=revision)).parent
        try:
            snapshot_download(repository, revision=snapshot.name, allow_patterns=_MODEL_FILES)
        except errors.LocalEntryNotFoundError:
            raise MhanError(f"{repository} is only partly downloaded; run this again online") from None
        return _without_links(snapshot)
    except MhanError:
        raise
    except errors.RepositoryNotFoundError:
        reason = (
            "Hugging Face has no such repository that you may read; check the name, "
            "and if it is private or gated, run `hf auth login` or set HF_TOKEN"
        )
    except errors.RevisionNotFoundError:
        reason = f'the repository has no revision "{revision}"; give a branch, a tag or a commit'
    except errors.LocalEntryNotFoundError:
        reason = "Hugging Face cannot be reached and its cache lacks it; check the name and the network"
    except errors.EntryNotFoundError:
        reason = f"the repository of that name has no {MANIFEST}, so it holds no model of mhan's"
    except Exception as error:  # The hub client has many kinds, which change with its version.
        reason = "it could not be fetched from Hugging Face: " + str(error).partition("\n")[0]
    raise MhanError(f"{repository} is no folder here, and {reason}")


def _without_links(folder: Path) -> Path:
    """Turn a snapshot in the Hub's cache into a plain folder, since a model may not hold symbolic links.

    Its files get hard links, or copies, in our cache. Only links within the Hub's cache are followed.
    """
    snapshot = folder.resolve()
    repository = snapshot.parent.parent
    is_snapshot = snapshot.parent.name == "snapshots" and repository.name.startswith("models--")
    if not (is_snapshot and (snapshot / MANIFEST).is_symlink()):
        return folder
    plain = cache_folder("models") / arrays.checksum(os.fsencode(snapshot))
    for link in (path for pattern in _MODEL_FILES for path in snapshot.rglob(pattern)):
        blob, copy = link.resolve(), plain / link.relative_to(snapshot)
        if not blob.is_relative_to(repository.parent):
            raise MhanError(f"{link} is a link out of the Hugging Face cache; download the model again")
        if not copy.exists() or copy.stat().st_mtime_ns != blob.stat().st_mtime_ns:
            with writing(f"{plain} (in MHAN_CACHE)"), adding_to_cache("models", keep=plain.name):
                plain.mkdir(OWNER_ONLY, exist_ok=True)
                _link_or_copy(blob, copy)
    mark_used(plain)
    return plain


def _link_or_copy(file: Path, copy: Path) -> None:
    with replacing(copy) as partial:
        try:
            os.link(file, partial)
        except OSError:  # They are on different file systems.
            shutil.copy2(file, partial)
