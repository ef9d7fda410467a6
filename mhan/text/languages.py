"""Language codes as people write them."""

import re
import unicodedata
from functools import lru_cache

from mhan.text.language_names import CODE_OF_NAME

UNDETERMINED = "und"

_UNDECLARED = {"", "-", "?", UNDETERMINED, "unknown", "n/a", "#n/a", "none", "null", "auto"}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_.@][a-z0-9]+)*")


@lru_cache(maxsize=1024)
def normalise_language(code: str) -> str | None:
    """`EN`, `en_GB`, `eng` and `English` all give `en`. An unknown code is lower-cased; a blank is None."""
    name = unicodedata.normalize("NFKC", code).strip().removesuffix(".").lower()
    if name in _UNDECLARED:
        return None
    tag = _TAG.fullmatch(name)
    if tag:
        return CODE_OF_NAME.get(tag[1], tag[1])
    return CODE_OF_NAME.get(name.partition("(")[0].strip().removeprefix("bahasa "), name)
