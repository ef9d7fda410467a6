"""The speed of `mhan predict` as a whole process, on documents that the process has not seen.

Start-up is timed apart. `against_a_peer` needs MHAN_PEER, the folder of another checkout of mhan.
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
from itertools import accumulate, cycle, islice
from pathlib import Path
from statistics import mean
from typing import NamedTuple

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

# For each language: the suite of mhan's model, and the corpora that are read. Both sides learn the first.
STREAMS = {
    "English": ("news", ("bbc/en", "newsgroups20/en")),
    "Arabic": ("news", ("sanad/ar",)),
    "Chinese": ("news", ("sogou/zh", "hkcnews/zh")),
    "Russian": ("tags", ("rt_tags/ru",)),
}
# Against another checkout, both learn one in so many of these corpora's documents, unless --full is given.
_AGAINST_A_PEER = {"newsgroups20/en": 3, "rt_tags/ru": 2, "hkcnews/zh": 5}
_CORPUS_BYTES, _SECONDS_OF_WORK = 55_000_000, 5
# Calls a module's `main` on one document twice, and then on a whole file. It prints the CPU time from the
# process's start to the first call's end, and for the later calls, from when they first open their input.
_TIMED = """
import importlib, sys, time
module, *words, one, whole = sys.argv[1:]
main, opened = importlib.import_module(module).main, {}
def note(event, arguments):
    if event == "open":
        opened.setdefault(str(arguments[0]), time.process_time())
assert not main([*words, one])
seconds = [time.process_time()]
sys.addaudithook(note)
for file in (one, whole):
    assert not main([*words, file])
    seconds.append(time.process_time() - opened[file])
print(*seconds, file=sys.stderr)
"""
_PEERS = {"fastText": 1, "fastText, bigrams": 2}
_SHARDS = 16
# Other work on the machine only ever adds time, so the quickest of several runs counts.
_PARALLEL_REPEATS = 5
_ARCHIVE = ("bbc/en", "sanad/ar", "sogou/zh", "newsgroups20/en")
_MILLION, _NEW_WORDS = 1_000_000, 10
_TRAINED = ("bbc/en", "gnad10k/de")


def _rows(bench: Bench, corpus: str) -> list[Row]:
    return [row for split in ("test", "dev", "train") for row in read_split(bench.data, corpus, split)]


def _model(bench: Bench, suite: str) -> Path:
    return bench.model(suite, bench.languages(SUITES[suite]))


def _clocks() -> Floats:
    return np.array([sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()])


def _python(words: Sequence[object], checkout: Path | None = None) -> str:
    """Run Python on one thread, and give its messages. It takes its packages from the `checkout` first."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for name in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"):
        environment.pop(name, None)
    command, quiet = [sys.executable, *map(str, words)], subprocess.DEVNULL
    run = subprocess.run(
        command, env=environment, cwd=checkout, stdout=quiet, stderr=subprocess.PIPE, text=True
    )
    if run.returncode:
        raise SystemExit(run.stderr)
    return run.stderr


def _seconds(words: Sequence[object]) -> Floats:
    """CPU time, then wall time."""
    start = _clocks()
    _python(["-m", *words])
    return _clocks() - start


class Program(NamedTuple):
    """A module with a `main`, its arguments before the file, and the fields of the documents that it gets."""

    words: Sequence[object]
    fields: tuple[str, ...] = ("id", "title", "text", "lang")
    checkout: Path | None = None


def _race(programs: Mapping[str, Program], rows: list[Row], scratch: Path) -> Result:
    """Each program's documents a second, and its start in milliseconds.

    They take turns, so that other work on the machine weighs on all alike, until each has worked for five
    seconds. Every turn is a new process, which sees no document twice.
    """
    commands, turns = {}, {name: list[list[float]]() for name in programs}
    for number, (name, (words, fields, _)) in enumerate(programs.items()):
        chosen = [{key: value for key, value in row.items() if key in fields} for row in rows]
        one = write_json_lines(scratch / f"{number}-one.jsonl", chosen[:1])
        commands[name] = ["-c", _TIMED, *words, one, write_json_lines(scratch / f"{number}.jsonl", chosen)]
    while min(sum(whole - one for _, one, whole in timings) for timings in turns.values()) < _SECONDS_OF_WORK:
        for name, program in programs.items():
            turns[name].append(
                [*map(float, _python(commands[name], program.checkout).splitlines()[-1].split())]
            )
    return {
        name: {
            "rate": (len(rows) - 1) / mean(whole - one for _, one, whole in timings),
            "start": 1000 * min(start for start, _, _ in timings),
            "turns": timings,
        }
        for name, timings in turns.items()
    }


def _stream(bench: Bench, corpora: Sequence[str]) -> list[Row]:
    """The corpora's documents, from the test split on. A large corpus is cut short."""
    rows = []
    for corpus in corpora:
        found = _rows(bench, corpus)
        sizes = accumulate(len(row["text"].encode()) for row in found)
        rows += [row for row, size in zip(found, sizes, strict=True) if size <= _CORPUS_BYTES]
    return rows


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


def _against_fasttext(bench: Bench, language: str, scratch: Path) -> Result:
    suite, corpora = STREAMS[language]
    rows, train = _stream(bench, corpora), read_split(bench.data, corpora[0], "train")
    programs = {
        name: Program(
            ["experiments.fasttext_process", _fit_fasttext(train, ngrams, scratch / f"{ngrams}.bin")]
        )
        for name, ngrams in _PEERS.items()
    }
    programs["mhan"] = Program(["mhan.cli.main", "predict", _model(bench, suite)])
    programs["mhan, detecting"] = programs["mhan"]._replace(fields=("id", "title", "text"))
    return {"documents": len(rows), **_race(programs, rows, scratch)}


def documents_a_second(bench: Bench) -> Table:
    """In CPU time, on one thread."""
    names, rows = [*_PEERS, "mhan", "mhan, detecting"], []
    for language in STREAMS:
        run = in_scratch(bench, f"speed/{language}", partial(_against_fasttext, bench, language))
        shares = (100 * run["mhan"]["rate"] / run[peer]["rate"] for peer in _PEERS)
        rates = (run[name]["rate"] for name in names)
        rows.append((language, [run["documents"], *rates, run["mhan"]["start"], *shares]))
    header = ["language", "documents", *names, "mhan's start, ms", "% of fastText", "% of bigrams"]
    return Table("speed", header, rows, "documents a second", digits=0, plotted=slice(1, 5))


def _against_a_peer(bench: Bench, corpus: str, scratch: Path) -> Result:
    every, programs = 1 if bench.full else _AGAINST_A_PEER[corpus], {}
    files = {
        split: str(
            write_json_lines(scratch / f"{split}.jsonl", read_split(bench.data, corpus, split)[::every])
        )
        for split in ("train", "dev")
    }
    # The speed does not depend on how well the network was fitted.
    config = write_json_lines(scratch / "run.yaml", [files | {"training": {"max_epochs": 1}}])
    for name, checkout in (("peer", Path(os.environ["MHAN_PEER"])), ("mhan", None)):
        if not (model := bench.out.absolute() / "models" / f"{Path(corpus).parent}-{every}-{name}").exists():
            _python(["-m", "mhan", "train", config, "--out", model], checkout)
        programs[name] = Program(["mhan.cli.main", "predict", model], checkout=checkout)
    return _race(programs, _stream(bench, [corpus]), scratch)


def against_a_peer(bench: Bench) -> Table:
    """Each checkout trains a model of its own, with its own defaults."""
    rows = []
    for corpus in _AGAINST_A_PEER:
        run = in_scratch(bench, f"speed/peer/{corpus}", partial(_against_a_peer, bench, corpus))
        peer, ours = run["peer"], run["mhan"]
        share = 100 * ours["rate"] / peer["rate"]
        rows.append((corpus, [peer["rate"], ours["rate"], share, peer["start"], ours["start"]]))
    header = ["corpus", "peer", "mhan", "% of the peer", "peer's start, ms", "mhan's start, ms"]
    return Table("speed-peer", header, rows, "documents a second", digits=0, plotted=slice(2))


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
    experiments = [documents_a_second, two_workers, memory, two_trainings]
    experiments += [against_a_peer] if "MHAN_PEER" in os.environ else []
    main(__doc__, {experiment.__name__: experiment for experiment in experiments})
