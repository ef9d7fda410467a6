"""Tag an archive: an output for each input file, and on a second run only those that are missing."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from mhan.batch.pools import Pool
from mhan.batch.receipts import Receipt, Receipts, Stamp
from mhan.batch.streaming import Request, Tally, in_one_process, write_answers
from mhan.data.batching import batches
from mhan.data.document import ReadOptions
from mhan.errors import MhanError
from mhan.io.reader import read_source
from mhan.io.sources import Source, find_sources
from mhan.io.writer import open_writer
from mhan.runtime.predictor import Predictor
from mhan.system.files import WriteError, partial_of, writing

logger = logging.getLogger(__name__)

_RECEIPTS, _LOCK = ".mhan-receipts", ".mhan-lock"
_PACKED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".snappy")


class Shard(NamedTuple):
    """`path` and `output` are absolute, since a worker may run in another folder."""

    source: Source
    path: Path
    output: Path


class Outcome(NamedTuple):
    """A shard's stamps before reading and after writing, or the `problem` that left it without an output."""

    stamps: tuple[Stamp, Stamp] | None
    tally: Tally
    problem: str = ""


class Archive:
    """The `shards` of a run, of which `missing` have no output of this `job` yet."""

    def __init__(self, sources: list[Source], folder: Path, job: str) -> None:
        self._folder, self._job = folder, job
        self._receipts = Receipts(folder / _RECEIPTS)
        self.shards = _name_outputs(sources, folder, self._receipts)
        self.missing = [
            shard for shard in self.shards if not self._receipts.is_done(shard.path, shard.output, job)
        ]
        self.tally = Tally()
        self.failed: list[str] = []

    def tag(self, workers: Predictor | Pool, request: Request, options: ReadOptions) -> None:
        for number, (shard, outcome) in enumerate(self._outcomes(workers, request, options), 1):
            if outcome.stamps is None:
                self.failed.append(shard.source.name)
                kept = "; its earlier output is left as it was" * shard.output.exists()
                logger.warning("%s%s", outcome.problem, kept)
                continue
            self._receipts.add(shard.output, Receipt(str(shard.path), self._job, *outcome.stamps))
            self.tally.add(outcome.tally)
            documents = f"{outcome.tally.documents:,}"
            logger.info("[%d/%d] %s: %s documents", number, len(self.missing), shard.source.name, documents)

    def sweep(self) -> None:
        """Remove what killed workers left half written."""
        outputs = {shard.output for shard in self.shards}
        for path in list(self._folder.rglob(".*.partial")):
            if partial_of(path) in outputs:
                path.unlink(missing_ok=True)

    def _outcomes(
        self, workers: Predictor | Pool, request: Request, options: ReadOptions
    ) -> Iterator[tuple[Shard, Outcome]]:
        if not isinstance(workers, Pool):
            yield from ((shard, _tag_shard(workers, shard, request, options)) for shard in self.missing)
            return
        shards = {workers.submit(_tag_shard, shard, request, options): shard for shard in self.missing}
        for future in as_completed(shards):
            shard = shards[future]
            try:
                yield shard, future.result()
            except workers.task_losses:
                problem = f"{shard.source.name}: its workers keep dying, perhaps for lack of memory"
                yield shard, Outcome(None, Tally(), problem)


@contextmanager
def open_archive(names: Sequence[str], folder: Path, job: str) -> Iterator[Archive]:
    """Hold `folder` against other runs. `job` stands for the model and the options."""
    sources = _find_shards(names, folder)
    lock = FileLock(folder / _LOCK, blocking=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise MhanError(
                f"another run is writing {folder}; wait for it, or choose another --out"
            ) from None
    try:
        archive = Archive(sources, folder.resolve(), job)
        archive.sweep()
        try:
            yield archive
        finally:
            archive.sweep()
    finally:
        lock.release()


def _find_shards(names: Sequence[str], folder: Path) -> list[Source]:
    if folder.exists() and not folder.is_dir():
        raise MhanError(f"{folder} is a file; give --out a folder, or leave out the final slash")
    given = [Path(os.path.expanduser(name)) for name in names]  # noqa: PTH111 (Path raises on ~$news.xlsx)
    for path in given:
        if os.path.isdir(path) and folder.resolve().is_relative_to(path.resolve()):  # noqa: PTH112
            raise MhanError(f"the next run would read {folder} as input; choose an --out outside {path}")
    sources = find_sources(names)
    for source in sources:
        if source.live and (source.name == "<stdin>" or Path(source.name).exists()):
            raise MhanError(
                f"{source.name}: a pipe cannot be read again, so it is no shard; give --out a file"
            )
    if not sources:
        raise MhanError(f"{', '.join(names[:5])}: no files of documents to read")
    return list({Path(source.name).resolve(): source for source in sources}.values())


def _name_outputs(sources: list[Source], folder: Path, receipts: Receipts) -> list[Shard]:
    """A shard keeps the output that it had, and a new one gets the shortest name that is its alone."""
    paths = [Path(os.path.abspath(source.name)) for source in sources]  # noqa: PTH100 (links keep their names)
    root = Path(os.path.commonpath([path.parent for path in paths]))
    choices = [list(_names(source, path, root)) for source, path in zip(sources, paths, strict=True)]
    # Some file systems do not tell case apart.
    wanted = Counter(name for names in choices for name in {name.casefold() for name in names})
    inputs = {path.resolve() for path in paths}
    shards = []
    for source, path, names in zip(sources, paths, choices, strict=True):
        own = (folder / name for name in names if wanted[name.casefold()] == 1)
        output = receipts.output_of(path) or next(
            (each for each in own if receipts.is_free(each, path)), None
        )
        if output is None:
            raise MhanError(f"{source.name}: its output would replace another's; choose another --out")
        if output.resolve() in inputs or receipts.has(path.resolve()):
            raise MhanError(f"{folder} holds input files where outputs go; choose another --out")
        shards.append(Shard(source, path, output))
    return shards


def _names(source: Source, path: Path, root: Path) -> Iterator[str]:
    """`part-0.jsonl`, `2024/part-0.jsonl`, `2024/part-0.csv.gz.jsonl`, and then with ever more folders."""
    below_root = path.relative_to(root)
    for name in (Path(source.short_name), below_root):
        yield f"{_without_format(name)}.jsonl"
    yield f"{below_root}.jsonl"
    for above in root.parents:
        yield f"{_without_format(path.relative_to(above))}.jsonl"


def _without_format(name: Path) -> Path:
    """`part.csv.gz` and `part.gz.parquet` both give `part`, and `news.2024` stays."""
    is_format_gone = False
    while suffix := name.suffix.lower():
        if suffix not in _PACKED_SUFFIXES:
            if is_format_gone or suffix[1:].isdecimal():
                break
            is_format_gone = True
        name = name.with_suffix("")
    return name


def _tag_shard(predictor: Predictor, shard: Shard, request: Request, options: ReadOptions) -> Outcome:
    name = shard.source.name
    source = replace(shard.source, open_packed=partial(shard.path.open, "rb"))
    try:
        before = Stamp.of(shard.path)
        with open_writer(shard.output) as writer:
            stream = batches(read_source(source, options, []))
            tally = write_answers(in_one_process(predictor, request, stream), writer)
    except WriteError:  # no fault of this shard, and the next would meet it too
        raise
    except MhanError as error:
        return Outcome(None, Tally(), str(error) if name in str(error) else f"{name}: {error}")
    except OSError as error:
        return Outcome(None, Tally(), f"{name}: cannot be opened ({error.strerror})")
    except MemoryError:
        return Outcome(None, Tally(), f"{name}: there is too little memory to read it")
    return Outcome((before, Stamp.of(shard.output)), tally)
