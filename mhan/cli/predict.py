"""Classify documents: one JSON line for each, in input order."""

import argparse
import logging
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mhan.batch.process import prepare_process
from mhan.cli import options
from mhan.data.findings import some
from mhan.errors import MhanError, import_extra
from mhan.system.database_urls import is_database_url
from mhan.system.files import tidy_on_signals, writing

if TYPE_CHECKING:
    from mhan.batch.pools import Pool
    from mhan.batch.streaming import Answers, Request, Tally
    from mhan.io.writer import Writer
    from mhan.runtime.predictor import Predictor

EXAMPLE = """mhan predict news-model archive.csv --out labelled.xlsx
mhan predict news-model archive/ --out tagged/ --workers 8
echo "Der FC Basel gewinnt das Finale." | mhan predict news-model -"""

logger = logging.getLogger(__name__)

_NAMED_SHARDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_files(parser)
    parser.add_argument(
        "--out",
        metavar="FILE|FOLDER/|URL",
        help="write .jsonl, .csv, .tsv, .xlsx or .parquet; a folder gets a .jsonl for each input file, "
        "and a second run does only what is missing",
    )
    parser.add_argument(
        "--table",
        metavar="NAME",
        help="the table to make in --out, which is a database's URL or a SQLite file",
    )
    parser.add_argument(
        "--prefix", default="mhan_", help="of the columns that a table gains (default: mhan_)"
    )
    options.add_deciding(parser)
    parser.add_argument(
        "--auto",
        action="store_true",
        help="give only the labels that `mhan calibrate` vouches for, and say why the others have none",
    )
    options.add_store(parser, "with --auto, queue spot checks in this store")
    parser.add_argument(
        "--workers",
        type=options.positive,
        default=0,
        metavar="N",
        help="processes to use (default: 1, or one for each core with --scheduler local)",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster; `local` starts one")


def run(args: argparse.Namespace) -> None:
    prepare_process()
    from mhan.batch.streaming import Request
    from mhan.runtime.predictor import Predictor, check_deciding
    from mhan.storage.locating import locate, read_identified

    check_deciding(args.threshold, args.auto)
    to_folder = args.out is not None and (args.out.endswith(("/", os.sep)) or Path(args.out).is_dir())
    if args.table and (to_folder or not args.out):
        raise MhanError("--table needs --out with a database's URL or a SQLite file")
    if not args.table and str(args.out).endswith(".db"):
        raise MhanError(f"{args.out}: a database needs --table NAME")
    if to_folder and (args.query or any(map(is_database_url, args.files))):
        raise MhanError("a query is no shard; give --out a file, or a database with --table")
    if _has_ranks() and (args.workers > 1 or args.scheduler or to_folder):
        raise MhanError("under torchrun each rank is a worker; leave out --workers, --scheduler and FOLDER/")
    if args.store and (to_folder or not args.auto):
        raise MhanError("--store takes spot checks of --auto; pass --auto, and let --out be no folder")
    if args.scheduler:
        import_extra("distributed", "dask")
    if args.scheduler not in (None, "local") and args.workers:
        raise MhanError("a cluster has its own workers; leave --workers out, or pass --scheduler local")
    model, identity = read_identified(locate(args.model))
    predictor = Predictor(model)
    predictor.router.check_label_set(args.label_set)
    request = Request(args.label_set, args.top_k, args.threshold, args.auto)
    with tidy_on_signals():
        if to_folder:
            _to_folder(args, predictor, request, identity)
        else:
            _to_stream(args, predictor, request)


def _to_stream(args: argparse.Namespace, predictor: "Predictor", request: "Request") -> None:
    from mhan.batch import streaming
    from mhan.data.batching import batches

    if _has_ranks() and os.environ["RANK"] != "0":
        list(streaming.in_ranks(predictor, request, None))
        return
    documents = options.read_documents(args, predictor)
    is_live = options.reads_pipe(args)
    request = replace(request, live=is_live)
    stream = streaming.live_batches(documents) if is_live else batches(documents)
    with _pool(args, predictor) as pool, _writer(args) as writer:
        if _has_ranks():
            answers = streaming.in_ranks(predictor, request, stream)
        elif pool:
            answers = streaming.in_pool(pool, request, stream)
        else:
            answers = streaming.in_one_process(predictor, request, stream)
        with nullcontext() if args.table else writing(args.out or "standard output"):
            tally = streaming.write_answers(_spot_checked(answers, args) if args.store else answers, writer)
    _report(tally)


def _spot_checked(answers: "Answers", args: argparse.Namespace) -> "Answers":
    from mhan.io.store import Store
    from mhan.io.store.spot_checks import SpotChecks, enqueue_spot_checks

    store, checks = Store(args.store), SpotChecks(args.spot_checks)
    yield from checks.watch(answers)
    logger.info("Spot checks queued in %s: %d", args.store, enqueue_spot_checks(store, checks.pop_all()))


def _writer(args: argparse.Namespace) -> AbstractContextManager["Writer"]:
    if args.table:
        import_extra("sqlalchemy", "sql")
        from mhan.io.outputs.database import open_table

        return open_table(args.out, args.table, args.prefix)
    from mhan.io.writer import open_writer

    return open_writer(None if args.out is None else Path(args.out), prefix=args.prefix)


def _to_folder(args: argparse.Namespace, predictor: "Predictor", request: "Request", identity: str) -> None:
    from mhan.batch.receipts import job_name
    from mhan.batch.shards import open_archive

    reading = options.read_options(args, predictor)
    with open_archive(args.files, Path(args.out), job_name(identity, request, reading)) as archive:
        total = f"{len(archive.shards):,}"
        if done := len(archive.shards) - len(archive.missing):
            logger.info("%s of %s shards are done already", f"{done:,}", total)
        if archive.missing:
            with _pool(args, predictor, long_tasks=True) as pool:
                archive.tag(pool or predictor, request, reading)
    _report(archive.tally)
    if failed := sorted(archive.failed):
        raise MhanError(
            f"{len(failed):,} of {total} shards failed ({some(failed, _NAMED_SHARDS)}) "
            "and the others are done; mend these, and run the same command again"
        )


def _pool(
    args: argparse.Namespace, predictor: "Predictor", *, long_tasks: bool = False
) -> AbstractContextManager["Pool | None"]:
    """The workers that the flags ask for, or None if this process predicts alone."""
    if not args.scheduler and args.workers <= 1:
        return nullcontext()
    import multiprocessing

    if args.scheduler in (None, "local") and multiprocessing.current_process().daemon:
        logger.warning("a daemonic process, such as a worker of Celery, cannot start workers; it works alone")
        return nullcontext()
    if args.scheduler:
        from mhan.batch.dask_pool import dask_pool

        return dask_pool(predictor, args.scheduler, args.workers)
    from mhan.batch.pools import process_pool

    return process_pool(predictor, args.workers, long_tasks=long_tasks)


def _has_ranks() -> bool:
    """Whether torchrun started this process as one of several."""
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ["WORLD_SIZE"] != "1"


def _report(tally: "Tally") -> None:
    if errors := tally.errors:
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in errors.most_common(3))
        counts = f"{errors.total():,} of {tally.documents:,}"
        logger.warning("%s documents could not be classified (%s)", counts, reasons)
    if abstentions := tally.abstentions:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in abstentions.most_common())
        logger.info(
            "No label for %s of %s documents: %s", f"{abstentions.total():,}", f"{tally.documents:,}", reasons
        )
