"""What the command needs to know about a corpus."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from data_prep.upstream import Upstream


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`build(source, folder)` reads the files under `source` and writes the result under `folder`.

    The source is a copy of `upstream`; or the output of the recipes in `derived_from`; or, with
    neither, files that only the user has.
    """

    summary: str
    licence: str
    citation: str
    build: Callable[[Path, Path], None]
    upstream: Upstream | None = None
    derived_from: tuple[str, ...] = ()
    folder: str | None = None  # Under --out; the recipe's name if None.
