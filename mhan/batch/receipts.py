"""What made each output in a folder, so that a second run can tell which are still right."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import xxhash

from mhan.errors import MhanError
from mhan.system.files import writing

_CHUNK_BYTES = 1 << 20


def job_name(model: str, *options: Any) -> str:
    """Stands for a model's identity and for dataclasses of options.

    Those that are not set are left out, so that a release with a new option redoes no archive.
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
        return cls(*_size_and_time(path), _checksum(path))

    def fits(self, path: Path) -> bool:
        """Reads the file only if it was touched or copied."""
        try:
            size, changed_ns = _size_and_time(path)
            return size == self.size and (changed_ns == self.changed_ns or _checksum(path) == self.checksum)
        except OSError:
            return False


class Receipt(NamedTuple):
    """`shard` is the input's path, and `job` stands for the model and the options."""

    shard: str
    job: str
    read: Stamp
    written: Stamp


class Receipts:
    """A file beside the outputs, with a line for each that was finished. Later lines win."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_output: dict[Path, Receipt] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, TypeError):  # a killed run may have left half a line
                name, shard, job, read, written = json.loads(line)
                if not Path(name).is_absolute() and ".." not in Path(name).parts:
                    self._by_output[path.parent / name] = Receipt(shard, job, Stamp(*read), Stamp(*written))
        self._outputs = {receipt.shard: output for output, receipt in self._by_output.items()}

    def has(self, output: Path) -> bool:
        return output in self._by_output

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
        if not receipt.written.fits(output):
            raise MhanError(
                f"{output} was written by a worker, but is not here; "
                "put --out on a file system that all machines share"
            )
        with writing(self._path), self._path.open("a", encoding="ascii") as file:
            # The line feed comes first, so that it ends any half line.
            file.write("\n" + json.dumps([output.relative_to(self._path.parent).as_posix(), *receipt]))


def _size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat()
    # Copying may keep the time of modification, but never that of the last change.
    return status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)


def _checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()
