"""Where the lines, dots and ticks of a small SVG chart stand. `chart.html` draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Dot(NamedTuple):
    x: float
    y: float
    tip: str
    radius: float = 2.5


class Axis(NamedTuple):
    """It runs from its first tick to its last."""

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
        return round(48 + 318 * self.across.share(value), 1)

    def y(self, value: float) -> float:
        return round(200 - 188 * self.up.share(value), 1)


def calibration_chart(bins: list[dict[str, float]]) -> Chart:
    """From `metrics.reliability`. A dot grows with the count in its bin."""
    most = max(own["count"] for own in bins)
    dots = [
        Dot(
            100 * own["confidence"],
            100 * own["correct"],
            f"{own['correct']:.0%} of {own['count']:,} right, at a probability of {own['confidence']:.0%}",
            2.5 + 5.5 * math.sqrt(own["count"] / most),
        )
        for own in bins
    ]
    ticks = range(0, 101, 25)
    return Chart(Axis("probability given (%)", ticks), Axis("right (%)", ticks), {"": dots}, diagonal=True)


def training_charts(history: list[dict[str, Any]]) -> dict[str, Chart]:
    """By title. There are none without a history, and there is no second without dev documents."""
    if not history:
        return {}
    epochs = Axis("epoch", _ticks(1, max(history[-1]["epoch"], 2), finest=1))
    losses = [Dot(own["epoch"], own["loss"], f"epoch {own['epoch']}: {own['loss']:.3f}") for own in history]
    loss = Axis("loss", _ticks(0, max(0.01, *(dot.y for dot in losses)), finest=0.001))
    charts = {"Training loss": Chart(epochs, loss, {"": losses})}
    lines: dict[str, list[Dot]] = {}
    for own in history:
        for lang, score in own["dev"].items():
            tip = f"{lang}, epoch {own['epoch']}: {100 * score:.1f}"
            lines.setdefault(lang, []).append(Dot(own["epoch"], 100 * score, tip))
    if lines:
        lowest = min(90, *(dot.y for dots in lines.values() for dot in dots))
        charts["The network alone, on dev"] = Chart(
            epochs, Axis("score", _ticks(lowest, 100, finest=1)), lines
        )
    return charts


def _ticks(low: float, high: float, finest: float) -> list[float]:
    """A few round numbers that span `low` to `high`."""
    least = max((high - low) / 7, finest)
    power = 10 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return [number * step for number in range(math.floor(low / step), math.ceil(high / step) + 1)]
