"""Train one model over all the languages of a config, or of some files.

Without a config, columns, languages and a dev split are found in the files.
"""

import argparse

from mhan.cli.training import add_training, config_from, run_training

EXAMPLE = """mhan train articles.csv --out news-model
mhan train news.yaml --out news-model --set model.share=attention"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.operations.train import train

    run_training(train, config_from(args), args)
