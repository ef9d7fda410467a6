"""Train a fast model on what another model says of some files.

The teacher labels the documents that have no labels, in languages that it was never trained on too.
The new model has its labels, and needs no transformer.
"""

import argparse
from functools import partial

from mhan.cli.options import open_predictor
from mhan.cli.training import add_training, config_from, run_training

EXAMPLE = "mhan distil accurate-model archive/ labelled.csv --out fast-model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("teacher", metavar="TEACHER", help="a model folder, or a Hugging Face repository")
    add_training(parser, "a CONFIG.yaml, or files of documents, with or without labels")


def run(args: argparse.Namespace) -> None:
    from mhan.operations.distil import distil

    teacher = open_predictor(args.teacher).model
    run_training(partial(distil, teacher), config_from(args, teacher=teacher), args)
