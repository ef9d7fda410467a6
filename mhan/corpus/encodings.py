"""Guess the legacy encoding of a file that is not UTF-8."""


def guess_encoding(sample: list[bytes], lang: str | None) -> str | None:
    try:
        b"".join(sample).decode("cp1252")
    except UnicodeError:
        return None
    return "cp1252"
