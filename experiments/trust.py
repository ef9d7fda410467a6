"""Does `mhan calibrate` keep its promise, and does `--auto` turn away what it should?"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_lowercase

import numpy as np

import mhan
from experiments.harness import Bench, Table, main
from experiments.suites import SUITES, Row, read_split, split_path
from mhan.data.document import Document, ReadOptions
from mhan.decision.bounds import Claims, Ladder
from mhan.decision.scores import sigmoid
from mhan.io.objects import read_objects
from mhan.kernels.ragged import Flags
from mhan.model import Classifier, Route
from mhan.operations.calibrate import Sample, certify, samples
from mhan.runtime.predictor import Predictor, Read

PRECISION, CONFIDENCE = 0.95, 0.9
TOPICS = ["topics5/en", "topics5/ar", "topics5/zh"]
# The classes of each source that topics5 leaves out.
UNSEEN = {
    "en": ("masakhanews/en", {"health"}),
    "ar": ("sanad/ar", {"Medical", "Religion"}),
    "zh": ("sogou/zh", {"健康", "旅游", "教育", "招聘", "军事"}),
}
# Model-written.
PLACEHOLDERS = [
    "TEST DO NOT PUBLISH", "Headline goes here", "xxx", "TBD", "Untitled draft 2", "Embargoed until 10:00",
    "Please enable JavaScript to view this page.",
    "We use cookies. Accept all. Manage settings. Privacy policy.",
    "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor incididunt ut labore.",
    "Error 503: Service Unavailable", "function f(a, b) { return a.map(x => x + b); }",
    "此页面不存在", "نص تجريبي",
]  # fmt: skip


def topics_model(bench: Bench) -> mhan.Model:
    """One label set over English, Arabic and Chinese."""
    return mhan.load(bench.model("topics5-three", bench.languages(TOPICS, label_set="topics")))


def held_out(bench: Bench, corpus: str) -> list[Row]:
    splits = [split for split in ("dev", "test") if split_path(bench.data, corpus, split).exists()]
    return [row for split in splits for row in read_split(bench.data, corpus, split)]


def simulated(bench: Bench) -> Table:
    """A label is right with its probability, less some `noise` that the probabilities do not show."""
    generator, rows = np.random.default_rng(0), []
    for name, centre, noise in [("easy", 3.5, 0), ("hard", 2.2, 0), ("overconfident", 3.5, 0.03)]:
        population = np.sort(sigmoid(generator.normal(centre, 2.2, 200_000)))[::-1]
        precisions = (1 - noise) * population.cumsum() / np.arange(1, len(population) + 1)
        for size in (200, 500, 2000):
            given = []
            for _ in range(1000):
                chances = generator.choice(population, size)
                claims = Claims(np.arange(size), chances, generator.random(size) < (1 - noise) * chances)
                threshold = Ladder(claims).threshold(PRECISION, CONFIDENCE)
                given.append(np.searchsorted(-population, -(threshold or 2)))
            holds = [count == 0 or precisions[count - 1] >= PRECISION for count in given]
            shares = holds, np.divide(given, len(population)), precisions >= PRECISION
            rows.append((f"{name}, {size} documents", [100 * float(np.mean(values)) for values in shares]))
    return Table("trust-simulated", ["scores", "holds", "labelled", "best possible"], rows, "percent")


def _sample(model: mhan.Model, rows: list[Row]) -> tuple[Route, Sample]:
    (pair,) = samples(model._predictor, read_objects(rows, ReadOptions(need_labels=True)), None).items()
    return pair


def _calibrated(
    model: mhan.Model, route: Route, sample: Sample, size: int, draws: int
) -> Iterator[tuple[Classifier, Sample]]:
    """Calibrations on `size` random documents, each with the rest."""
    generator = np.random.default_rng(0)
    for _ in range(draws):
        first, rest = map(sample.select, np.split(generator.permutation(len(sample.labels)), [size]))
        yield certify(model._stored, route, first, PRECISION, CONFIDENCE).classifier, rest


def _decide(classifier: Classifier, scored: Sample | Read) -> tuple[Flags, list[str | None]]:
    decision = classifier.vouch(scored.scores, scored.traits)
    return decision.decided, decision.abstained or []


def _draws(model: mhan.Model, route: Route, sample: Sample, size: int, draws: int) -> list[float | None]:
    """How often there is a threshold, how often the precision is then reached, and the share labelled."""
    reached, shares = [], []
    for classifier, rest in _calibrated(model, route, sample, size, draws):
        if classifier.guarantee:
            given, _ = _decide(classifier, rest)
            reached.append(rest.truth[given].sum() >= PRECISION * given.sum())
            shares.append(given.any(axis=1).mean())
    return [
        100 * len(reached) / draws,
        100 * np.mean(reached) if reached else None,
        100 * sum(shares) / draws,
    ]


def _halvings(bench: Bench, name: str, model: mhan.Model, corpora: Sequence[str], draws: int) -> Table:
    rows = []
    for corpus in corpora:
        documents = held_out(bench, corpus)
        route, sample = _sample(model, documents)
        count = len(sample.labels)
        with_500 = _draws(model, route, sample, 500, draws // 4)[2] if count >= 570 else None
        best = model.calibrate(documents).evaluate(documents)["results"][0]["automation"]["share"]
        rows.append(
            (corpus, [count // 2, *_draws(model, route, sample, count // 2, draws), with_500, 100 * best])
        )
    header = [
        "corpus",
        "documents",
        "has a threshold",
        "then reached",
        "labelled",
        "labelled, from 500",
        "best possible",
    ]
    return Table(f"trust-{name}", header, rows, "percent", 0, slice(1, None))


def news(bench: Bench) -> Table:
    model = mhan.load(bench.model("news", bench.languages(SUITES["news"])))
    return _halvings(bench, "news", model, SUITES["news"], 200)


def tags(bench: Bench) -> Table:
    model = mhan.load(bench.model("tags", bench.languages(SUITES["tags"])))
    return _halvings(bench, "tags", model, SUITES["tags"], 200 if bench.full else 12)


def zero_shot(bench: Bench) -> Table:
    corpora = [f"topics5/{lang}" for lang in ("de", "fa", "fr", "sw")]
    return _halvings(bench, "zero-shot", topics_model(bench), corpora, 200)


def _junk(articles: list[Row]) -> list[str]:
    generator = random.Random(1)

    def words(alphabet: str, count: int) -> str:
        return " ".join("".join(generator.choices(alphabet, k=generator.randint(2, 9))) for _ in range(count))

    noise = [
        words(alphabet, count)
        for alphabet in (ascii_lowercase, "0123456789,.")
        for count in (3, 30, 100, 400)
    ]
    return [
        *PLACEHOLDERS,
        *(f"{placeholder} " * 30 for placeholder in PLACEHOLDERS),
        *noise,
        *(row["text"] for row in articles),
    ]


def unfamiliar(bench: Bench) -> Table:
    """The mean over halvings of the held-out documents, of which one half calibrates and the other is
    ordinary. Junk includes ten Somali articles, declared as the language."""
    model, rows = topics_model(bench), []
    junk = [Document(text) for text in _junk(read_split(bench.data, "masakhanews/so", "test")[:10])]
    for lang, (source, classes) in UNSEEN.items():
        route, sample = _sample(model, held_out(bench, f"topics5/{lang}"))
        unseen = [row for row in read_split(bench.data, source, "test") if row["labels"][0] in classes]
        others = [
            model._predictor.read([replace(document, lang=lang) for document in documents], traits=True)[0][0]
            for documents in (junk, [Document(row["text"], row["title"]) for row in unseen])
        ]
        shares = []
        for classifier, rest in _calibrated(model, route, sample, len(sample.labels) // 2, 20):
            if classifier.guarantee:
                ordinary = _decide(classifier, rest)[1]
                answers = [_decide(classifier, other)[1] for other in others]
                labelled = [reasons.count(None) / len(reasons) for reasons in (ordinary, *answers)]
                shares.append([ordinary.count("unfamiliar") / len(ordinary), *labelled])
        rows.append((lang, (100 * np.mean(shares, axis=0)).tolist()))
    header = [
        "language",
        "ordinary: unfamiliar",
        "ordinary: labelled",
        "junk: labelled",
        "other subjects: labelled",
    ]
    return Table("trust-unfamiliar", header, rows, "percent")


def drifted(bench: Bench) -> Table:
    """A model of topics5 in English is calibrated on its dev split. Newer articles come as a file, and one
    at a time, as they do to the server."""
    model = mhan.load(bench.model("topics5-en", bench.languages(["topics5/en"])))
    model, rows = model.calibrate(read_split(bench.data, "topics5/en", "dev")), []
    usual, newer = (read_split(bench.data, corpus, "test") for corpus in ("topics5/en", "masakhanews/en"))
    by_label = sorted(usual, key=lambda row: row["labels"])
    for name, articles in (
        ("topics5", usual),
        ("topics5, sorted by label", by_label),
        ("masakhanews", newer),
    ):
        live, documents = Predictor(model._stored), list(read_objects(articles, ReadOptions()))
        ways = {
            "each alone": [model.predict(document, auto=True)[0] for document in documents],
            "a file": model.predict(documents, auto=True),
            "a stream": [live.predict([document], auto=True, live=True)[0] for document in documents],
        }
        for way, predictions in ways.items():
            right = [
                label.replace("culture", "entertainment") in row["labels"] or label in row["labels"]
                for prediction, row in zip(predictions, articles, strict=True)
                for label in prediction.labels
            ]
            withheld = [prediction.abstained == "drifted" for prediction in predictions]
            shares = len(right) / len(articles), np.mean(right), np.mean(withheld)
            rows.append((f"{name}: {way}", [100 * float(share) for share in shares]))
    return Table("trust-drifted", ["articles", "labelled", "right", "drifted"], rows, "percent")


if __name__ == "__main__":
    main(
        __doc__,
        {
            experiment.__name__: experiment
            for experiment in (simulated, news, tags, zero_shot, unfamiliar, drifted)
        },
    )
