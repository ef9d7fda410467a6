"""Arguments that several commands share."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mhan.data.document import Columns, Document, ReadOptions

if TYPE_CHECKING:
    from mhan.runtime.predictor import Predictor


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1")
    return float(text)


def add_command(subparsers: Any, name: str, description: str, example: str) -> argparse.ArgumentParser:
    return subparsers.add_parser(
        name,
        help=description.partition("\n")[0],
        description=description,
        epilog="example:\n  " + example.replace("\n", "\n  "),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder, or a Hugging Face repository")


def add_files(
    parser: argparse.ArgumentParser, what: str = "files, folders, globs or database URLs; - is standard input"
) -> None:
    """Add the files of documents, and the flags that say how to read them."""
    parser.add_argument("files", metavar="FILE", nargs="+", help=what)
    group = parser.add_argument_group(
        "reading documents (what you leave out is detected; a name such as data.text reaches into a record)"
    )
    group.add_argument("--lang", help="the language of documents that declare none")
    group.add_argument("--label-set", metavar="NAME", help="the label set, instead of each language's own")
    group.add_argument(
        "--text-column", metavar="NAME", action="append", help="the column of text; repeat it to join several"
    )
    group.add_argument(
        "--label-column",
        metavar="NAME",
        action="append",
        help="the column of labels; repeat it for several label sets, or for columns of 0 and 1",
    )
    for field, what in (("title", "titles"), ("lang", "languages"), ("id", "ids")):
        group.add_argument(f"--{field}-column", metavar="NAME", help=f"the column of {what}")
    group.add_argument("--label-separator", metavar="TEXT", help='what stands between labels, or "none"')
    group.add_argument("--encoding", help="such as utf-8 or cp1251")
    group.add_argument("--delimiter", metavar="CHARACTER", help='what stands between columns, or "tab"')
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--query", metavar="SQL", help="the SELECT that gives a database's documents")


def add_deciding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--top-k", type=positive, default=5, metavar="K", help="scores to show (default: 5)")
    add_threshold(parser)


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=probability,
        metavar="P",
        help="give only labels at least this probable, so a document may get none (default: as tuned on dev)",
    )


def add_store(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--store", type=Path, metavar="FILE.db", help=purpose)
    parser.add_argument(
        "--spot-checks",
        type=probability,
        default=0.02,
        metavar="P",
        help="the share of the documents under `auto` that go into the store's queue (default: 0.02)",
    )


def open_predictor(name: str) -> "Predictor":
    from mhan.runtime.predictor import Predictor
    from mhan.storage.folder import read_model
    from mhan.storage.locating import locate

    return Predictor(read_model(locate(name)))


def named_columns(args: argparse.Namespace) -> dict[str, Any]:
    """The flags that name columns, under the keys of a config's `columns`."""
    named = {field: getattr(args, f"{field}_column") for field in ("id", "lang", "title", "text")}
    labels = args.label_column
    named["labels"] = labels[0] if labels and len(labels) == 1 else labels
    return {field: names for field, names in named.items() if names}


def read_options(args: argparse.Namespace, *predictors: "Predictor | None", **switches: Any) -> ReadOptions:
    """How to read the files: as the flags say, and else as the models' training files were read."""
    from mhan.io.queries import refuse_unused_query

    refuse_unused_query(args.query, args.files)
    specs = [predictor.model.spec for predictor in predictors if predictor]
    return ReadOptions(
        remembered=tuple(columns for spec in specs for columns in spec.columns),
        columns=Columns(**named_columns(args)),
        lang=args.lang,
        encoding=args.encoding,
        delimiter=args.delimiter,
        label_separator=args.label_separator or next((spec.config.label_separator for spec in specs), None),
        sheet=args.sheet,
        query=args.query,
        **switches,
    )


def read_documents(
    args: argparse.Namespace, *predictors: "Predictor | None", **switches: bool
) -> Iterator[Document]:
    """Stream the documents of the command's files. `switches` are fields of `ReadOptions`."""
    from mhan.io.reader import read_files

    return read_files(args.files, read_options(args, *predictors, **switches))


def reads_pipe(args: argparse.Namespace) -> bool:
    return any(name == "-" or Path(name).is_fifo() for name in args.files)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, for scripts")


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, allow_nan=False))
