"""Find subjects that no label covers, the largest first.

The documents need no labels. In the queue, one answer names the new tag for all of a subject's documents.
"""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from mhan.cli import options

if TYPE_CHECKING:
    from mhan.operations.discover import Discovery

EXAMPLE = """mhan discover news-model this-month.csv --html subjects.html --out subjects.xlsx
mhan extend news-model subjects.xlsx --update heads --replay archive.csv --out news-model-2"""
_EXAMPLES, _EXAMPLE_CHARACTERS = 3, 100

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_files(parser)
    parser.add_argument("--html", type=Path, metavar="PAGE", help="write a page of the subjects")
    parser.add_argument(
        "--out", type=Path, metavar="QUEUE", help="add to a store (.db), or write .xlsx, .csv, .tsv or .jsonl"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the file in --out")
    parser.add_argument(
        "--min-documents",
        type=options.positive,
        metavar="N",
        help="the size of the smallest subject (default: 8 of 100 documents, 36 of 2,000)",
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.io.outputs.queue import check_destination, names_store, write_queue

    if args.out:
        check_destination(args.out, overwrite=args.overwrite, fix="pass --overwrite to replace it")
    from mhan.operations.discover import discover
    from mhan.operations.discover.queue import subject_queue
    from mhan.report.templates import write_page

    predictor = options.open_predictor(args.model)
    documents = options.read_documents(args, predictor)
    discovery = discover(predictor, documents, args.label_set, args.min_documents)
    if args.html:
        write_page(args.html, "subjects.html", **discovery._asdict())
        logger.info("Wrote %s", args.html)
    if args.out and discovery.subjects:
        write_queue(queue := subject_queue(discovery, predictor.model.spec), args.out)
        if not names_store(args.out):
            logger.info("Wrote %s; fill in %s once for each subject", args.out, " and ".join(queue.choices))
    elif args.out:
        logger.warning("there is no subject to name, so %s was not written", args.out)
    if args.json:
        options.print_json(discovery.to_dict())
    else:
        _print(discovery)


def _print(discovery: "Discovery") -> None:
    from mhan.data.findings import counted
    from mhan.text.printable import printable

    print(f"{counted(len(discovery.subjects), 'new subject')} in {counted(discovery.documents, 'document')}")
    for number, subject in enumerate(discovery.subjects, 1):
        size = counted(len(subject.documents), "document")
        lines = [
            f"{number}. {subject.name}: {size} in {subject.route.lang}",
            f"   words: {', '.join(subject.words)}",
            f"   nearest labels: {', '.join(subject.nearest_labels) or 'none'}",
        ]
        for document in subject.documents[:_EXAMPLES]:
            lines.append("   - " + " ".join((document.title or document.text).split())[:_EXAMPLE_CHARACTERS])
        print("", *map(printable, lines), sep="\n")
