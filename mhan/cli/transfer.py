"""Zero-shot evaluation: every label set of every model against the files' languages.

Given one model per source language, the result is an MLDoc table.
"""

import argparse
from pathlib import Path

from mhan.cli.options import add_files, add_json, open_predictor, print_json, read_documents
from mhan.errors import MhanError

EXAMPLE = (
    "mhan transfer de-test.csv fr-test.csv --model english-model --label-map sections.yaml --plot matrix.png"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--model", required=True, nargs="+", action="extend", help="one model or several")
    parser.add_argument(
        "--label-map",
        type=Path,
        metavar="FILE",
        help="the files' labels to the models', as YAML, JSON or two columns",
    )
    add_json(parser)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw a heat map: .png, .svg or .pdf")


def run(args: argparse.Namespace) -> None:
    from mhan.evaluation.transfer import read_label_map, transfer
    from mhan.report.heat_map import check_plot, draw_heat_map
    from mhan.report.tables import print_transfer

    if args.plot:
        check_plot(args.plot)
    label_map = read_label_map(args.label_map) if args.label_map else {}
    predictors = {name: open_predictor(name) for name in args.model}
    if not any(args.label_set in predictor.model.spec.label_sets for predictor in predictors.values()):
        predictors[args.model[0]].router.check_label_set(args.label_set)
    documents = list(read_documents(args, *predictors.values(), need_labels=True))
    results = [
        result
        for name, predictor in predictors.items()
        for result in transfer(predictor, name, documents, label_map, args.label_set)
    ]
    if not results:
        raise MhanError(
            f"{', '.join(args.files)}: no model could score any document; the warnings above say why"
        )
    if args.plot:
        draw_heat_map(results, args.plot)
    if args.json:
        print_json({"results": results})
    else:
        print_transfer(results)
