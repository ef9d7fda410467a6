"""Explanations as HTML."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from mhan.report.explanation_card import Card
from mhan.report.templates import render, write_page
from mhan.runtime.results import Explanation

# A page of more documents is a list of them, in which each opens.
_SHOWN_OPEN = 4


def write_explanations(path: Path, cards: Iterable[Card], model: str) -> None:
    cards = iter(cards)
    first = list(islice(cards, _SHOWN_OPEN + 1))
    is_list, tally = len(first) > _SHOWN_OPEN, Counter[str]()

    def tallied() -> Iterator[Card]:
        for card in chain(first, cards):
            tally[card.verdict or ("unclassified" if card.explanation.error else "unchecked")] += 1
            yield card

    write_page(path, "explanations.html", cards=tallied(), tally=tally, model=model, is_list=is_list)


def fragment(explanations: Iterable[Explanation], left_out: int = 0) -> str:
    """Draw cards to stand in another page. They have no script, and their styles touch nothing else."""
    return "".join(render("fragment.html", cards=map(Card, explanations), left_out=left_out))
