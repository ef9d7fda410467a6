"""Train one model over all the languages of a config, or of some files.

Without a config, columns, languages and a dev split are found in the files.
"""

import argparse

from mhan.cli.paths import input_files
from mhan.cli.training import add_training, config_from, train_and_save

EXAMPLE = """mhan train articles.csv --out news-model
mhan train news.yaml --out news-model --set model.share=attention"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.operations.train import train

    train_and_save(
        train,
        config_from(args),
        args.out,
        overwrite=args.overwrite,
        resume=args.resume,
        inputs=input_files(args),
    )
