"""The speed of `mhan predict` as a whole process, on documents that the process has not seen.

Start-up is left out: each figure is the difference between a run on a whole corpus and a run on one document.
"""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import fasttext
import numpy as np
from threadpoolctl import threadpool_limits

import mhan
from experiments.costs import in_scratch
from experiments.fasttext_process import prepare
from experiments.harness import Bench, Result, Table, main
from experiments.processes import run_mhan, write_json_lines
from experiments.serving import TOLERANCE, difference
from experiments.suites import SUITES, Row, read_split
from mhan.kernels.ragged import Floats

CORPORA = {
    "bbc/en": "news",
    "newsgroups20/en": "news",
    "sanad/ar": "news",
    "sogou/zh": "news",
    "rt_tags/ru": "tags",
}
_PEERS = {"fastText": 1, "fastText, bigrams": 2}
_SHARDS = 16
# Other work on the machine only ever adds time, so the quickest of several runs counts.
_REPEATS, _PARALLEL_REPEATS = 11, 5
_ARCHIVE = ("bbc/en", "sanad/ar", "sogou/zh", "newsgroups20/en")
_MILLION, _NEW_WORDS = 1_000_000, 10
_TRAINED = ("bbc/en", "gnad10k/de")


def _rows(bench: Bench, corpus: str) -> list[Row]:
    return [row for split in ("test", "dev", "train") for row in read_split(bench.data, corpus, split)]


def _model(bench: Bench, suite: str) -> Path:
    return bench.model(suite, bench.languages(SUITES[suite]))


def _clocks() -> Floats:
    return np.array([sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()])


def _seconds(words: Sequence[object]) -> Floats:
    """CPU time, then wall time."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for name in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"):
        environment.pop(name, None)
    start, quiet = _clocks(), subprocess.DEVNULL
    subprocess.run(
        [sys.executable, "-m", *map(str, words)], env=environment, stdout=quiet, stderr=quiet, check=True
    )
    return _clocks() - start


def _quickest(runs: Mapping[str, Callable[[], Floats]], repeats: int) -> dict[str, Floats]:
    """The runs take turns, so that other work on the machine weighs on all alike."""
    rounds = [{name: run() for name, run in runs.items()} for _ in range(repeats)]
    return {name: np.min([timings[name] for timings in rounds], axis=0) for name in runs}


def _fit_fasttext(rows: list[Row], ngrams: int, path: Path) -> Path:
    """For one epoch, since its speed does not depend on how well it was fitted."""
    numbers: dict[str, int] = {}
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            labels = (f"__label__{numbers.setdefault(label, len(numbers))}" for label in row["labels"])
            print(*labels, prepare(row), file=file)
    loss = "ova" if any(row["labels"][1:] for row in rows) else "softmax"
    model = fasttext.train_supervised(
        str(path), dim=64, epoch=1, wordNgrams=ngrams, loss=loss, thread=1, verbose=0
    )
    model.save_model(str(path))
    return path


def _against_fasttext(bench: Bench, corpus: str, scratch: Path) -> Result:
    rows, train = _rows(bench, corpus), read_split(bench.data, corpus, "train")
    programs: dict[str, list[object]] = {
        name: ["experiments.fasttext_process", _fit_fasttext(train, ngrams, scratch / f"{ngrams}.bin")]
        for name, ngrams in _PEERS.items()
    }
    programs["mhan"] = programs["mhan, detecting"] = ["mhan", "predict", _model(bench, CORPORA[corpus])]
    runs: dict[str, Callable[[], Floats]] = {}
    for name, words in programs.items():
        keys = ("id", "title", "text") if "detecting" in name else ("id", "title", "text", "lang")
        for size, some in (("one", rows[:1]), ("all", rows)):
            chosen = ({key: value for key, value in row.items() if key in keys} for row in some)
            file = write_json_lines(scratch / f"{len(runs)}.jsonl", chosen)
            runs[f"{name} {size}"] = partial(_seconds, [*words, file])
    seconds = {name: cpu for name, (cpu, _) in _quickest(runs, _REPEATS).items()}
    rates = {name: (len(rows) - 1) / (seconds[f"{name} all"] - seconds[f"{name} one"]) for name in programs}
    return {"documents": len(rows), **rates, "mhan's start, ms": 1000 * seconds["mhan one"]}


def documents_a_second(bench: Bench) -> Table:
    """In CPU time, on one thread."""
    results = {
        corpus: in_scratch(bench, f"speed/{corpus}", partial(_against_fasttext, bench, corpus))
        for corpus in CORPORA
    }
    rows = [
        (corpus, [*rates.values(), *(100 * rates["mhan"] / rates[peer] for peer in _PEERS)])
        for corpus, rates in results.items()
    ]
    header = ["corpus", *results["bbc/en"], "% of fastText", "% of bigrams"]
    return Table("speed", header, rows, "documents a second", digits=0, plotted=slice(1, 5))


def _with_workers(bench: Bench, scratch: Path) -> Result:
    rows, load = [row for corpus in _ARCHIVE for row in _rows(bench, corpus)], os.getloadavg()[0]
    for size, some in (("few", rows[:_SHARDS]), ("all", rows)):
        (scratch / size).mkdir()
        for number in range(_SHARDS):
            write_json_lines(scratch / size / f"{number}.jsonl", some[number::_SHARDS])

    def run(size: str, out: Path, flags: list[object]) -> Floats:
        shutil.rmtree(out, ignore_errors=True)
        words = ["mhan", "predict", _model(bench, "news"), scratch / size, "--out", f"{out}/", *flags]
        return _seconds(words)

    ways: dict[str, list[object]] = {
        f"{name} {count}": [*flags, "--workers", count]
        for name, flags in (("processes", []), ("Dask", ["--scheduler", "local"]))
        for count in (1, 2)
    }
    seconds = _quickest(
        {
            f"{way} {size}": partial(run, size, scratch / way, ways[way])
            for way in ways
            for size in ("few", "all")
        },
        _PARALLEL_REPEATS,
    )
    outputs = (
        [
            json.loads(line)
            for path in sorted((scratch / way).glob("*.jsonl"))
            for line in path.read_bytes().splitlines()
        ]
        for way in ways
    )
    if any(
        difference(first, other) > TOLERANCE
        for first, *others in zip(*outputs, strict=True)
        for other in others
    ):
        raise SystemExit("the output depends on the workers")
    rates = {
        way: ((len(rows) - _SHARDS) / (seconds[f"{way} all"] - seconds[f"{way} few"])).tolist()
        for way in ways
    }
    return {"documents": len(rows), "load_average_before": load, **rates, **_with_threads(bench, rows)}


def _with_threads(bench: Bench, rows: list[Row]) -> Result:
    """Through `Model.predict`, on a model that has seen none of the documents."""
    outputs = {}

    def run(threads: int) -> Floats:
        model = mhan.load(_model(bench, "news"))
        model.predict(rows[:: len(rows) // _SHARDS])
        shards, start = [rows[number::_SHARDS] for number in range(_SHARDS)], time.monotonic()
        used = time.process_time()
        with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
            predicted = list(pool.map(model.predict, shards))
        seconds = np.array([time.process_time() - used, time.monotonic() - start])
        outputs[threads] = [prediction.to_dict() for shard in predicted for prediction in shard]
        return seconds

    seconds = _quickest({f"threads {count}": partial(run, count) for count in (1, 2)}, _PARALLEL_REPEATS)
    if max(map(difference, outputs[1], outputs[2])) > TOLERANCE:
        raise SystemExit("the output depends on the threads")
    return {way: (len(rows) / taken).tolist() for way, taken in seconds.items()}


def two_workers(bench: Bench) -> Table:
    """Wall time needs two idle cores. CPU time shows what a second worker costs, on a busy machine too."""
    rates = in_scratch(bench, "speed/workers", partial(_with_workers, bench))
    rows = []
    for name in ("processes", "Dask", "threads"):
        (one_by_cpu, one), (two_by_cpu, two) = rates[f"{name} 1"], rates[f"{name} 2"]
        rows.append((name, [one, two, 100 * two / one, 100 * one_by_cpu / two_by_cpu]))
    header = ["workers", "one", "two", "two, % of one", "CPU time of two, % of one"]
    return Table("workers", header, rows, "documents a second", 0, slice(2))


def _a_million(bench: Bench, scratch: Path) -> Result:
    rows = [row for corpus in SUITES["news"] for row in _rows(bench, corpus)]
    (generator := random.Random(0)).shuffle(rows)
    documents = (
        {"title": row["title"], "text": f"{row['text']} {generator.randbytes(4 * _NEW_WORDS).hex(' ', 4)}"}
        for row in islice(cycle(rows), _MILLION)
    )
    return run_mhan("predict", _model(bench, "news"), write_json_lines(scratch / "many.jsonl", documents))


def memory(bench: Bench) -> Table:
    """The news suite over and over, without languages. Made-up words keep the cache filling."""
    run = in_scratch(bench, "speed/million", partial(_a_million, bench))
    rows = [(f"{_MILLION:,}", [run["cpu_seconds"], run["megabytes"]])]
    return Table("million", ["documents", "CPU seconds", "peak MB"], rows, "MB", 0, slice(1, 2))


def _side_by_side(bench: Bench, scratch: Path) -> Result:
    config = write_json_lines(scratch / "run.yaml", [{"languages": bench.languages(_TRAINED)}])

    def train(name: str) -> float:
        return run_mhan("train", config, "--out", scratch / name, cache=scratch / f"{name}-cache")["seconds"]

    alone = train("alone")
    with ThreadPoolExecutor(2) as pool:
        return {"alone": alone, "beside another": max(pool.map(train, ("first", "second")))}


def two_trainings(bench: Bench) -> Table:
    """Wall time from process start, each with as many threads as it likes."""
    seconds = in_scratch(bench, "speed/trainings", partial(_side_by_side, bench))
    rows = [(" and ".join(_TRAINED), [*seconds.values(), seconds["beside another"] / seconds["alone"]])]
    return Table("trainings", ["corpora", *seconds, "ratio"], rows, "seconds", 1, slice(2))


if __name__ == "__main__":
    main(
        __doc__,
        {
            experiment.__name__: experiment
            for experiment in (documents_a_second, two_workers, memory, two_trainings)
        },
    )
