"""A stream of bytes as lines of text."""

import io
from collections.abc import Iterator
from itertools import chain

from mhan.data.document import Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.limits import LINE_CHARACTERS
from mhan.io.sources import CHUNK_BYTES, Source
from mhan.system.decoding import SAMPLE_BYTES, encoding_of, tell_of_guess

HEAD_CHARACTERS = 1 << 20
_HEAD_LINES = 50
_RETURN = ord("\r")
_WITH_BYTE_ORDER_MARK = ("utf-8-sig", "utf-16", "utf-32")
_ADVICE = "name the encoding with --encoding (`encoding` in a config), or save the file as UTF-8"


class Lines:
    """The lines of a file, with their ends. Only CR, LF and CRLF end a line. It is iterated once.

    `head` holds the first few, to tell the format by; from a pipe, only those that have already arrived.
    """

    def __init__(self, source: Source, stream: io.BufferedReader, options: ReadOptions, layout: Layout):
        self.source = source
        layout.encoding = self._encoding = _encoding(source, options.encoding)
        wanted = min(stream.peek(CHUNK_BYTES).count(b"\n"), _HEAD_LINES) if source.live else _HEAD_LINES
        self._text = io.TextIOWrapper(stream, self._encoding, errors="surrogatepass", newline="")
        self._count = 0
        self.head: list[str] = []
        size = 0
        while size < HEAD_CHARACTERS and (line := self._read(HEAD_CHARACTERS)):
            self.head.append(line)
            size += len(line)
            if len(self.head) >= wanted and line.strip():
                break

    def __iter__(self) -> Iterator[str]:
        head = list(self.head)
        if head and len(head[-1]) >= HEAD_CHARACTERS - 1 and not head[-1].endswith(("\n", "\r")):
            head[-1] += self._read(LINE_CHARACTERS)
        for number, line in enumerate(chain(head, iter(lambda: self._read(LINE_CHARACTERS), "")), 1):
            if len(line) >= LINE_CHARACTERS - 1:
                raise MhanError(
                    f"{self.source.name}:{number}: the line is longer than the limit of "
                    f"{LINE_CHARACTERS:,} characters; split it or remove it"
                )
            yield line

    def as_bytes(self, longest: int) -> Iterator[bytes]:
        """The lines undecoded, which is far quicker, and then an empty one. They can still be read as text.

        It gives none except of a file in UTF-8, and stops before one of `longest` bytes or a lone CR.
        """
        if self.source.live or self._encoding != "utf-8":
            return
        longest = min(longest, LINE_CHARACTERS - 1)
        with self.source.open() as stream:
            while len(line := stream.readline(longest)) < longest:
                if _RETURN in line and _RETURN in line.removesuffix(b"\r\n"):
                    return
                yield line
                if not line:
                    return

    def pieces(self) -> Iterator[str]:
        """The text in pieces of bounded size, for a format whose lines may have any length."""
        return chain(self.head, iter(lambda: self._read(CHUNK_BYTES), ""))

    def _read(self, limit: int) -> str:
        try:
            line = self._text.readline(limit)
        except UnicodeError as error:
            decoded = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            number = self._count + len((decoded + b".").splitlines())
            raise MhanError(f"{self.source.name}:{number}: is not {self._encoding} text; {_ADVICE}") from None
        self._count += line.endswith(("\n", "\r"))
        # Files that were joined have a byte-order mark at the start of each part.
        return line.removeprefix("\ufeff")


def _encoding(source: Source, named: str | None) -> str:
    """A byte-order mark wins, then the encoding that was named, then chardet's guess. A pipe is UTF-8."""
    try:
        "a".encode(named or "utf-8")
    except (LookupError, ValueError):
        raise MhanError(f'unknown encoding "{named}"; use a name such as utf-8, cp1252 or cp1251') from None
    if source.live:
        return named or "utf-8"
    with source.open() as stream:
        sample = stream.read(SAMPLE_BYTES + 1)
    found = encoding_of(sample)
    if named and found not in _WITH_BYTE_ORDER_MARK:
        return named
    tell_of_guess(source.name, sample, found, "pass --encoding")
    return found
