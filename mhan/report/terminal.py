"""Explanations in a terminal. Users' text is only ever rich's `Text`, which reads no markup."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from mhan.data.findings import counted
from mhan.report.explanation_card import Card, ShownLabel, Verdict
from mhan.report.shading import Layer, Piece, attention_layer, direction
from mhan.report.wording import error_text, label_set_text, language_text, probability_text, signed
from mhan.text.printable import printable

_WIDEST = 110
_MARGIN = 10
_LISTED_WORDS = 6
_MARKS = {Verdict.RIGHT: "✓ ", Verdict.WRONG: "✗ ", Verdict.MISSED: "missed: ", None: ""}
# Weak, middling and strong; each is legible on a light and on a dark background.
_FOR = ("#2891e6", "#ffffff on #3a6f9c", "bold #ffffff on #0069d9")
_AGAINST = ("underline #d97400", "underline #ffffff on #96622b", "bold underline #ffffff on #c85a00")
_ATTENTION = ("#00a078", "#ffffff on #3b7a69", "bold #ffffff on #00875f")


@dataclass(frozen=True)
class TerminalCard:
    """Without colour the text stands once, and the lists of strongest words carry the evidence."""

    card: Card

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        width = min(options.max_width, _WIDEST)
        for margin, text in self._lines(coloured=bool(console.color_system) and not console.no_color):
            indent = 0 if margin is None else _MARGIN
            for number, line in enumerate(text.wrap(console, max(width - indent, 10), overflow="fold")):
                line.rstrip()
                figure = f"{margin}  " if margin and not number else ""
                yield Text.assemble((figure.rjust(indent), "dim"), line)

    def _lines(self, *, coloured: bool) -> Iterator[tuple[str | None, Text]]:
        """Yield each paragraph after the figure in its margin, which is None where it has no margin."""
        card, explanation = self.card, self.card.explanation
        name = _shown(card.name)
        yield None, Text.assemble((name, "bold"), "  " * bool(name), (_shown(card.route), "dim"))
        if explanation.error:
            yield (
                None,
                Text.assemble(("Not classified: ", "bold"), _shown(error_text(explanation.error)), "\n"),
            )
            return
        for part in card.parts:
            caption = f"{_apart(part.label_set)}:  " * (len(card.parts) > 1)
            scores = [_score(label) for label in part.labels if label.score is not None or label.verdict]
            yield None, Text.assemble((caption, "dim"), Text("   ").join(scores))
            if part.truth is not None:
                yield (
                    None,
                    Text(f"Labelled {', '.join(map(_apart, part.truth)) or 'with nothing'} in the file."),
                )
            if not part.given:
                yield None, Text("No label reaches the threshold.")
            elif not part.is_checked:
                yield None, Text(f"The model gives {', '.join(_apart(label.name) for label in part.given)}.")

        attention = attention_layer(explanation)
        yield None, _heading("Attention", "where the network looked, with each sentence's share")
        yield from _sentences(attention)
        if not coloured:
            yield "most", Text(", ".join(_apart(word.text) for word in attention.strongest(1, _LISTED_WORDS)))
        for label in (label for part in card.parts for label in part.labels):
            if label.layer:
                yield from _evidence(label, label.layer, coloured=coloured)
        yield None, Text()


def _evidence(label: ShownLabel, layer: Layer, *, coloured: bool) -> Iterator[tuple[str | None, Text]]:
    yield None, _heading(f"Evidence for {_apart(label.name)}", "what words add to its log-odds")
    if coloured:
        yield from _sentences(layer)
    for margin, sign in (("for", 1), ("against", -1)):
        words = [
            Text.assemble((_apart(word.text), _style(layer, word)), f" {signed(word.value)}")
            for word in layer.strongest(sign, _LISTED_WORDS)
        ]
        yield margin, Text(", ").join(words) if words else Text("nothing to speak of", "dim")
    if label.score is not None:
        rest, total = (label.bound + signed(figure) for figure in (label.unexplained, label.log_odds))
        sums = f"{signed(layer.total)} from the words and {rest} from no word make {total}"
        yield "in all", Text(f"{sums}, a probability of {probability_text(label.score)}")


def show(renderable: RenderableType) -> None:
    """Print through `print`, because rich would end the program itself on a closed pipe."""
    console = Console()
    with console.capture() as captured:
        console.print(renderable)
    print(captured.get(), end="", flush=True)


def print_top_words(entries: list[dict[str, Any]]) -> None:
    for entry in entries:
        route = f"language {language_text(entry['lang'])} · label set {label_set_text(entry['label_set'])}"
        about = f"{route} · {counted(entry['documents'], 'document')}"
        show(Text.assemble((_apart(entry.get("name", entry["label"])), "bold"), "  ", (_shown(about), "dim")))
        for word in entry["words"]:
            print(f"{signed(word['score']):>8}  {_apart(word['word'])}  (in {word['documents']:,})")
        print()


def _score(label: ShownLabel) -> Text:
    score = "" if label.score is None else f" {probability_text(label.score)}"
    return Text(_MARKS[label.verdict] + _apart(label.name) + score, "bold" * label.is_given)


def _heading(name: str, meaning: str) -> Text:
    return Text.assemble("\n", (name, "bold"), (f": {meaning}", "dim"))


def _sentences(layer: Layer) -> Iterator[tuple[str, Text]]:
    figure = probability_text if layer.label is None else signed
    for row in layer.rows:
        text = Text.assemble(*((_shown(piece.text), _style(layer, piece)) for piece in row.pieces))
        yield "unread" if row.value is None else figure(row.value), text


def _style(layer: Layer, piece: Piece) -> str:
    styles = _ATTENTION if layer.label is None else _FOR if piece.shade > 0 else _AGAINST
    return ("", *styles)[sum(abs(piece.shade) >= step for step in (0.2, 0.4, 0.7))]


def _shown(text: str) -> str:
    return printable(re.sub(r"\s+", " ", text))


def _apart(word: str) -> str:
    """End a right-to-left word with a left-to-right mark, so that the number after it stays in place."""
    return _shown(word) + "\u200e" * (direction(word) == "rtl")
