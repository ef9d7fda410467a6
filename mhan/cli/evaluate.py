"""Score a model on labelled documents, language by language."""

import argparse
import logging
from pathlib import Path

from mhan.cli import options

EXAMPLE = """mhan evaluate news-model test.csv --html report.html
mhan evaluate news-model-2 test.csv --against news-model"""

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_files(parser)
    options.add_json(parser)
    parser.add_argument("--html", type=Path, metavar="PAGE", help="also write a report")
    parser.add_argument(
        "--against", metavar="OLD", help="say whether the model is really better than this one"
    )
    parser.add_argument(
        "--precision",
        type=options.probability,
        default=0.95,
        metavar="P",
        help="count the surest documents that had this precision, in hindsight (default: 0.95)",
    )
    options.add_threshold(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.evaluation.comparison import compare
    from mhan.evaluation.learnt import warning_of_learnt
    from mhan.evaluation.metrics import summarise
    from mhan.evaluation.outcomes import collect, warn_of_unseen
    from mhan.report.tables import print_evaluation

    predictor = options.open_predictor(args.model)
    old = options.open_predictor(args.against) if args.against else None
    stream = options.read_documents(args, predictor, need_labels=True)
    stream = warning_of_learnt(predictor.model, stream)
    # Only a comparison or a report reads the documents twice.
    documents = list(stream) if old or args.html else []
    outcomes = collect(predictor, documents or stream, args.label_set, args.threshold)
    for outcome in outcomes:
        warn_of_unseen(outcome)
    results = [summarise(outcome, args.model, args.precision) for outcome in outcomes]
    if old:
        old_outcomes = collect(old, documents, args.label_set, args.threshold)
        for result, outcome in zip(results, outcomes, strict=True):
            result["against"] = compare(outcome, old_outcomes, args.against)
    if args.json:
        options.print_json({"results": results})
    else:
        print_evaluation(results)
    if args.html:
        from mhan.report.evaluation_page import write_evaluation

        write_evaluation(args.html, predictor, documents, outcomes, results, args.label_set, args.threshold)
        logger.info("Wrote %s", args.html)
