"""Which of a command's arguments are read and which are written, so that no output replaces an input."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mhan.errors import MhanError
from mhan.system.database_urls import is_database_url
from mhan.system.files import is_sqlite
from mhan.system.outputs import check_output, destination_of, log_of

if TYPE_CHECKING:
    from mhan.config.schema import Config

# These are argparse's names for the arguments, in any command.
_MODELS = ("model", "teacher", "against")
INPUTS = (*_MODELS, "files", "replay", "label_map", "source", "target", "dictionary", "vocabulary")
_OTHER_FORMATS = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
OUTPUTS = ("out", "html", "plot", "store")


def check_outputs(args: argparse.Namespace) -> None:
    """Refuse a bad output file before any work. What goes into a folder is checked by whatever fills it."""
    flags: dict[Path, str] = {}
    for name in OUTPUTS:
        path, takes_table = getattr(args, name, None), name == "out" and getattr(args, "table", None)
        if is_database_url(str(path)):
            if not takes_table:
                raise MhanError(f"--{name} is a database; only `mhan predict --table NAME` writes to one")
        elif path and not str(path).endswith("/"):
            # A database gains a table and a journal gains lines, so either may be among the inputs.
            is_added_to = is_sqlite(Path(path)) if takes_table else "llm" in args and log_of(path).is_file()
            check_output(Path(path), () if is_added_to else input_files(args))
            if (other := flags.setdefault(destination_of(Path(path)), name)) != name:
                raise MhanError(f"--{other} and --{name} are both {path}; give each its own file")
            if (takes_table or name == "store") and Path(path).suffix.lower() in _OTHER_FORMATS:
                raise MhanError(f"{path}: would be a SQLite file; end its name in .db")


def input_files(args: argparse.Namespace) -> Iterator[Path]:
    for name in INPUTS:
        value = getattr(args, name, None)
        given = filter(None, value if isinstance(value, list) else [value])
        # Not everything in a model's folder is read, and `check_output` knows the files that are.
        yield from map(Path, given) if name in _MODELS else _expanded(given)


def config_files(config: "Config") -> Iterator[Path]:
    """The documents, vocabularies, vectors and word lists that a config names."""
    from mhan.config.choices import SOURCES

    yield from _expanded(config.files())
    for language in (config, *config.languages.values()):
        source, align = language.embeddings.source, language.embeddings.align
        vocabularies = [language.vocabulary, *(labels.vocabulary for labels in language.label_sets.values())]
        yield from _expanded(
            [*vocabularies, None if source in SOURCES else source, align.dictionary if align else None]
        )


def _expanded(names: Iterable[str | Path | None]) -> Iterator[Path]:
    """Each name, the files of a folder or a glob, and the files that may hold a text file's labels."""
    from mhan.io.sources import expand_paths, find_sources

    for name in filter(None, names):
        yield Path(name)
        with suppress(MhanError):  # Whatever reads it will say what is wrong.
            for file in expand_paths([name]):
                yield file
                if file.suffix == ".txt" and (labels := find_sources([file])[0].side_file):
                    yield Path(labels.name)
