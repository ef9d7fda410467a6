"""What a check found."""

from dataclasses import dataclass

EXAMPLES = 5


@dataclass(frozen=True)
class Finding:
    """One problem in the data. Scripts go by its `kind`. A `serious` one spoils a model or its scores."""

    kind: str
    serious: bool
    message: str


def some(items: list[str], shown: int = EXAMPLES) -> str:
    """List the first few items, and say how many are left."""
    return ", ".join(items[:shown]) + (f" and {len(items) - shown:,} more" if len(items) > shown else "")


def counted(count: int, noun: str = "document") -> str:
    """Write a number with its noun, as in "1 document" and "1,200 documents"."""
    return f"{count:,} {noun}" + "s" * (count != 1)
