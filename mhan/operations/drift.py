"""Measure whether documents differ from those that a model has learnt. No label is needed.

Hotelling's test compares the average of their mean embeddings with that of the training documents, along the
principal axes of the latter.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import chdtrc

from mhan.data.copies import fingerprint
from mhan.data.document import Document
from mhan.data.findings import Finding
from mhan.data.findings import documents as counted
from mhan.decision.statistics import EmbeddingStatistics
from mhan.kernels.ragged import Floats
from mhan.model import TrainedModel
from mhan.runtime.mean_embeddings import read_mean_embeddings
from mhan.runtime.routes import Router
from mhan.text.words import has_content

# A language is judged only if it has this many documents. Beyond the second number, they are sampled.
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 20, 2000
_SIGNIFICANCE = 0.001
# Enough documents make any shift significant, so it must also be this many standard deviations.
_LEAST_SHIFT = 0.5


def measure_drift(model: TrainedModel, documents: Iterable[Document]) -> list[dict[str, Any]]:
    """Give each language's number of `documents`, its `shift` and whether it has `drifted`, or else
    `why_not`."""
    router, generator, counts = Router(model.spec), random.Random(0), Counter[str]()
    samples: defaultdict[str, list[Document]] = defaultdict(list)
    for document in map(Document.without_addresses, documents):
        if not document.error and has_content(document.full_text):
            lang = router.language(document)
            counts[lang] += 1
            place = counts[lang] - 1 if counts[lang] <= _MOST_DOCUMENTS else generator.randrange(counts[lang])
            if place < _MOST_DOCUMENTS:
                samples[lang][place : place + 1] = [Document(document.text, document.title)]
    return [
        {"lang": lang, "documents": counts[lang], **_verdict(model, lang, sample)}
        for lang, sample in samples.items()
    ]


def drift_findings(entries: list[dict[str, Any]]) -> list[Finding]:
    findings = [
        Finding(
            "drift",
            True,
            f"{entry['lang']}: the {counted(entry['documents'])} have drifted from what the model learnt, by "
            f"{entry['shift']:.1f} standard deviations, so it may be less accurate on them; teach it with "
            "`mhan review` and `mhan extend`, and run `mhan calibrate` on a sample of such documents.",
        )
        for entry in entries
        if entry["drifted"]
    ]
    for why in dict.fromkeys(entry["why_not"] for entry in entries if entry["why_not"]):
        languages = ", ".join(entry["lang"] for entry in entries if entry["why_not"] == why)
        findings.append(Finding("drift_unknown", False, f"{languages}: drift was not measured, since {why}."))
    if steady := [entry["lang"] for entry in entries if entry["drifted"] is False]:
        findings.append(Finding("no_drift", False, f"{', '.join(steady)}: no sign of drift from the model."))
    return findings


def _verdict(model: TrainedModel, lang: str, documents: list[Document]) -> dict[str, Any]:
    unknown = {"shift": None, "drifted": None}
    if lang not in model.spec.trained_languages:
        return unknown | {"why_not": "the model was not trained on the language"}
    if not (of_runs := [run for run in model.statistics.embeddings.get(lang, ()) if len(run.axes)]):
        why = "the model is from an earlier release or had too few documents, and so has no statistics; "
        return unknown | {"why_not": why + "`mhan train` stores them"}
    means = read_mean_embeddings(
        model.spec.embedding(lang), {fingerprint(document): document for document in documents}.values()
    )
    if len(means) < _FEWEST_DOCUMENTS:
        return unknown | {"why_not": f"that takes {_FEWEST_DOCUMENTS} different documents"}
    # Documents like those of any one run are known to the model.
    drifted, shift = min(_compare(run, means) for run in of_runs)
    return {"shift": shift, "drifted": drifted, "why_not": None}


def _compare(run: EmbeddingStatistics, means: Floats) -> tuple[bool, float]:
    """Say whether the documents have drifted, and how far their average has moved beyond what chance
    gives."""
    square = float(np.square(run.axes @ (means.mean(axis=0) - run.mean)).sum())
    noise = 1 / len(means) + 1 / run.documents
    shift = max(square - len(run.axes) * noise, 0) ** 0.5
    return bool(shift >= _LEAST_SHIFT and chdtrc(len(run.axes), square / noise) < _SIGNIFICANCE), shift
