"""Tag an archive: an output for each input file, and on a second run only those that are missing."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mhan.batch.pools import Pool
from mhan.batch.receipts import Receipt, Receipts, Stamp, is_cut_from
from mhan.batch.streaming import Request, Tally, in_one_process, write_answers
from mhan.data.batching import batches
from mhan.data.document import ReadOptions
from mhan.errors import MhanError
from mhan.io.reader import read_source
from mhan.io.sources import PACKED_SUFFIXES, Source, find_sources
from mhan.io.writer import json_lines
from mhan.runtime.predictor import Predictor
from mhan.system.files import WriteError, scratch_folder, sole_writer, writing
from mhan.system.outputs import check_output

logger = logging.getLogger(__name__)

_PACKED_SUFFIXES = (*PACKED_SUFFIXES, ".snappy")


class Shard(NamedTuple):
    """`path` and `output` are absolute, since a worker may run in another folder."""

    source: Source
    path: Path
    output: Path


class Tagged(NamedTuple):
    """A worker's predictions for a shard. They wait in the hidden file `partial` until they are recorded."""

    partial: Path
    read: Stamp
    written: Stamp
    tally: Tally


class Archive:
    """The `shards` of a run, of which `missing` have no output of this `job` yet."""

    def __init__(self, sources: list[Source], folder: Path, scratch: Path, job: str) -> None:
        self._scratch, self._job = scratch, job
        self._receipts = Receipts(folder)
        self.shards = _name_outputs(sources, folder, self._receipts)
        self.missing = [
            shard for shard in self.shards if not self._receipts.is_done(shard.path, shard.output, job)
        ]
        self.tally = Tally()
        self.failed: list[str] = []

    def tag(self, workers: Predictor | Pool, request: Request, options: ReadOptions) -> None:
        for number, (shard, result) in enumerate(self._results(workers, request, options), 1):
            try:
                tagged = result()
                self._put_in_place(shard, tagged)
            except WriteError:  # It is no fault of this shard, and the next would meet it too.
                raise
            except MhanError as error:
                self.failed.append(shard.source.name)
                logger.warning("%s%s", error, "; its output is left as it was" * shard.output.exists())
                continue
            self.tally.add(tagged.tally)
            documents = f"{tagged.tally.documents:,}"
            logger.info("[%d/%d] %s: %s documents", number, len(self.missing), shard.source.name, documents)

    def _results(
        self, workers: Predictor | Pool, request: Request, options: ReadOptions
    ) -> Iterator[tuple[Shard, Callable[[], Tagged]]]:
        """Each missing shard, with a function that gives its predictions or raises its problem."""
        task = partial(_tag_shard, scratch=self._scratch, request=request, options=options)
        if not isinstance(workers, Pool):
            yield from ((shard, partial(task, workers, shard)) for shard in self.missing)
            return
        shards = {workers.submit(task, shard): shard for shard in self.missing}

        def result_of(future: Future[Tagged]) -> Tagged:
            try:
                return future.result()
            except workers.task_losses:
                name = shards[future].source.name
                raise MhanError(f"{name}: its workers keep dying, perhaps for lack of memory") from None

        yield from ((shards[future], partial(result_of, future)) for future in as_completed(shards))

    def _put_in_place(self, shard: Shard, tagged: Tagged) -> None:
        def is_ours(old: Path) -> bool:
            if not (self._receipts.has(shard.output) and old.is_file()):
                return False
            return self._receipts.vouches_for(shard.output) or is_cut_from(old, tagged.partial)

        check_output(shard.output, is_ours=is_ours)
        # The receipt comes first, so that a kill leaves no output without one.
        receipt = Receipt(str(shard.path), self._job, tagged.read, tagged.written)
        self._receipts.add(shard.output, receipt)
        with writing(shard.output):
            shard.output.parent.mkdir(parents=True, exist_ok=True)
            tagged.partial.replace(shard.output)
        # With the new time on record, the next run need not read the output.
        self._receipts.add(shard.output, receipt._replace(written=tagged.written.renamed_to(shard.output)))


@contextmanager
def open_archive(names: Sequence[str], folder: Path, job: str) -> Iterator[Archive]:
    """Hold `folder` against other runs. `job` stands for the model and the options."""
    sources, place = _find_shards(names, folder), folder.resolve()
    with sole_writer(folder, place / ".mhan-lock"), ExitStack() as stack:
        with writing(folder):
            scratch = stack.enter_context(scratch_folder(place))
        yield Archive(sources, place, scratch, job)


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
        unshared = (folder / name for name in names if wanted[name.casefold()] == 1)
        free = (output for output in unshared if receipts.is_free(output, path))
        output = receipts.output_of(path) or next(free, None)
        if output is None:
            raise MhanError(f"{source.name}: its output would replace another's; choose another --out")
        if output.resolve() in inputs or receipts.has(path.resolve()):
            raise MhanError(f"{folder} holds input files where outputs go; choose another --out")
        if not receipts.has(output):
            check_output(output, is_ours=receipts.has)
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


def _tag_shard(
    predictor: Predictor, shard: Shard, *, scratch: Path, request: Request, options: ReadOptions
) -> Tagged:
    if not scratch.is_dir():
        raise WriteError(f"a worker cannot find {shard.output.parent}; put --out where all machines see it")
    name, predictions = shard.source.name, scratch / os.urandom(8).hex()
    source = replace(shard.source, open_packed=partial(shard.path.open, "rb"))
    try:
        read = Stamp.of(shard.path)
        with writing(shard.output), json_lines(predictions) as writer:
            stream = batches(read_source(source, options, []))
            tally = write_answers(in_one_process(predictor, request, stream), writer)
        return Tagged(predictions, read, Stamp.of(predictions), tally)
    except WriteError:
        raise
    except MhanError as error:
        problem = str(error) if name in str(error) else f"{name}: {error}"
    except OSError as error:
        problem = f"{name}: cannot be opened ({error.strerror})"
    except MemoryError:
        problem = f"{name}: there is too little memory to read it"
    predictions.unlink(missing_ok=True)
    raise MhanError(problem)
