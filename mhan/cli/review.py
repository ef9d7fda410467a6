"""Make a queue of the documents that are most worth a person's time, best first.

Of new documents, those that would teach the model most; of labelled ones, those whose labels are likeliest
to be wrong. Fill in the column mhan_correct, and give the file to `mhan extend`.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

from mhan.cli.options import add_files, add_model, add_reading, open_predictor, positive, read_options

EXAMPLE = """mhan review news-model this-week.csv --budget 100 --out queue.xlsx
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
        help="write .xlsx, .csv, .tsv or .jsonl, or .json for Label Studio",
    )
    parser.add_argument("--budget", type=positive, default=100, metavar="N", help="documents (default: 100)")
    parser.add_argument("--overwrite", action="store_true", help="replace the file in --out")
    add_reading(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.io.outputs.queue import check_destination, write_queue
    from mhan.io.reader import read_files

    check_destination(args.out, overwrite=args.overwrite, fix="pass --overwrite to replace it")
    from mhan.operations.review import review

    predictor = open_predictor(args.model)
    options = replace(read_options(args, predictor, need_labels=True), labels_optional=True)
    queue = review(predictor, read_files(args.files, options), args.budget, args.label_set)
    write_queue(queue, args.out)
    logger.info("Wrote %s to %s; fill in %s", f"{len(queue.tasks):,}", args.out, " and ".join(queue.choices))
