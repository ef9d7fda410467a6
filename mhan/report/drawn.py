"""Explanations that draw themselves, in a notebook and through rich."""

from typing import TYPE_CHECKING, Any, SupportsIndex

from mhan.runtime import results

if TYPE_CHECKING:
    from rich.console import RenderableType

_DRAWN = 20


class Explanation(results.Explanation):
    """A prediction with its attention and evidence."""

    def __repr__(self) -> str:
        if self.error:
            return f"<mhan.Explanation error={self.error!r}>"
        words = {
            label: [self.text[start:end] for start, end, score in evidence[:3] if score > 0]
            for label, evidence in self.evidence.items()
        }
        return f"<mhan.Explanation lang={self.lang!r} labels={self.labels} strongest={words}>"

    def _repr_html_(self) -> str:
        return Explanations([self])._repr_html_()

    def __rich__(self) -> "RenderableType":
        from mhan.report.explanation_card import Card
        from mhan.report.terminal import TerminalCard

        return TerminalCard(Card(self))


class Explanations(list[Explanation]):
    """Several explanations. A notebook draws the first few, and any slice draws itself too."""

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        found: Any = super().__getitem__(index)
        return Explanations(found) if isinstance(index, slice) else found

    def _repr_html_(self) -> str:
        from mhan.report.cards import fragment

        return fragment(self[:_DRAWN], left_out=len(self[_DRAWN:]))

    def __rich__(self) -> "RenderableType":
        from rich.console import Group

        return Group(*(explanation.__rich__() for explanation in self))
