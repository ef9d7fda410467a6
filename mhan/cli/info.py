"""Show a model's id, languages, label sets, size, scores and line of descent."""

import argparse

from mhan.cli.options import add_json, add_model, open_predictor, print_json

EXAMPLE = "mhan info news-model"
_SHOWN_LABELS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.report.description import describe, label_examples
    from mhan.report.tables import print_description

    model = open_predictor(args.model).model
    if args.json:
        print_json(describe(model))
    else:
        examples = {
            name: label_examples(labels, _SHOWN_LABELS) for name, labels in model.spec.label_sets.items()
        }
        print_description(describe(model), examples)
