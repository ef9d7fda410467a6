"""Tell a file's split from its name."""

import re
from pathlib import PurePath

from mhan.system.database_urls import is_database_url

_SPLITS = {
    "train": "train", "training": "train", "dev": "dev", "val": "dev", "valid": "dev", "validation": "dev",
    "test": "test", "testing": "test", "unlabelled": "unlabelled", "unlabeled": "unlabelled",
}  # fmt: skip


def split_of_file(path: str, *, one_document: bool = False) -> str:
    """Find the split in the name of the file or its folder; the default is `train`.

    A file that is one document lies in its label's folder, so the folder above that decides.
    """
    file = PurePath("" if is_database_url(path) else path)
    for depth, name in enumerate(
        [file.parent.parent.name] if one_document else [file.name, file.parent.name]
    ):
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        found = [_SPLITS[word.removesuffix("set")] for word in words if word.removesuffix("set") in _SPLITS]
        if found and (depth == 0 or len(words) == 1):
            return found[-1]
    return "train"
