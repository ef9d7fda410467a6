"""Find the command, run it, and turn a user's mistake into a message and exit status 2."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from mhan.cli.options import add_command
from mhan.cli.paths import check_outputs
from mhan.errors import MhanError
from mhan.system.database_urls import without_passwords
from mhan.system.devices import naming_full_gpu
from mhan.system.files import lacks_space, using_tmpdir, writing
from mhan.system.slim import missing_for_training
from mhan.text.printable import printable_lines
from mhan.version import __version__

# Each is a module of this package with a docstring, EXAMPLE, add_arguments(parser) and run(args).
COMMANDS = (
    "demo", "train", "predict", "evaluate", "explain", "transfer", "extend", "distil", "annotate", "vectors",
    "calibrate", "review", "discover", "check", "info", "serve",
)  # fmt: skip


def build_parser(commands: Sequence[str] = COMMANDS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mhan",
        description="Classify documents in many languages with one model.",
        epilog="Start with `mhan demo`. `mhan COMMAND --help` gives a command's options and an example.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mhan {__version__}")
    parser.add_argument(
        "--completion", choices=["bash", "zsh", "tcsh"], help="print a shell completion script"
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in commands:
        module = importlib.import_module(f"mhan.cli.{name}")
        command = add_command(subparsers, name, module.__doc__ or "", module.EXAMPLE)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = without_passwords(sys.argv[1:] if argv is None else argv)
    parser = build_parser(argv[:1] if argv and argv[0] in COMMANDS else COMMANDS)
    args = parser.parse_args(argv)
    if args.completion:
        import shtab

        print(shtab.complete(parser, args.completion))
        return 0
    if "run" not in args:
        parser.print_help()
        return 0
    _set_up_output()
    try:
        check_outputs(args)
        _run(args)
    except BrokenPipeError:
        _drop_output()
    except (MhanError, OSError) as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        if (reason := missing_for_training(error)) is None:
            raise
        return _fail(reason)
    except MemoryError:
        return _fail("out of memory; close other programs, or use fewer documents or --workers")
    except KeyboardInterrupt:
        print("mhan: interrupted", file=sys.stderr)
        return 130
    return 0


def _run(args: argparse.Namespace) -> None:
    """Run the command, and name whatever runs out of space.

    Outputs and the cache name themselves. Any other full disk is that of standard output or of TMPDIR.
    """
    with using_tmpdir(), naming_full_gpu():
        try:
            args.run(args)
        except OSError as error:
            if lacks_space(error):
                _flush_output()
            raise
    _flush_output()


def _flush_output() -> None:
    with writing("standard output"):
        sys.stdout.flush()


def _fail(reason: str) -> int:
    try:
        sys.stdout.flush()
    except OSError:
        _drop_output()
    print(f"mhan: error: {printable_lines(reason)}", file=sys.stderr)
    return 2


def _drop_output() -> None:
    """Discard what standard output still holds, or Python would fail to flush it again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _StandardError(logging.Handler):
    """Logs to the current `sys.stderr`, which a progress bar replaces while it draws."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable_lines(record.getMessage()), file=sys.stderr)


def _set_up_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    logger = logging.getLogger("mhan")
    logger.setLevel(logging.INFO)
    logger.handlers = [_StandardError()]
