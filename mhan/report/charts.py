"""Where the lines, dots and ticks of a small SVG chart stand. `chart.html` draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

# The plotting area, in the units of the SVG.
_LEFT, _BOTTOM, _WIDTH, _HEIGHT = 48, 200, 318, 188


class Dot(NamedTuple):
    x: float
    y: float
    tip: str
    radius: float = 2.5


class Axis(NamedTuple):
    """An axis runs from its first tick to its last."""

    name: str
    ticks: Sequence[float]

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Chart:
    across: Axis
    up: Axis
    lines: Mapping[str, list[Dot]]
    diagonal: bool = False

    def x(self, value: float) -> float:
        return round(_LEFT + _WIDTH * self.across.share(value), 1)

    def y(self, value: float) -> float:
        return round(_BOTTOM - _HEIGHT * self.up.share(value), 1)


def calibration_chart(bins: list[dict[str, float]]) -> Chart:
    """Plot the bins of `metrics.reliability`. A dot grows with the count in its bin."""
    most = max(bucket["count"] for bucket in bins)
    dots = [
        Dot(
            100 * bucket["confidence"],
            100 * bucket["correct"],
            "{correct:.0%} of {count:,} right, at a probability of {confidence:.0%}".format_map(bucket),
            2.5 + 5.5 * math.sqrt(bucket["count"] / most),
        )
        for bucket in bins
    ]
    ticks = range(0, 101, 25)
    return Chart(Axis("probability given (%)", ticks), Axis("right (%)", ticks), {"": dots}, diagonal=True)


def training_charts(history: list[dict[str, Any]]) -> dict[str, Chart]:
    """Plot the loss and any dev scores of each epoch. The keys are the charts' titles."""
    if not history:
        return {}
    epochs = Axis("epoch", _ticks(1, max(history[-1]["epoch"], 2), finest=1))
    losses = [
        Dot(epoch["epoch"], epoch["loss"], f"epoch {epoch['epoch']}: {epoch['loss']:.3f}")
        for epoch in history
    ]
    loss = Axis("loss", _ticks(0, max(0.01, *(dot.y for dot in losses)), finest=0.001))
    charts = {"Training loss": Chart(epochs, loss, {"": losses})}
    lines: dict[str, list[Dot]] = {}
    for epoch in history:
        for lang, score in epoch["dev"].items():
            tip = f"{lang}, epoch {epoch['epoch']}: {100 * score:.1f}"
            lines.setdefault(lang, []).append(Dot(epoch["epoch"], 100 * score, tip))
    if lines:
        lowest = min(90, *(dot.y for dots in lines.values() for dot in dots))
        charts["The network alone, on dev"] = Chart(
            epochs, Axis("score", _ticks(lowest, 100, finest=1)), lines
        )
    return charts


def _ticks(low: float, high: float, finest: float) -> list[float]:
    """Choose a few round numbers that span `low` to `high`."""
    least = max((high - low) / 7, finest)
    power = 10 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return [number * step for number in range(math.floor(low / step), math.ceil(high / step) + 1)]
