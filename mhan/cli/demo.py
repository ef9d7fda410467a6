"""Train on the bundled sample, classify languages that it never saw, and write an explanation page.

The sample is model-written and model-labelled, so its scores are no benchmark.
"""

import argparse
import shutil
import sys
from pathlib import Path

from mhan.errors import MhanError
from mhan.system.outputs import check_output

EXAMPLE = "mhan demo"

_SAMPLE = Path(__file__).parent.parent / "sample"
_SHOWN = ("en", "de", "es", "ar", "fr", "zh")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("mhan-demo"),
        metavar="FOLDER",
        help="where to write (default: mhan-demo)",
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a config key"
    )


def run(args: argparse.Namespace) -> None:
    from mhan.batch.receipts import Receipts
    from mhan.cli.training import train_and_save
    from mhan.config.loading import parse_overrides
    from mhan.corpus.configuring import configure
    from mhan.data.document import ReadOptions
    from mhan.explain.explainer import Explainer
    from mhan.io.reader import read_files
    from mhan.operations.train import train
    from mhan.report.cards import write_explanations
    from mhan.report.explanation_card import Card
    from mhan.runtime.predictor import Predictor

    sample, model, page = args.out / "sample", args.out / "model", args.out / "explanation.html"
    if args.out.exists() and any(args.out.iterdir()) and not sample.is_dir():
        raise MhanError(f"{args.out} holds other files; choose another --out")
    receipts = Receipts(args.out)
    for path in (page, *model.glob("[!.]*")):
        check_output(path, is_ours=receipts.vouches_for)
    # A copy that is there already may have been edited.
    if not sample.exists():
        shutil.copytree(_SAMPLE, sample)
    config = configure(_SAMPLE / "config.yaml", parse_overrides(args.set))
    predictor = Predictor(train_and_save(train, config, str(model), overwrite=True))
    receipts.add_files(f"{model.name}/*")
    print("\nThe sample is small, model-written and model-labelled: these scores are no benchmark.")

    documents = [next(read_files([_SAMPLE / f"{lang}.test.jsonl"], ReadOptions())) for lang in _SHOWN]
    explanations = list(Explainer(predictor).explain(documents, every_score=True))
    write_explanations(page, map(Card, explanations), str(model))
    receipts.add_files(page.name)
    print("\nThe model saw no French and no Chinese. Under the English labels, it says:")
    for document, prediction in zip(documents, explanations, strict=True):
        if prediction.setting == "zero_shot":
            label = prediction.labels[0]
            print(f"  {label} ({prediction.scores[label]:.0%})  {document.title}")

    # After `make demo`, the virtual environment is not on the path.
    command = "mhan" if shutil.which("mhan") else f"{sys.executable} -m mhan"
    print(f"\nOpen {page} to see why. Then try:")
    print(f'  echo "Der FC Basel gewinnt das Finale." | {command} predict {model} -')
