"""Time the network at the scale of Pappas & Popescu-Belis, on a GPU if there is one.

The text is random, so it needs no corpus and says nothing of accuracy. The linear model, which never runs on
a GPU, is left out.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from experiments.processes import write_json_lines
from mhan.embeddings.multilingual import load_multilingual

_LANGUAGES = ("en", "de", "es", "pt", "uk", "ru", "ar", "fa")
_SENTENCES, _SENTENCE_WORDS = 10, 15
_LABELS_A_DOCUMENT = 3
_RUNS = {"default": {}, "no workers": {"workers": 0}}


def _zipf(generator: np.random.Generator, ranks: int, shape: tuple[int, ...]) -> Any:
    """Numbers below `ranks`, each about as likely as the inverse of its rank."""
    return ((ranks + 1) ** generator.random(shape)).astype(int) - 1


def made_up(words: list[str], documents: int, labels: int) -> Iterator[dict[str, Any]]:
    """Each language has its own share of `words`. A sentence starts with the word for one of the labels."""
    generator = np.random.default_rng(0)
    vocabularies = [np.array(words[start :: len(_LANGUAGES)], object) for start in range(len(_LANGUAGES))]
    for number in range(documents):
        language = number % len(_LANGUAGES)
        vocabulary = vocabularies[language]
        tags = [number // len(_LANGUAGES) % labels, *_zipf(generator, labels, (_LABELS_A_DOCUMENT - 1,))]
        picks = _zipf(generator, len(vocabulary), (_SENTENCES, _SENTENCE_WORDS))
        picks[:, 0] = -1 - generator.choice(tags, _SENTENCES) % len(vocabulary)
        yield {
            "text": " ".join(f"{' '.join(sentence)}!" for sentence in vocabulary[picks]),
            "lang": _LANGUAGES[language],
            "labels": [f"tag {label}" for label in sorted(set(tags))],
        }


def _second_epoch(config: Path, out: Path) -> float:
    """Its seconds, dev included. The first epoch also pays for starting the device."""
    command = [sys.executable, "-m", "mhan", "train", str(config), "--out", str(out)]
    ends = []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            print(line, end="", file=sys.stderr)
            if line.startswith("Epoch"):
                ends.append(time.monotonic())
    if process.returncode:
        raise SystemExit(process.returncode)
    return ends[1] - ends[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=600_000, help="in all languages together")
    parser.add_argument("--labels", type=int, default=5000)
    args = parser.parse_args()
    words = [word for word in load_multilingual().vocabulary() if word.isalpha()]
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    results: dict[str, Any] = {"device": device, "documents": args.documents}
    with tempfile.TemporaryDirectory(prefix="mhan-gpu-") as name:
        scratch = Path(name)
        corpus = write_json_lines(scratch / "corpus.jsonl", made_up(words, args.documents, args.labels))
        for run, keys in _RUNS.items():
            config = {
                "train": str(corpus),
                "label_set": "tags",
                "model": {"lexical": False, "solver": "tree"},
                "training": {"max_epochs": 2, "devices": 1, **keys},
            }
            path = write_json_lines(scratch / "config.yaml", [config])
            results[f"seconds an epoch, {run}"] = round(_second_epoch(path, scratch / run), 2)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
