"""The `accurate` preset against the default, itself without its cascade, and a fine-tuned peer; one seed."""

import time
from dataclasses import replace
from functools import partial
from statistics import mean

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

import mhan
from experiments.accuracy import first_run
from experiments.harness import Bench, Result, Table, main
from experiments.suites import SUITES, full_text, language_of, read_split
from experiments.tuned_peer import fine_tuned
from mhan.config.schema import DEFAULT_TRANSFORMER, TransformerSettings
from mhan.data.document import Document
from mhan.decision.scores import SKIPPED
from mhan.scorers.transformer.fetching import fetch
from mhan.scorers.transformer.passages import PASSAGE_TOKENS
from mhan.scorers.transformer.reader import PassageReader
from mhan.server.answers import warm_up
from mhan.system.devices import Device

TUNED = ["gnad10k/de", "farsnews/fa", "spanish_business/es"]
ALONE = {name: [f"{name}/en"] for name in ("yelp_stars", "ohsumed", "r8", "newsgroups20")}
# The cascade is measured on these, or on all of `news` under --full.
SMALL_NEWS = ["bbc/en", *TUNED]
_TIMED_DOCUMENTS, _PEER_BATCH, _TIMED_BATCH = 96, 8, 32


def _scores(bench: Bench, name: str, preset: str) -> dict[str, float]:
    if name in SUITES and preset == "default":
        return first_run(bench, name)["test"]
    languages = bench.languages((SUITES | ALONE)[name])
    return bench.train(f"transformer/{name}/{preset}", languages, {"preset": preset})["test"]


def presets(name: str, bench: Bench) -> Table:
    runs = [_scores(bench, name, preset) for preset in ("default", "accurate")]
    rows = [(corpus, [run[language_of(corpus)] for run in runs]) for corpus in (SUITES | ALONE)[name]]
    rows += [("**mean**", [mean(run.values()) for run in runs])] * (len(rows) > 1)
    return Table(f"transformer-{name}", ["corpus", "default", "`accurate`"], rows)


def tuned(bench: Bench) -> Table:
    ours, rows = _scores(bench, "news", "accurate"), []
    for corpus in TUNED:
        peer = bench.remember(f"peers/{corpus}/fine_tuned", partial(fine_tuned, bench.data, corpus))
        rows.append((corpus, [100 * peer["test"], ours[language_of(corpus)]]))
    return Table("transformer-tuned", ["corpus", "fine-tuned", "`accurate`"], rows)


def _with_and_without_cascade(bench: Bench, corpora: list[str], corpus: str) -> Result:
    """Predict a corpus's test split both ways, from text to labels, with no cached states."""
    folder = bench.out / "models" / f"accurate-{'-'.join(map(language_of, corpora))}"
    if not folder.exists():
        mhan.train({"languages": bench.languages(corpora)}, {"preset": "accurate"}).save(folder)
    stored, rows = mhan.load(folder)._stored, read_split(bench.data, corpus, "test")
    # This is the very model that `cascade: false` trains, as a test shows.
    whole = {route: classifier.without_cascade() for route, classifier in stored.classifiers.items()}
    models = mhan.Model(replace(stored, classifiers=whole)), mhan.Model(stored)
    seconds, answers = [0.0, 0.0], [list[list[str]]() for _ in models]
    for model in models:
        warm_up(model._predictor)
    # They take turns, so that a busy moment slows both.
    for start in range(0, len(rows), _TIMED_BATCH):
        for side, model in enumerate(models):
            began = time.process_time()
            answers[side].extend(each.labels for each in model.predict(rows[start : start + _TIMED_BATCH]))
            seconds[side] += time.process_time() - began
    (read,), _ = models[1]._predictor.read(
        [Document(row["text"], row["title"], lang=row["lang"]) for row in rows]
    )
    return {
        "documents": len(rows),
        "accuracy": [
            100 * mean(row["labels"] == given for row, given in zip(rows, side, strict=True))
            for side in answers
        ],
        "changed": sum(one != other for one, other in zip(*answers, strict=True)),
        "read": int((read.scores.signals[SKIPPED][:, 0] == 0).sum()),
        "seconds": seconds,
    }


def cascade(bench: Bench) -> Table:
    corpora = SUITES["news"] if bench.full else SMALL_NEWS
    runs = {
        corpus: bench.remember(
            f"transformer/cascade/{corpus}", partial(_with_and_without_cascade, bench, corpora, corpus)
        )
        for corpus in corpora
    }

    def numbers(chosen: list[Result]) -> list[float]:
        """Accuracy is the mean over the corpora, and the rest is over all of their documents."""
        documents, changed, read, seconds = (
            np.sum([run[key] for run in chosen], axis=0)
            for key in ("documents", "changed", "read", "seconds")
        )
        accuracy = np.mean([run["accuracy"] for run in chosen], axis=0)
        shares = 100 * changed / documents, 100 * read / documents
        return [*map(float, (*accuracy, *shares, *documents / seconds, seconds[0] / seconds[1]))]

    rows = [
        *((corpus, numbers([run])) for corpus, run in runs.items()),
        ("**all**", numbers([*runs.values()])),
    ]
    header = [
        "corpus", "accuracy without", "with", "answers changed, %", "documents read, %",
        "documents a second without", "with", "times as fast",
    ]  # fmt: skip
    return Table("transformer-cascade", header, rows, "accuracy", plotted=slice(2))


@torch.no_grad()
def _encoding_speeds(bench: Bench) -> Result:
    """From text to state on one thread, for articles that are cut to one full passage."""
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_TRANSFORMER)
    plain = AutoModel.from_pretrained(DEFAULT_TRANSFORMER, dtype="float32")
    articles = tokenizer([*map(full_text, read_split(bench.data, "bbc/en", "dev"))]).input_ids
    texts = [tokenizer.decode(ids[1 : PASSAGE_TOKENS - 1]) for ids in articles if len(ids) > PASSAGE_TOKENS]
    settings = TransformerSettings()
    encoders = {
        "`transformers`, float32": lambda batch: plain(**tokenizer(batch, padding=True, return_tensors="pt")),
        "mhan, 8 bits": PassageReader(fetch(settings), settings, Device("cpu")),
    }
    seconds = dict.fromkeys(encoders, 0.0)
    # They take turns, so that a busy moment slows both. The first batch only warms them up.
    for start in range(0, _TIMED_DOCUMENTS + 1, _PEER_BATCH):
        for name, encode in encoders.items():
            began = time.process_time()
            encode(texts[start : start + _PEER_BATCH])  # type: ignore[operator]
            seconds[name] += (time.process_time() - began) * (start > 0)
    return {name: _TIMED_DOCUMENTS / taken for name, taken in seconds.items()}


def speed(bench: Bench) -> Table:
    speeds = bench.remember("transformer/speed", partial(_encoding_speeds, bench))
    rows = [(name, [speed]) for name, speed in speeds.items()]
    return Table("transformer-speed", ["encoder", "documents a second"], rows, "documents a second")


if __name__ == "__main__":
    of_presets = {name: partial(presets, name) for name in SUITES | ALONE}
    main(__doc__, of_presets | {"cascade": cascade, "tuned": tuned, "speed": speed})
