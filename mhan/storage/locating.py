"""Find the folder that a model's name stands for: on disk, or in a Hugging Face repository."""

import re
from pathlib import Path

from mhan.errors import MhanError
from mhan.files import cache_folder
from mhan.storage.folder import MANIFEST, METRICS, hidden_beside, is_model


def locate(name: str | Path) -> Path:
    """A path that exists wins. `owner/name` or `owner/name@revision` is otherwise a repository."""
    folder = Path(name).expanduser()
    if folder.exists():
        return folder
    if is_model(previous := hidden_beside(folder.resolve(), "previous")):
        return previous
    repository = (
        re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w.-]*))?", name) if isinstance(name, str) else None
    )
    # A mistyped runs/news should not go to the network.
    if repository is None or folder.parent.is_dir():
        raise MhanError(f"{name}: no such model; give the folder that `mhan train` wrote")
    return _download(repository[1], repository[2])


def _download(repository: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    # Real files in a folder of our own, because the hub's cache is made of links.
    folder = cache_folder("models") / repository / (revision or "main")
    try:
        snapshot_download(
            repository,
            revision=revision,
            local_dir=folder,
            allow_patterns=[MANIFEST, METRICS, "*.safetensors"],
        )
    except Exception as error:  # The hub client has many kinds, which change with its version.
        reason = str(error).partition("\n")[0]
        raise MhanError(
            f"{repository} is no folder here, and could not be fetched from Hugging Face "
            f"({reason}); check the name"
        ) from None
    return folder
