"""Make fastText vectors, map them into a shared space, score the mapping."""

import argparse
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mhan.cli.options import add_command, add_files, positive, print_json, read_documents
from mhan.errors import MhanError

if TYPE_CHECKING:
    from mhan.embeddings.embedding import Embedding

EXAMPLE = """\
mhan vectors train artikel.csv --out de.vec
mhan vectors align de.vec multilingual --dictionary en-de.tsv --out de.aligned.vec
mhan vectors evaluate de.aligned.vec multilingual --dictionary en-de.test.tsv"""

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add_action(name: str, action: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        example = next(line for line in EXAMPLE.splitlines() if line.startswith(f"mhan vectors {name}"))
        subparser = add_command(actions, name, action.__doc__ or "", example)
        subparser.set_defaults(action=action)
        return subparser

    train = add_action("train", _train)
    add_files(train)
    _add_out(train)
    train.add_argument("--width", type=positive, default=100, help="numbers in a vector (default: 100)")
    train.add_argument("--epochs", type=positive, help="passes over the text (default: 5, up to 25 if small)")
    train.add_argument("--seed", type=int, default=0, help="the order of the documents (default: 0)")
    train.add_argument("--threads", type=positive, default=1, help="only 1 is repeatable (default: 1)")

    align = add_action("align", _align)
    _add_spaces(align)
    _add_out(align)
    align.add_argument(
        "--dictionary", metavar="FILE", help="a word and its translation a line (default: words spelt alike)"
    )
    align.add_argument(
        "--max-words", metavar="N", type=positive, default=200_000, help="words to keep (default: 200000)"
    )

    evaluate = add_action("evaluate", _evaluate)
    _add_spaces(evaluate)
    evaluate.add_argument("--dictionary", metavar="FILE", required=True, help="pairs not used for aligning")
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON, from 0 to 1")


def run(args: argparse.Namespace) -> None:
    args.action(args)


def _add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="a .vec or .vec.gz file")


def _add_spaces(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a .vec, .vec.gz or .bin file")
    parser.add_argument(
        "target", metavar="TARGET", help='another such file, "multilingual", "minilm" or a model'
    )


def _train(args: argparse.Namespace) -> None:
    """Train fastText vectors on the documents of one language."""
    from mhan.embeddings.fasttext_training import train_vectors
    from mhan.embeddings.vector_files import write_vectors

    _check_out(args.out)
    if args.width < 2:
        raise MhanError("--width must be 2 or more; 100 to 300 is usual")

    def texts() -> Iterator[str]:
        languages: Counter[str | None] = Counter()
        skipped = []
        for document in read_documents(args):
            if document.error:
                skipped.append(f"{document.place}: {document.error}")
            else:
                languages[document.lang] += 1
                yield document.without_addresses().full_text
        if skipped:
            logger.warning(f"skipped {len(skipped):,} document(s), first {skipped[0]}")
        if len(declared := sorted(filter(None, languages))) > 1:
            logger.warning(
                f"the documents are in {', '.join(declared)}; vectors align best one language a file"
            )
        logger.info(f"training on {languages.total():,} documents")

    options = {name: getattr(args, name) for name in ("width", "seed", "threads", "epochs")}
    embedding = train_vectors(texts(), **options, allow_one_document=True)
    write_vectors(embedding, args.out)
    logger.info(f"wrote {len(embedding.words):,} words to {args.out}")


def _align(args: argparse.Namespace) -> None:
    """Map SOURCE into the space of TARGET."""
    from mhan.embeddings.alignment import align
    from mhan.embeddings.dictionary import read_dictionary
    from mhan.embeddings.vector_files import read_vectors, write_vectors

    _check_out(args.out)
    pairs = read_dictionary(args.dictionary) if args.dictionary else None
    source = read_vectors(args.source, max_words=args.max_words)
    aligned = align(source, _read_target(args.target), pairs)
    write_vectors(aligned, args.out)
    capped = "; --max-words keeps more" if len(aligned.words) == args.max_words else ""
    logger.info(f"wrote {len(aligned.words):,} words to {args.out}{capped}")


def _evaluate(args: argparse.Namespace) -> None:
    """Score how often a word of SOURCE finds its translation in TARGET."""
    from mhan.embeddings.alignment import precision_at
    from mhan.embeddings.dictionary import read_dictionary
    from mhan.embeddings.vector_files import read_vectors

    pairs = read_dictionary(args.dictionary)
    scores = precision_at(read_vectors(args.source), _read_target(args.target), pairs)
    if args.json:
        print_json(scores)
    else:
        print(f"P@1       {scores['p_at_1']:6.1%}")
        print(f"P@5       {scores['p_at_5']:6.1%}  among {scores['candidates']:,} candidates")
        print(f"coverage  {scores['coverage']:6.1%}  {scores['words']:,} words scored")


def _read_target(name: str) -> "Embedding":
    from mhan.embeddings.multilingual import load_minilm, load_multilingual
    from mhan.embeddings.vector_files import read_vectors
    from mhan.storage.folder import is_model, read_model

    if is_model(Path(name)):
        spec = read_model(Path(name)).spec
        return spec.embedding(spec.layer_owners[0])
    tables = {"multilingual": load_multilingual, "minilm": load_minilm}
    return tables[name]() if name in tables else read_vectors(name)


def _check_out(path: Path) -> None:
    """Refuse a bad --out before the long work, not after it."""
    if path.is_dir() or path.suffix.lower() == ".bin":
        raise MhanError(
            f"{path}: vectors are written as a text file; give --out a name ending in .vec or .vec.gz"
        )
