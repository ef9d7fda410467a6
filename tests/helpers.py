"""What tests in several folders use."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import mhan
from mhan.decision.combiner import Combiner
from mhan.decision.thresholds import decide
from mhan.evaluation.outcomes import Outcome
from mhan.model import Route

ROOT = Path(__file__).parent.parent
SAMPLE = Path(mhan.__file__).parent / "sample"
# Trains in about a second, and without a download.
QUICK = {
    "embeddings": {"source": "learned", "width": 24, "size": 1500},
    "model.hidden_size": 20,
    "model.attention_size": 6,
    "training.max_epochs": 2,
    "training.min_epoch_steps": 10,
    # The sample's languages are all low-resource, and most tests want residuals.
    "training.scarce_below": 0,
    "training.learning_rate": 0.02,
    "training.accelerator": "cpu",
}
QUICK_FLAGS = [part for key, value in QUICK.items() for part in ("--set", f"{key}={json.dumps(value)}")]


def sample(lang, split="train"):
    lines = (SAMPLE / f"{lang}.{split}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def languages(*codes, **keys):
    """A config's `languages` for some of the sample's."""
    files = {
        code: {split: str(SAMPLE / f"{code}.{split}.jsonl") for split in ("train", "test")} for code in codes
    }
    return {"languages": {code: {**files.get(code, {}), **keys.get(code, {})} for code in [*codes, *keys]}}


def quick(source, **overrides):
    """Train quickly; `model__share` stands for the key `model.share`."""
    return mhan.train(source, QUICK | {key.replace("__", "."): value for key, value in overrides.items()})


def all_scores(model, documents, **options):
    """Every label's probability for each document, in one order."""
    predictions = model.predict(documents, top_k=10_000, **options)
    return [[score for _, score in sorted(prediction.scores.items())] for prediction in predictions]


def scorer_of(model, kind, lang="en", label_set=None):
    """A route's scorer of this kind, or None."""
    scorers = model._stored.classifier(Route(lang, label_set or lang)).scorers
    return next((scorer for scorer in scorers if scorer.kind == kind), None)


def linear_alone(model, lang):
    """The model with its linear model's margins, less their bias, for logits."""
    stored, route, linear = model._stored, Route(lang, lang), scorer_of(model, "linear", lang)
    alone = replace(
        stored.classifiers[route], scorers=(linear,), combiner=Combiner({"linear": 1}, -linear.model.bias)
    )
    return mhan.Model(replace(stored, classifiers=stored.classifiers | {route: alone}))


def outcome(probabilities, truth, multi_label=False, decided=None):
    """From dense arrays. `truth` may have more labels than the model."""
    known, ranked = probabilities.shape[1], np.argsort(-probabilities, axis=1, kind="stable")
    decided = decide(probabilities, multi_label, np.float32(0.5)) if decided is None else decided
    matrices = (
        csr_array(matrix, dtype=np.float32)
        for matrix in (truth, np.pad(decided, ((0, 0), (0, truth.shape[1] - known))))
    )
    return Outcome(
        Route("en", "en"), "supervised", multi_label, list("abcdefgh"[: truth.shape[1]]), known,
        np.arange(len(truth)), *matrices, ranked, np.take_along_axis(probabilities, ranked, 1),
    )  # fmt: skip
