"""Show the sentences and words behind each label.

Attention is where the network looked. Evidence is what speaks for and against a label.
"""

import argparse
import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import TYPE_CHECKING

from mhan.cli import options
from mhan.errors import MhanError

if TYPE_CHECKING:
    from mhan.data.document import Document
    from mhan.report.explanation_card import Card
    from mhan.runtime.predictor import Predictor

EXAMPLE = """mhan explain news-model articles.csv --html why.html
mhan explain news-model archive.csv --top-words 10"""

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_files(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--html", type=Path, metavar="PAGE", help="write a page with a label switch")
    form.add_argument("--json", action="store_true", help="print JSON lines, for scripts")
    parser.add_argument(
        "--label",
        action="append",
        default=[],
        help="also give the evidence for this label; repeat it for more",
    )
    parser.add_argument(
        "--top-words",
        type=options.positive,
        metavar="N",
        help="instead of each document, list each label's N strongest words in each language",
    )
    options.add_deciding(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.report.cards import write_explanations
    from mhan.report.terminal import TerminalCard, show

    cards = _cards(args)
    if args.top_words:
        _list_top_words(args, cards)
    elif args.html:
        write_explanations(args.html, cards, args.model)
    else:
        for card in cards:
            if args.json:
                options.print_json(card.explanation.to_dict())
            else:
                show(TerminalCard(card))
    if args.html:
        logger.info("Wrote %s", args.html)


def _cards(args: argparse.Namespace) -> Iterator["Card"]:
    predictor = options.open_predictor(args.model)
    predictor.router.check_label_set(args.label_set)
    predictor.router.check_labels(args.label)
    # These are imported after the checks, because torch is slow to load.
    from mhan.evaluation.outcomes import true_labels
    from mhan.explain.explainer import Explainer
    from mhan.report.explanation_card import answers_of
    from mhan.report.truth import card_with_truth

    documents, again = tee(_read(args, predictor))
    problems, spec = Counter[str](), predictor.model.spec
    explanations = Explainer(predictor).explain(
        documents,
        args.label_set,
        args.top_k,
        args.threshold,
        args.label,
        every_score=bool(args.html) and not args.top_words,
        labels_of=partial(true_labels, spec, asked=args.label_set),
    )
    for explanation, document in zip(explanations, again, strict=True):
        card = card_with_truth(spec, document, explanation, args.label_set)
        if explanation.error:
            problems[f"could not be classified: {explanation.error}"] += 1
        else:
            for label in set(args.label):
                if not any(label in spec.label_sets[name] for name in answers_of(explanation)):
                    problems[f'have the label set "{explanation.label_set}", which lacks "{label}"'] += 1
        yield card
    for problem, count in problems.most_common():
        logger.warning("%s of the documents %s", f"{count:,}", problem)


def _read(args: argparse.Namespace, predictor: "Predictor") -> Iterator["Document"]:
    """Read the documents, with their labels if the output shows those. Unreadable labels are left out."""
    unlabelled = options.read_documents(args, predictor)
    if args.json or args.top_words or options.reads_pipe(args):
        yield from unlabelled
        return
    done = 0
    try:
        for document in options.read_documents(args, predictor, need_labels=True, labels_optional=True):
            done += 1
            yield document
    except MhanError as error:
        yield from islice(unlabelled, done, None)
        logger.warning("the file's own labels are not all shown: %s", error)


def _list_top_words(args: argparse.Namespace, cards: Iterator["Card"]) -> None:
    from mhan.report.templates import write_page
    from mhan.report.terminal import print_top_words
    from mhan.report.top_words import top_words

    entries = top_words((card.explanation for card in cards), args.top_words)
    if args.html:
        write_page(args.html, "top_words.html", entries=entries, model=args.model)
    elif args.json:
        for entry in entries:
            options.print_json(entry)
    else:
        print_top_words(entries)
