"""Keep compiled kernels on disk, so that no stale or damaged code can load.

Numba's cache watches only a kernel's own file, trusts what it reads, and can mix up the files of two
processes. So it only ever sees a scratch folder, for one kernel and one signature. Between runs, that
folder's files are kept as one entry, which has a checksum and is named by a hash of all that shapes the code.
"""

import inspect
import logging
import os
import pickle
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from xxhash import xxh3_128

logger = logging.getLogger(__name__)

_KEPT_SECONDS = 30 * 24 * 60 * 60
_CHECKSUM_BYTES = 16
_SETTINGS: Any = numba.config
# The first that can be written holds the entries. MHAN_CACHE plays no part: code belongs to the machine.
_PLACES = (
    _SETTINGS.CACHE_DIR and Path(_SETTINGS.CACHE_DIR).absolute(),
    os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),  # noqa: PTH111 (Path needs a home)
    Path(__file__).absolute().with_name("__pycache__"),
)
# For each module that holds compiled code: the hash of its source, and the global names that the code reads.
_sources: dict[ModuleType, tuple[bytes, set[str]]] = {}

_lock = threading.RLock()
# A child that was forked while another thread loaded a kernel would wait for that thread for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def note_source(module_name: str, code: CodeType | None = None) -> None:
    """Hashes a module that holds compiled code while it is imported, as an upgrade may replace it later."""
    module: Any = sys.modules[module_name]
    if module not in _sources:
        _sources[module] = xxh3_128(module.__loader__.get_data(module.__file__)).digest(), set()
    if code:
        _sources[module][1].update(code.co_names)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                note_source(module_name, inner)


def keep_on_disk(kernel: Any) -> Any:
    """Numba calls a kernel's `compile` for each new combination of types."""
    kernel.compile = partial(_load_or_compile, kernel, kernel.compile)
    return kernel


def _load_or_compile(kernel: Any, compile_: Callable[[Any], Any], signature: Any) -> Any:
    with _lock, ExitStack() as cleanup:
        if signature in kernel.signatures:
            return compile_(signature)
        files: dict[str, bytes] = {}
        try:
            entry = _folder() / _entry_name(kernel, signature)
            room = cleanup.enter_context(TemporaryDirectory(dir=entry.parent, ignore_cleanup_errors=True))
            scratch = _cache_in(room, kernel)
            if not (files := _read(entry)):
                _tell_once(
                    "Compiling for this machine; it takes up to a minute, and later runs reuse the code"
                )
                _remove_unused(entry.parent)
            for name, content in files.items():
                (scratch / name).write_bytes(content)
            code = compile_(signature)
            if kernel.stats.cache_misses[signature]:
                _write(entry, scratch)
            return code
        except (OSError, RuntimeError) as error:
            _tell_once("Compiling; to do that only once, set NUMBA_CACHE_DIR to a folder that can be written")
            logger.debug(error)
        # Without the scratch folder, Numba cannot meet a file that was written in part.
        cleanup.close()
        with suppress(OSError):
            compile_(signature)
        return compile_(signature)


def _cache_in(room: str, kernel: Any) -> Path:
    """Turn on `cache=True` for this kernel, under `room`. Gives the folder that Numba will use."""
    users = _SETTINGS.CACHE_DIR, _SETTINGS.CACHE_LOCATOR_CLASSES
    _SETTINGS.CACHE_DIR, _SETTINGS.CACHE_LOCATOR_CLASSES = room, "UserProvidedCacheLocator"
    try:
        kernel.enable_caching()
    finally:
        _SETTINGS.CACHE_DIR, _SETTINGS.CACHE_LOCATOR_CLASSES = users
    return Path(kernel.stats.cache_path)


def _folder() -> Path:
    for place in filter(os.path.isabs, _PLACES):
        with suppress(OSError):
            (folder := Path(place, "mhan-kernels")).mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    raise PermissionError("no folder for compiled code can be written")


def _entry_name(kernel: Any, signature: Any) -> str:
    about = f"{kernel.__module__}.{kernel.__qualname__}{signature}{_machine()}".encode()
    return xxh3_128(about + _fingerprint(sys.modules[kernel.__module__])).hexdigest()


@cache
def _machine() -> str:
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("NUMBA_"))
    processor = binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features()
    versions = sys.implementation.cache_tag, numba.__version__, np.__version__
    return repr([*versions, *processor, *(pair for pair in settings if pair[0] != "NUMBA_CACHE_DIR")])


@cache
def _fingerprint(module: ModuleType) -> bytes:
    """A hash of a module's source, constants and named tuples, and of the compiled modules it imports."""
    source, names = _sources[module]
    digest = xxh3_128(source)
    for name, value in list(vars(module).items()):
        origin = inspect.getmodule(value)
        if origin and origin is not module and origin in _sources:
            digest.update(_fingerprint(origin))
        elif isinstance(value, type):
            digest.update(repr(getattr(value, "_fields", None)).encode())
        elif name in names:
            digest.update(_constant(value))
    return digest.digest()


def _constant(value: Any) -> bytes:
    """Numba freezes the numbers and arrays that a kernel reads, wherever they were defined."""
    if isinstance(value, tuple):
        return b",".join(map(_constant, value))
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return f"{value!r},".encode() if isinstance(value, int | float | str | bytes | np.generic) else b""


def _checksum(entry: Path, data: bytes) -> bytes:
    return xxh3_128(entry.name.encode() + data).digest()


def _read(entry: Path) -> dict[str, bytes]:
    """The files that an entry holds, by name; none if it is missing or damaged."""
    with suppress(OSError):
        content = entry.read_bytes()
        if content[:_CHECKSUM_BYTES] == _checksum(entry, data := content[_CHECKSUM_BYTES:]):
            with suppress(OSError):
                os.utime(entry)
            return dict(pickle.loads(data))
    return {}


def _write(entry: Path, scratch: Path) -> None:
    data = pickle.dumps({file.name: file.read_bytes() for file in scratch.iterdir()})
    (scratch / entry.name).write_bytes(_checksum(entry, data) + data)
    (scratch / entry.name).replace(entry)


@cache
def _remove_unused(folder: Path) -> None:
    """The entries of other versions, and the scratch folders of killed processes."""
    for path in folder.iterdir():
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@cache
def _tell_once(message: str) -> None:
    logger.info(message)
