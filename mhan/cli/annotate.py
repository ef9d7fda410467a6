"""Let a language model label the documents that would teach a small model most.

The text of those documents is sent to the address in --llm, with the key in MHAN_LLM_KEY. Run the same
command again to go on after a stop, or with a larger budget to add more.
"""

import argparse
import logging
from pathlib import Path

from mhan.cli.options import add_files, open_predictor, positive, read_documents
from mhan.errors import MhanError

EXAMPLE = """mhan annotate archive.csv --vocabulary topics.csv --budget 1000 --out labels.jsonl \\
  --llm http://localhost:8000/v1 --llm-model NAME
mhan train labels.jsonl --set vocabulary=topics.csv --label-set topics --out topics-model"""

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--llm", required=True, metavar="URL", help="the base of an OpenAI-compatible API")
    parser.add_argument("--llm-model", required=True, metavar="NAME", help="the language model's name there")
    parser.add_argument(
        "--budget", required=True, type=positive, metavar="N", help="documents to ask about, over all runs"
    )
    parser.add_argument(
        "--out", required=True, type=Path, metavar="LABELS.jsonl", help="the answers are added to it"
    )
    parser.add_argument("--vocabulary", metavar="FILE", help="the labels to choose from")
    parser.add_argument(
        "--model", metavar="MODEL", help="a model that proposes labels, and whose doubts count"
    )
    parser.add_argument("--one-label", action="store_true", help="ask for one label a document")
    parser.add_argument(
        "--workers", type=positive, default=1, metavar="N", help="requests at once (default: 1)"
    )
    parser.add_argument("--dry-run", action="store_true", help="estimate the tokens, and send nothing")


def run(args: argparse.Namespace) -> None:
    if not (args.vocabulary or args.model):
        raise MhanError("there are no labels to choose from; give --vocabulary FILE, --model MODEL or both")
    from mhan.annotation.asking import annotate, summary
    from mhan.annotation.client import LanguageModel
    from mhan.annotation.journal import open_journal
    from mhan.annotation.questions import read_pool
    from mhan.annotation.task import Task
    from mhan.data.vocabulary import Vocabulary
    from mhan.io.vocabularies import read_vocabulary

    llm = LanguageModel(args.llm, args.llm_model)
    logger.info(
        "Documents' text %s be sent to %s, for %s", "would" if args.dry_run else "will", llm.url, llm.name
    )
    vocabulary = Vocabulary.of(read_vocabulary(args.vocabulary)) if args.vocabulary else None
    predictor = open_predictor(args.model) if args.model else None
    with open_journal(args.out, llm.name) as journal:
        pool = read_pool(read_documents(args, predictor), args.budget)
        if not pool:
            raise MhanError("no document has text to ask about")
        task = Task.of(vocabulary, predictor, pool, set_name=args.label_set, one_label=args.one_label)
        try:
            annotate(task, pool, llm.ask, journal, args.budget, workers=args.workers, dry_run=args.dry_run)
        finally:
            if llm.tokens:
                logger.info("The server counted %s tokens", f"{sum(llm.tokens):,}")
            if journal.outcomes:
                logger.info("%s", summary(journal))
    if not (journal.answered or args.dry_run):
        raise MhanError("no answer could be used; try another --llm-model")
