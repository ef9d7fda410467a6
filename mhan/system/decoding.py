"""Bytes as text: chardet names the encoding."""

import codecs
import logging
import re
from pathlib import Path

from mhan.errors import MhanError

logger = logging.getLogger(__name__)

SAMPLE_BYTES = 1 << 20
_QUOTED_CHARACTERS = 50
# Rarer code pages would win by chance on short files.
_LIKELY = """
    ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256
    cp1257 cp874 iso8859-2 mac-roman cp850 cp866 koi8-r gb18030 big5 cp932 euc-jp cp949
""".split()  # noqa: SIM905
# In English with a few accents, the Western code pages all but tie. That of Windows is by far the commonest.
_HEAD_START = 0.005
_DECLARATION = re.compile(rb"(?is)\s*<.{0,4000}?(charset|encoding)=[\"']?(?!utf)\w")
_SUPERSETS = {"ascii": "utf-8", "iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}


def encoding_of(sample: bytes) -> str:
    """Guess the encoding from a whole file, or from more than `SAMPLE_BYTES` of its start."""
    import chardet

    # A page or a feed may declare any encoding, and chardet goes by that.
    among = None if sample.lstrip().startswith(b"<") else _LIKELY
    guesses = chardet.detect_all(sample, max_bytes=SAMPLE_BYTES, compat_names=False, include_encodings=among)
    guess = max(guesses, key=lambda each: each["confidence"] + _HEAD_START * (each["encoding"] == "cp1252"))
    name = codecs.lookup(guess["encoding"] or "utf-8").name
    return _SUPERSETS.get(name, name)


def tell_of_guess(name: object, sample: bytes, encoding: str, fix: str) -> None:
    if not encoding.startswith("utf") and not _DECLARATION.match(sample):
        words = " ".join(word for word in sample.decode(encoding, "replace").split() if not word.isascii())
        message = '%s: is not UTF-8; guessed %s, which gives "%s". If that is wrong, %s'
        logger.warning(message, name, encoding, words[:_QUOTED_CHARACTERS], fix)


def decode(data: bytes, path: Path) -> str:
    """Decode the whole of a small file, and warn if its encoding was guessed."""
    encoding = encoding_of(data)
    tell_of_guess(path, data, encoding, "save it as UTF-8")
    try:
        return data.decode(encoding)
    except UnicodeError:
        raise MhanError(f"{path}: is not text; save it as UTF-8") from None
