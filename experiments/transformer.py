"""The `accurate` preset against the default, a fine-tuned transformer and published figures; one seed."""

import time
from functools import partial
from statistics import mean

import torch
from transformers import AutoModel, AutoTokenizer

from experiments.accuracy import first_run
from experiments.harness import Bench, Result, Table, main
from experiments.suites import SUITES, full_text, language_of, read_split
from experiments.tuned_peer import fine_tuned
from mhan.config.schema import DEFAULT_TRANSFORMER, TransformerSettings
from mhan.scorers.transformer.fetching import fetch
from mhan.scorers.transformer.passages import PASSAGE_TOKENS
from mhan.scorers.transformer.reader import PassageReader
from mhan.system.devices import Device

TUNED = ["gnad10k/de", "farsnews/fa", "spanish_business/es"]
ALONE = {name: [f"{name}/en"] for name in ("yelp_stars", "ohsumed", "r8", "newsgroups20")}
_TIMED_DOCUMENTS, _PEER_BATCH = 96, 8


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
    main(
        __doc__, {name: partial(presets, name) for name in SUITES | ALONE} | {"tuned": tuned, "speed": speed}
    )
