"""Show a model's languages, label sets, sharing, size, scores and versions."""

import argparse

from mhan.cli.options import add_json, add_model, open_predictor, print_json

EXAMPLE = "mhan info news-model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.report.description import describe
    from mhan.report.tables import print_description

    (print_json if args.json else print_description)(describe(open_predictor(args.model).model))
