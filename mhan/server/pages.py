"""The server's pages. They hold nothing of the model or the store, so they are served without a token."""

import base64
import hashlib
from pathlib import Path

from mhan.report.templates import ENVIRONMENT


def scripted_page(name: str) -> str:
    """Put the script `name`.js into the template `name`.html. Both are in this package."""
    template, script = (
        (Path(__file__).parent / f"{name}{suffix}").read_text(encoding="utf-8") for suffix in (".html", ".js")
    )
    # The page's policy lets this one script run, and no other.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return ENVIRONMENT.from_string(template).render(script=script, digest=digest)
