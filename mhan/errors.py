"""The one error that a user's mistake raises."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class MhanError(Exception):
    """A problem that the user can fix. The message says where it is and what to do."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MhanError(
            f'this needs the package "{module.partition(".")[0]}": '
            f'run `pip install ".[{extra}]"` in your copy of mhan'
        ) from error


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    import difflib

    known = sorted(choices)
    nearest = difflib.get_close_matches(name, known, n=1)
    return f'did you mean "{nearest[0]}"?' if nearest else f"choose from {', '.join(known)}"
