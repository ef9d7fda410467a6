"""What `mhan annotate` offers a language model, and which documents it asks about. No language model runs."""

import random
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np

import mhan
from experiments.harness import Bench, Result, Table, main
from experiments.suites import Row, read_split, split_path
from mhan.annotation.asking import annotate
from mhan.annotation.journal import Journal
from mhan.annotation.prompt import Answer, Question
from mhan.annotation.questions import Questions, read_pool
from mhan.annotation.task import Task
from mhan.data.copies import fingerprint
from mhan.data.document import Document
from mhan.data.vocabulary import Concept, Vocabulary
from mhan.evaluation.metrics import headline

BUDGET, WRONG_SHARE, ARCHIVE, SCORED = 1000, 0.2, 5000, 300
CHOICE_CORPORA = ("r8/en", "vietnamese_news/vi", "reuters21578/en")
# Each is a corpus, how many of its first training documents give the labels, and the corpora to score on.
LARGE_SETS = (("hkcnews/zh", None, ("hkcnews/zh",)), ("tib_sid/de", 12_000, ("tib_sid/de", "tib_sid/en")))


def as_documents(rows: list[Row]) -> list[Document]:
    return [Document(row["text"], row["title"], tuple(row["labels"]), row["id"], row["lang"]) for row in rows]


def vocabulary_of(rows: list[Row]) -> Vocabulary:
    return Vocabulary.of(map(Concept, sorted({label for row in rows for label in row["labels"]})))


def simulated_answer(question: Question, seed: int) -> Answer:
    """Give the true labels among the candidates, with a fifth of them replaced by wrong candidates."""
    truth, offered = question.document.labels, list(question.candidates.values())
    generator, wrong = (
        random.Random(f"{seed} {question.document.id}"),
        [label for label in offered if label not in truth],
    )
    labels = (
        generator.choice(wrong) if generator.random() < WRONG_SHARE else label
        for label in truth
        if label in offered
    )
    return Answer(tuple(dict.fromkeys(labels)))


def teach(rows: list[Row], seed: int, out: Path, *, at_random: bool) -> None:
    """Have the simulated teacher label documents of a sample of `rows`. Only it reads their labels."""
    task = Task.of(vocabulary_of(rows), None, [], one_label=all(len(row["labels"]) == 1 for row in rows))
    pool = read_pool(as_documents(random.Random(seed).sample(rows, min(ARCHIVE, len(rows)))), BUDGET)
    journal, teacher = Journal(out, "simulated"), partial(simulated_answer, seed=seed)
    if at_random:
        questions = Questions(task, pool, {}, {})
        for question in questions.about(questions.open_rows[:BUDGET]):
            journal.note_answer(question.document, teacher(question))
    else:
        annotate(task, pool, teacher, journal, BUDGET)


def choice(bench: Bench) -> Table:
    """Score the default model on test, after it has learnt the simulated teacher's answers."""

    def run(corpus: str, seed: int, way: str) -> Result:
        with TemporaryDirectory() as folder:
            teach(
                read_split(bench.data, corpus, "train"),
                seed,
                out := Path(folder, "labels.jsonl"),
                at_random=way == "random",
            )
            model = mhan.train(out, {"training.seed": seed})
        (result,) = model.evaluate(split_path(bench.data, corpus, "test"))["results"]
        return {"score": 100 * headline(result), "macro_f1": 100 * result["macro_f1"]}

    seeds, rows = range(bench.seeds or 3), []
    for corpus in CHOICE_CORPORA:
        for way in ("random", "chosen"):
            runs = [
                bench.remember(f"annotating/{corpus}/{way}-{seed}", partial(run, corpus, seed, way))
                for seed in seeds
            ]
            scores = [result["score"] for result in runs]
            rows.append(
                (f"{corpus}, {way}", [*scores, mean(scores), mean(result["macro_f1"] for result in runs)])
            )
    return Table(
        "annotating-choice", ["documents", *(f"seed {seed}" for seed in seeds), "mean", "macro-F1"], rows
    )


def offered_share(task: Task, scored: list[Document], answered: list[Document]) -> float:
    """Find the percentage of the documents' true labels that are among their candidates.

    Labels that the vocabulary lacks are left out, since no list could offer them.
    """
    by_key = {fingerprint(document): document for document in answered}
    pool = read_pool(scored, len(scored))
    questions = Questions(task, pool, by_key, by_key)
    questions.learn()
    offered = [
        label in question.candidates.values()
        for question in questions.about(np.arange(len(pool)))
        for label in question.document.labels
        if label in task.label_set.columns
    ]
    return 100 * mean(offered)


def candidates(bench: Bench) -> Table:
    """The model and the student each learn the true labels of the same 1,000 random documents."""

    def run(corpus: str, first: int | None, scored_on: tuple[str, ...]) -> Result:
        train = read_split(bench.data, corpus, "train")[:first]
        vocabulary, learnt = vocabulary_of(train), random.Random(0).sample(train, BUDGET)
        predictor = mhan.train(as_documents(learnt), {"label_set": "tags"})._predictor
        by_names, with_model = Task.of(vocabulary, None, []), Task.of(vocabulary, predictor, [])
        shares = {}
        for name in scored_on:
            test = read_split(bench.data, name, "test")[:1500]
            scored = as_documents(random.Random(0).sample(test, SCORED))
            known = [label in vocabulary.concepts for document in scored for label in document.labels]
            shares[name] = [
                len(vocabulary.concepts),
                100 * mean(known),
                offered_share(by_names, scored, []),
                offered_share(by_names, scored, as_documents(learnt)),
                offered_share(with_model, scored, []),
            ]
        return shares

    results = (bench.remember(f"annotating/candidates/{keys[0]}", partial(run, *keys)) for keys in LARGE_SETS)
    header = [
        "test documents",
        "labels",
        "in the vocabulary",
        "names alone",
        "1,000 answers",
        "model of 1,000",
    ]
    return Table(
        "annotating-candidates",
        header,
        [row for shares in results for row in shares.items()],
        plotted=slice(2, None),
    )


def names_only(bench: Bench) -> Table:
    """Score a model from the names of IPTC's 17 top topics, which `python -m data_prep iptc` writes."""

    def run() -> Result:
        model = mhan.train({"vocabulary": str(bench.data / "iptc" / "top.jsonl"), "label_set": "iptc"})
        splits = (read_split(bench.data, f"iptc_top/{lang}", "test") for lang in ("nl", "tn", "zu"))
        sampled = [row for rows in splits for row in random.Random(0).sample(rows, SCORED)]
        return {result["lang"]: result for result in model.evaluate(as_documents(sampled))["results"]}

    rows = [
        (
            lang,
            [
                result["documents"],
                100 * result["precision_at_k"]["1"],
                100 * result["macro_f1"],
                100 * max(label["support"] for label in result["per_label"].values()) / result["documents"],
            ],
        )
        for lang, result in bench.remember("annotating/names-only", run).items()
    ]
    return Table(
        "annotating-names-only",
        ["language", "documents", "first label right", "macro-F1", "commonest label"],
        rows,
        plotted=slice(1, None),
    )


if __name__ == "__main__":
    main(__doc__, {"choice": choice, "candidates": candidates, "names-only": names_only})
