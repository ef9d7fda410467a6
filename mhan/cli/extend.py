"""Add languages, labels or newer documents to a trained model, without its training data.

The result is a new model; the old one is left as it is.
"""

import argparse

from mhan.cli.options import add_model, open_predictor
from mhan.cli.paths import input_files
from mhan.cli.training import add_training, config_from, train_and_save
from mhan.training.updates import UPDATES, update_named

EXAMPLE = """mhan extend news-model turkish.csv --out news-model-2
mhan extend news-model queue.xlsx --update heads --replay archive.csv --out news-model-3"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_training(parser)
    parser.add_argument(
        "--update",
        choices=[update.name for update in UPDATES],
        default="new",
        help="which weights may move: only new ones, so that old languages keep their predictions (default); "
        "also the classifiers and lexical terms; or all",
    )
    parser.add_argument(
        "--replay",
        metavar="FILE",
        nargs="+",
        action="extend",
        default=[],
        help="old labelled documents: a sample is learnt again, and others are scored before and after",
    )


def run(args: argparse.Namespace) -> None:
    base = open_predictor(args.model).model
    train_and_save(
        config_from(args, base),
        args.out,
        overwrite=args.overwrite,
        resume=args.resume,
        inputs=input_files(args),
        base=base,
        update=update_named(args.update),
        replay=args.replay,
    )
