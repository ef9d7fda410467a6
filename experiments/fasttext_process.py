"""fastText in the place of `mhan predict`: JSON Lines in and out, with the cheapest fair preparation.

python -m experiments.fasttext_process MODEL.bin FILE
"""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import fasttext

_TOP_K = 5


def prepare(row: Mapping[str, Any]) -> str:
    """One line in lower case, and for Chinese with spaces between the characters."""
    text = f"{row['title']} {row['text']}".lower().replace("\n", " ")
    return " ".join(text) if row["lang"] == "zh" else text


def main(arguments: Sequence[str]) -> None:
    model_path, file = arguments
    model = fasttext.load_model(model_path)
    with Path(file).open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            labels, scores = model.predict(prepare(row), k=_TOP_K)
            print(json.dumps({"id": row["id"], "scores": dict(zip(labels, scores.tolist(), strict=True))}))


if __name__ == "__main__":
    main(sys.argv[1:])
