"""Run the `mhan` command and measure it from outside. Needs Linux."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from experiments.harness import Result
from mhan.system.files import cache_folder

# The kernel's own peak; `ru_maxrss` would start from that of this process.
_MEASURED = """
import sys
from mhan.cli.main import main
status = main()
print(open("/proc/self/status").read(), file=sys.stderr)
sys.exit(status)
"""


def run_mhan(*arguments: object, cache: Path | None = None, one_thread: bool = False) -> Result:
    """Wall and CPU seconds, and peak memory. With a `cache` of its own it tokenises anew."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    if one_thread:
        environment |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        for name in {path.name for path in cache_folder("").iterdir()} - {"tokens"}:
            (cache / name).unlink(missing_ok=True)
            (cache / name).symlink_to(cache_folder(name))
        environment["MHAN_CACHE"] = str(cache)
    started, used = time.monotonic(), os.times()
    command = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    process = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment
    )
    now = os.times()
    if process.returncode or not (peak := re.search(r"VmHWM:\s+(\d+)", process.stderr)):
        raise SystemExit(process.stderr)
    return {
        "seconds": time.monotonic() - started,
        "megabytes": int(peak[1]) * 1024 / 1e6,
        "cpu_seconds": now.children_user + now.children_system - used.children_user - used.children_system,
    }


def write_json_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> Path:
    """One row makes a config too, since JSON is YAML."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return path


def folder_megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6
