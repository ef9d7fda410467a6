"""A store of finished results, so that an interrupted experiment resumes where it stopped."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mhan.system.files import replacing


def remember(out: Path, key: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result stored as `<out>/<key>.json`, computed first if it is not there yet."""
    path = out / f"{key}.json"
    if not path.exists():
        text = json.dumps(compute(), ensure_ascii=False, indent=1)
        with replacing(path) as partial:
            partial.write_text(text + "\n", encoding="utf-8")
    result: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    return result
