"""Find thresholds at which labels can be given unattended, for `mhan predict --auto`.

FILE is a random sample of what the model will see, labelled by a person and never trained on.
"""

import argparse
import logging

from mhan.cli import options
from mhan.cli.paths import input_files

EXAMPLE = "mhan calibrate news-model last-week.csv --precision 0.95 --out news-model-auto"

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_files(parser)
    parser.add_argument("--out", required=True, metavar="NEW", help="the folder for the calibrated model")
    parser.add_argument(
        "--precision",
        type=options.probability,
        default=0.95,
        metavar="P",
        help="the share of the labels given that must be right (default: 0.95)",
    )
    parser.add_argument(
        "--confidence",
        type=options.probability,
        default=0.9,
        metavar="P",
        help="how sure that must be, given the luck of the sample (default: 0.9)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the model in --out")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.operations.calibrate import calibrate
    from mhan.report.description import model_card
    from mhan.report.tables import print_calibration
    from mhan.storage.destination import claim

    predictor = options.open_predictor(args.model)
    with claim(args.out, overwrite=args.overwrite, inputs=input_files(args)) as destination:
        documents = options.read_documents(args, predictor, need_labels=True)
        model = calibrate(predictor, documents, args.precision, args.confidence, args.label_set)
        destination.save(model, model_card(model))
    if args.json:
        options.print_json({"calibration": model.metrics["calibration"]})
    else:
        print_calibration(model.metrics["calibration"])
    logger.info("Saved the model in %s", args.out)
