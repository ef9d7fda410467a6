"""The transfer matrix as a picture."""

from pathlib import Path
from typing import Any

import numpy as np

from mhan.errors import MhanError, import_extra
from mhan.report.matrix import transfer_matrix
from mhan.system.files import replacing


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise MhanError(f"{path}: end a plot's name in .png, .svg or .pdf")
    import_extra("matplotlib", "plot")


def draw_heat_map(results: list[dict[str, Any]], path: Path) -> None:
    matrix = transfer_matrix(results)
    rows = [*matrix.scores, "majority class"]
    values = 100 * np.array([*matrix.scores.values(), matrix.majority], float)
    supervised = [*matrix.supervised.values(), [False] * len(matrix.languages)]
    size = (3.5 + 0.7 * len(matrix.languages), 1.6 + 0.55 * len(rows))
    figure = import_extra("matplotlib.figure", "plot").Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(values, cmap="cividis", vmin=0, vmax=100, aspect="auto"))
    for (row, column), value in np.ndenumerate(values):
        text = "–" if np.isnan(value) else f"{value:.1f}" + "*" * supervised[row][column]
        axes.text(column, row, text, ha="center", va="center", color="white" if value < 55 else "black")
    axes.axhline(len(rows) - 1.5, color="white", linewidth=3)
    axes.set_xticks(range(len(matrix.languages)), matrix.languages, parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    axes.set(xlabel="language of the documents (* trained on)", ylabel="label set")
    axes.set_title("Accuracy (micro-F1 if multi-label)")
    with replacing(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=150)
