"""Make a queue of the documents that are most worth a person's time, best first.

Of new documents, those that would teach the model most; of labelled ones, those whose labels are likeliest
to be wrong. Editors answer a store on the page of `mhan serve --store`, and any other queue in its column
mhan_correct. Then give the file to `mhan extend`.
"""

import argparse
import logging
from pathlib import Path

from mhan.cli.options import add_files, add_model, open_predictor, positive, read_documents

EXAMPLE = """mhan review news-model this-week.csv --out desk.db
mhan review news-model this-week.csv --budget 100 --out queue.xlsx
mhan extend news-model queue.xlsx --update heads --replay archive.csv --out news-model-2"""

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_files(parser)
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="QUEUE",
        help="add to a store (.db), or write .xlsx, .csv, .tsv or .jsonl, or .json for Label Studio",
    )
    parser.add_argument("--budget", type=positive, default=100, metavar="N", help="documents (default: 100)")
    parser.add_argument(
        "--random", action="store_true", help="draw a random sample, as `mhan calibrate` needs"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the file in --out")


def run(args: argparse.Namespace) -> None:
    from mhan.io.outputs.queue import check_destination, names_store, write_queue
    from mhan.io.store import Store

    check_destination(args.out, overwrite=args.overwrite, fix="pass --overwrite to replace it")
    from mhan.operations.review import review

    predictor = open_predictor(args.model)
    store = Store(args.out) if names_store(args.out) else None
    queue = review(
        predictor,
        read_documents(args, predictor, need_labels=True, labels_optional=True),
        args.budget,
        args.label_set,
        at_random=args.random,
        store=store,
        with_tasks=not store,
    )
    write_queue(queue, args.out)
    if not store:
        logger.info(
            "Wrote %s to %s; fill in %s", f"{len(queue.tasks):,}", args.out, " and ".join(queue.choices)
        )
