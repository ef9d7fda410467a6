"""Where caches live, and how a file is written so that it is whole or absent."""

import os
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from mhan.errors import MhanError

_PARTIAL = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial")
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class WriteError(MhanError, OSError):
    """A file could not be written, as on a full disk."""


def cache_folder(name: str) -> Path:
    """A folder of the cache, under MHAN_CACHE or the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("MHAN_CACHE"):
        return Path(chosen, name)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mhan", name)
    except RuntimeError:
        raise MhanError("this user has no home folder; set MHAN_CACHE to a folder for the cache") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which takes its place if the block ends well."""
    if path.is_dir():
        raise MhanError(f"{path} is a folder; give the name of a file")
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    with tidy_on_signals(), writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


def partial_of(path: Path) -> Path | None:
    """The file that `replacing` was making, if `path` is what a killed process left of it."""
    found = _PARTIAL.fullmatch(path.name)
    return path.with_name(found[1]) if found else None


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Name `path` in the system's errors, which name no file when a write fails."""
    try:
        yield
    except (MhanError, BrokenPipeError):
        raise
    except OSError as error:
        raise WriteError(
            f"{path}: cannot be written ({error.strerror or error}); free some space or choose another place"
        ) from error


@contextmanager
def tidy_on_signals() -> Iterator[None]:
    """Let the block clean up after itself before SIGTERM or SIGHUP ends the process.

    A signal that the program handles or ignores is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        # `timeout` signals a process and then its group, and the second must not cut the cleaning short.
        if not received:
            received.append(number)
            raise SystemExit(128 + number)

    for number in taken:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
