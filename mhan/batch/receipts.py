"""Record what mhan wrote in a folder, so that a second run knows what is done and what it may replace."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple, Self

import xxhash

from mhan.system.arrays import file_checksum
from mhan.system.files import writing

_SCORES = re.compile(rb'(?<="scores": \{)[^}]*')


def job_name(model: str, *options: Any) -> str:
    """A hash of a model's identity and of some dataclasses of options.

    Options that are not set are left out, so that a release with a new option redoes no archive.
    """

    def given(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in fields if value is not False and value not in (None, ())}

    described = [model, *(asdict(each, dict_factory=given) for each in options)]
    return xxhash.xxh3_128_hexdigest(json.dumps(described, sort_keys=True).encode())


class Stamp(NamedTuple):
    """Tells whether a file still has the content that it had."""

    size: int
    changed_ns: int
    checksum: str

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(*_size_and_time(path), file_checksum(path))

    def renamed_to(self, path: Path) -> Self:
        """Renaming a file gives it a new time of change."""
        return self._replace(changed_ns=_size_and_time(path)[1])

    def fits(self, path: Path) -> bool:
        """Whether the file has this content. It is read only if it was touched or copied."""
        try:
            size, changed_ns = _size_and_time(path)
            return size == self.size and (
                changed_ns == self.changed_ns or file_checksum(path) == self.checksum
            )
        except OSError:
            return False


class Receipt(NamedTuple):
    """A `job` (a model and options) made an output from a `shard`. `read` and `written` stamp the two."""

    shard: str
    job: str
    read: Stamp
    written: Stamp


class Receipts:
    """A hidden file in a folder, with a line for each output that was written there. Later lines win."""

    def __init__(self, folder: Path) -> None:
        self._path = path = folder.resolve() / ".mhan-receipts"
        self._by_output: dict[Path, Receipt] = {}
        self._versions: defaultdict[Path, list[Stamp]] = defaultdict(list)
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, TypeError):  # A killed run may have left half a line.
                name, shard, job, read, written = json.loads(line)
                if not Path(name).is_absolute() and ".." not in Path(name).parts:
                    self._by_output[path.parent / name] = Receipt(shard, job, Stamp(*read), Stamp(*written))
                    self._versions[path.parent / name].append(Stamp(*written))
        self._outputs = {receipt.shard: output for output, receipt in self._by_output.items()}

    def has(self, output: Path) -> bool:
        return output in self._by_output

    def vouches_for(self, output: Path) -> bool:
        """Whether the file is still as some run wrote it."""
        return any(stamp.fits(output) for stamp in reversed(self._versions[output]))

    def output_of(self, shard: Path) -> Path | None:
        return self._outputs.get(str(shard))

    def is_free(self, output: Path, shard: Path) -> bool:
        """Whether no other shard's results are there. An archive that was moved keeps its outputs."""
        receipt = self._by_output.get(output)
        return receipt is None or (not Path(receipt.shard).exists() and receipt.read.fits(shard))

    def is_done(self, shard: Path, output: Path, job: str) -> bool:
        receipt = self._by_output.get(output)
        return bool(
            receipt and receipt.job == job and receipt.written.fits(output) and receipt.read.fits(shard)
        )

    def add(self, output: Path, receipt: Receipt) -> None:
        with writing(self._path), self._path.open("a", encoding="ascii") as file:
            # The line feed comes first, so that it ends any half line.
            file.write("\n" + json.dumps([output.relative_to(self._path.parent).as_posix(), *receipt]))

    def add_files(self, pattern: str) -> None:
        """Record the folder's files that match a glob. They were made from no shard."""
        for output in self._path.parent.glob(pattern):
            self.add(output, Receipt("", "", stamp := Stamp.of(output), stamp))


def is_cut_from(old: Path, new: Path) -> bool:
    """Whether `old` is only the start of the predictions in `new`, so that replacing it loses nothing.

    Scores are left out, since their last digits may differ between runs.
    """
    with old.open("rb") as old_lines, new.open("rb") as new_lines:
        return all(
            _SCORES.sub(b"", new_line).startswith(_SCORES.sub(b"", old_line))
            for old_line, new_line in zip_longest(old_lines, new_lines, fillvalue=b"")
        )


def _size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat()
    # Copying may keep the time of modification, but never that of the last change.
    return status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)
