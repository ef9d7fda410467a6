"""Pinned files of a GitHub repository: their download and their checksum."""

import hashlib
import http.client
import logging
import shutil
import tarfile
import urllib.request
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from mhan.errors import MhanError

FILE_URL = "https://raw.githubusercontent.com/{repository}/{commit}/{path}"
ARCHIVE_URL = "https://github.com/{repository}/archive/{commit}.tar.gz"
TIMEOUT_SECONDS = 120

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Upstream:
    """`files` are paths or `*` patterns under the repository's folder `root`."""

    repository: str
    commit: str
    root: str = ""
    files: tuple[str, ...]
    checksum: str

    def download(self, folder: Path) -> None:
        """Put the files under `folder`, and refuse them unless they are the pinned ones."""
        logger.info("Downloading %s at %s", self.repository, self.commit[:12])
        try:
            if any("*" in name for name in self.files):
                self._download_archive(folder)
            else:
                self._download_files(folder)
        except (OSError, EOFError, http.client.HTTPException, tarfile.TarError, zlib.error) as error:
            raise MhanError(
                f"cannot download {self.repository}: {error}. Try again, or clone it at commit "
                f"{self.commit} and pass the folder as --source"
            ) from error
        if self.checksum_of(folder) != self.checksum:
            raise MhanError(
                f"the download of {self.repository} has the wrong checksum. Try again, or clone it at "
                f"commit {self.commit} and pass the folder as --source"
            )

    def locate(self, source: Path) -> Path:
        """Find the corpus's folder. `source` is a user's clone of the repository, or that folder."""
        folder = source / self.root if (source / self.root).is_dir() else source
        if not self._present(folder):
            example = PurePosixPath(self.root, self.files[0])
            raise MhanError(f"{source}: no {example} here; pass a clone of {self.repository} as --source")
        if self.checksum_of(folder) != self.checksum:
            logger.warning(
                "%s differs from %s at %s, so the result may differ too",
                source,
                self.repository,
                self.commit[:12],
            )
        return folder

    def checksum_of(self, folder: Path) -> str:
        """Hash the files' paths and Git object ids, so `git ls-tree` is enough to confirm a pin."""
        listing = hashlib.sha256()
        for name in self._present(folder):
            data = (folder / name).read_bytes()
            blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            listing.update(f"{blob} {name}\n".encode())
        return listing.hexdigest()

    def _present(self, folder: Path) -> list[str]:
        return sorted(
            path.relative_to(folder).as_posix() for name in self.files for path in folder.glob(name)
        )

    def _download_files(self, folder: Path) -> None:
        for name in self.files:
            path = PurePosixPath(self.root, name)
            url = FILE_URL.format(repository=self.repository, commit=self.commit, path=path)
            with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                _save(response, folder / name)

    def _download_archive(self, folder: Path) -> None:
        url = ARCHIVE_URL.format(repository=self.repository, commit=self.commit)
        with (
            urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response,
            tarfile.open(fileobj=response, mode="r|gz") as archive,
        ):
            for member in archive:
                # The archive wraps the tree in one folder.
                path = PurePosixPath("/", *PurePosixPath(member.name).parts[1:])
                root = PurePosixPath("/", self.root)
                wanted = ".." not in path.parts and any(path.match(str(root / name)) for name in self.files)
                if wanted and member.isfile() and (content := archive.extractfile(member)):
                    _save(content, folder / path.relative_to(root))


def _save(content: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
