"""Add languages, labels or newer documents to a trained model, without its training data.

The result is a new model; the old one is left as it is.
"""

import argparse
from functools import partial

from mhan.cli.options import add_model, open_predictor
from mhan.cli.training import add_training, config_from, run_training
from mhan.config.choices import Update

EXAMPLE = """mhan extend news-model turkish.csv --out news-model-2
mhan extend news-model queue.xlsx --update heads --replay archive.csv --out news-model-3"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_training(parser)
    parser.add_argument(
        "--update",
        choices=[update.value for update in Update],
        default="new",
        help="which weights may move: only new ones, so that old languages keep their predictions (default); "
        "also the heads and linear models; or all",
    )
    parser.add_argument(
        "--replay",
        metavar="FILE",
        nargs="+",
        action="extend",
        default=[],
        help="old labelled documents: a sample is learnt again; a file named test is scored before and after",
    )


def run(args: argparse.Namespace) -> None:
    from mhan.operations.extend import extend

    base = open_predictor(args.model).model
    operation = partial(extend, base, update=Update(args.update), replay=tuple(args.replay) or None)
    run_training(operation, config_from(args, base), args)
