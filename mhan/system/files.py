"""Write a file so that it is whole or absent, and clear away what killed runs left."""

import errno
import os
import platform
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from mhan.errors import MhanError

OWNER_ONLY, _AS_UMASK_ALLOWS = 0o700, 0o777
_SQLITE_HEADER = b"SQLite format 3\0"
_ABANDONED_SECONDS = 24 * 3600
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class WriteError(MhanError, OSError):
    """A file could not be written, as on a full disk."""


def cache_folder(kind: str) -> Path:
    """A folder of the cache, under MHAN_CACHE or the user's cache folder. It may not exist yet."""
    try:
        if chosen := os.environ.get("MHAN_CACHE"):
            return Path(chosen, kind).expanduser()
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mhan", kind)
    except RuntimeError:
        raise WriteError("this user has no home folder; set MHAN_CACHE to a folder for the cache") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path near `path`, which takes its place and its permissions if the block ends well."""
    if path.is_dir():
        raise MhanError(f"{path} is a folder; give the name of a file")
    if is_sqlite(path):
        raise MhanError(f"{path}: is a database, which this output would replace; choose another name")
    with tidy_on_signals(), writing(path), scratch_folder(path.parent) as scratch:
        yield scratch / path.name
        with suppress(OSError):
            shutil.copymode(path, scratch / path.name)
        (scratch / path.name).replace(path)


def is_sqlite(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


@contextmanager
def scratch_folder(parent: Path, mode: int = _AS_UMASK_ALLOWS) -> Iterator[Path]:
    """Yield an empty, hidden folder under `parent`, which is removed when the block ends.

    It is locked meanwhile, so that if this process is killed, the next can tell that it is a leftover.
    """
    from filelock import FileLock

    parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(parent)
    folder = parent / f"{_prefix_of_this_machine()}{os.urandom(4).hex()}.partial"
    try:
        folder.mkdir(mode)
        with FileLock(folder / "lock"):
            (folder / "work").mkdir()
            yield folder / "work"
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private `scratch_folder` in TMPDIR."""
    with using_tmpdir(), scratch_folder(Path(tempfile.gettempdir()), OWNER_ONLY) as folder:
        yield folder


def remove_leftovers(parent: Path) -> None:
    """Remove the scratch folders whose process has ended."""
    from filelock import FileLock

    # `work` is made under the lock, so a folder that was made a moment ago is passed over.
    for work in parent.glob(".mhan.*.partial/work"):
        with suppress(OSError):  # A lock that is held raises one too.
            # Some network file systems do not show another machine's locks.
            if not work.parent.name.startswith(_prefix_of_this_machine()):
                changed = max(path.stat().st_mtime for path in (work, *work.rglob("*")))
                if time.time() - changed < _ABANDONED_SECONDS:
                    continue
            with FileLock(work.with_name("lock"), blocking=False):
                shutil.rmtree(work, ignore_errors=True)
            shutil.rmtree(work.parent, ignore_errors=True)


def _prefix_of_this_machine() -> str:
    return f".mhan.{platform.node().partition('.')[0]}."


@contextmanager
def sole_writer(place: Path | str, lock_file: Path) -> Iterator[None]:
    """Hold `place` against other runs."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, blocking=False)
    with writing(place):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise MhanError(f"another run is writing {place}; wait for it, or choose another --out") from None
    try:
        yield
    finally:
        if os.name == "posix":
            lock_file.unlink(missing_ok=True)
        lock.release()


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
def using_tmpdir() -> Iterator[None]:
    """Name TMPDIR if a write runs out of space, unless `writing` has named another place."""
    try:
        yield
    except OSError as error:
        if isinstance(error, MhanError) or not lacks_space(error):
            raise
        raise WriteError(
            f"{tempfile.gettempdir()}: temporary files cannot be written ({error.strerror}); "
            "free some space, or set TMPDIR to another folder"
        ) from error


def lacks_space(error: BaseException | None) -> bool:
    """Whether the error, or its cause, is a full disk, a spent quota or a limit on the size of files."""
    codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return isinstance(error, OSError) and (error.errno in codes or lacks_space(error.__cause__))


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
