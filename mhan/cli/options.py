"""Arguments that several commands share."""

import argparse

from mhan.corpus.document import Columns, ReadOptions


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1")
    return float(text)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder, or a Hugging Face repository")


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="files, folders or globs; - is standard input")


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading documents (what you leave out is detected)")
    group.add_argument("--lang", help="the language of documents that declare none")
    group.add_argument("--label-set", metavar="NAME", help="the label set, instead of each language's own")
    group.add_argument(
        "--text-column", metavar="NAME", action="append", help="the column of text; repeat it to join several"
    )
    group.add_argument("--label-column", metavar="NAME", help="the column of labels")
    group.add_argument("--label-separator", metavar="TEXT", help='what stands between labels, or "none"')
    group.add_argument("--encoding", help="such as utf-8 or cp1251")
    group.add_argument("--delimiter", metavar="CHARACTER", help='what stands between columns, or "tab"')
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def read_options(args: argparse.Namespace, *, need_labels: bool = False) -> ReadOptions:
    return ReadOptions(
        columns=Columns(text=tuple(args.text_column or ()), labels=args.label_column),
        lang=args.lang,
        need_labels=need_labels,
        encoding=args.encoding,
        delimiter=args.delimiter,
        label_separator=args.label_separator,
        sheet=args.sheet,
    )
