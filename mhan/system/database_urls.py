"""Recognise a database's URL, and keep its password apart from it.

A URL loses its password where it enters mhan, so that no message, log or model can hold one.
Only the code that connects asks for it back.
"""

import re
from typing import Any

_NOT_DATABASES = "https?|s?ftp|file|s3a?|gs|hf|hdfs|tcp|tls|wss?|ucx|inproc"
# A URL that has passed through a Path has one slash left.
_URL = re.compile(rf"(?!(?:{_NOT_DATABASES}):)[a-z][\w+:]+://?.*", re.I | re.S)
# On the command line a URL may follow a name, as in `--out=URL` or `--set train=URL`.
_ASSIGNED_URL = re.compile(rf"([\w.-]+=)*+(?P<url>{_URL.pattern})", re.I | re.S)
# It ends at the last @. Without any, what stands in the place of a port and is no number may be one too.
PASSWORD = re.compile(r"(://?[^:/\[]*:)(.*(?=@)|(?![\d,]*(?:[/?]|$))[^/]*)", re.S)
_SECRET_PARAMETER = re.compile(r"([?&;]\w*(?:pass|pwd|secret|token|key|credential|odbc)\w*=)[^&]*", re.I)
# This also finds the password of a web address, of a mistyped URL, and of libpq's `host=… password=…`.
_POSSIBLE_PASSWORD = re.compile(r"(\w:)(?!//|\\).*(?=@)|((?:password|pwd)\s*=).*", re.I | re.S)

_complete_urls: dict[str, str] = {}


def is_database_url(name: object) -> bool:
    return isinstance(name, str) and _URL.fullmatch(name) is not None


def without_passwords(value: Any) -> Any:
    """Put *** for the password in a URL, or in any URL among the items of lists and dicts."""
    if isinstance(value, list | tuple):
        return [without_passwords(item) for item in value]
    if isinstance(value, dict):
        return {without_passwords(key): without_passwords(item) for key, item in value.items()}
    if not (isinstance(value, str) and (match := _ASSIGNED_URL.fullmatch(value))):
        return value
    url, mask = with_password(match["url"]), r"\1***"
    while True:
        shown = _SECRET_PARAMETER.sub(mask, PASSWORD.sub(mask, url, count=1))
        if shown == url or _complete_urls.setdefault(shown, url) == url:
            return value[: match.start("url")] + shown
        mask += "*"  # Another URL differs from this one only in its password.


def safe_to_show(name: str) -> str:
    """Put *** for anything that may be a password, in a name that is neither a file nor a database's URL."""
    return _POSSIBLE_PASSWORD.sub(r"\1\2***", _SECRET_PARAMETER.sub(r"\1***", name))


def with_password(url: str) -> str:
    return _complete_urls.get(url, url)
