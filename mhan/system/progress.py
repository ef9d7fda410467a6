"""Progress on standard error: a bar on a terminal, and elsewhere a line now and then."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Report = Callable[[float], None]

_SECONDS_BEFORE_BAR, _SECONDS_BETWEEN_LINES = 1, 30

logger = logging.getLogger(__name__)


@contextmanager
def progress(what: str) -> Iterator[Report]:
    """Yield a function that reports the share of the work that is done. Short work shows nothing."""
    started = said = time.monotonic()

    def say(share: float) -> None:
        nonlocal said
        if (now := time.monotonic()) - said >= _SECONDS_BETWEEN_LINES and share > 0:
            said, (minutes, seconds) = now, divmod(round((now - started) * (1 - share) / share), 60)
            logger.info("%s: %.0f%%, about %d:%02d left", what, 100 * share, minutes, seconds)

    if (
        not (sys.stderr.isatty() or "ipykernel" in sys.modules)
        or logger.getEffectiveLevel() > logging.WARNING
    ):
        yield say
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=2)
    task = bar.add_task(escape(what), total=1)

    def draw(share: float) -> None:
        bar.update(task, completed=share)
        if time.monotonic() - started >= _SECONDS_BEFORE_BAR:
            bar.start()

    try:
        yield draw
    finally:
        if bar.live.is_started:
            bar.stop()


def tracked(items: Iterable[Item], what: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items and report progress. Where their number is not known, only a count is reported."""
    total = len(items) if isinstance(items, Sized) else total
    said = time.monotonic()
    with progress(what) as report:
        for done, item in enumerate(items, 1):
            yield item
            if total:
                report(done / total)
            elif time.monotonic() - said >= _SECONDS_BETWEEN_LINES:
                said = time.monotonic()
                logger.info("%s: %s so far", what, f"{done:,}")
