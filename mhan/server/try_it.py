"""The try-it page. It holds nothing of the model, so it is served without a token."""

import base64
import hashlib
from pathlib import Path

from mhan.report.templates import ENVIRONMENT


def try_it_page() -> str:
    template, script = (
        Path(__file__).with_suffix(suffix).read_text(encoding="utf-8") for suffix in (".html", ".js")
    )
    # The page's policy lets this one script run, and no other.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return ENVIRONMENT.from_string(template).render(script=script, digest=digest)
