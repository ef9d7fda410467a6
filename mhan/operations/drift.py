"""Have documents moved away from those that a model learnt? No label is needed.

Hotelling's test compares their mean embeddings' mean with the training documents', along the main axes of
those.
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

# The fewest documents that a language is judged on, and the size of the sample.
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 20, 2000
_SIGNIFICANCE = 0.001
# Enough documents make any shift significant, so it must also be this many standard deviations.
_LEAST_SHIFT = 0.5


def measure_drift(model: TrainedModel, documents: Iterable[Document]) -> list[dict[str, Any]]:
    """For each language, its `documents`, their `shift` and whether they have `drifted`, or `why_not`."""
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
    if not (spreads := [spread for spread in model.statistics.embeddings.get(lang, ()) if len(spread.axes)]):
        why = "the model is from an earlier release or had too few documents, and so has no statistics; "
        return unknown | {"why_not": why + "`mhan train` stores them"}
    means = read_mean_embeddings(
        model.spec.embedding(lang), {fingerprint(document): document for document in documents}.values()
    )
    if len(means) < _FEWEST_DOCUMENTS:
        return unknown | {"why_not": f"that takes {_FEWEST_DOCUMENTS} different documents"}
    # Documents like those of any one run are known to the model.
    drifted, shift = min(_compare(spread, means) for spread in spreads)
    return {"shift": shift, "drifted": drifted, "why_not": None}


def _compare(spread: EmbeddingStatistics, means: Floats) -> tuple[bool, float]:
    """The shift is the distance between the means, less what chance alone would give."""
    square = float(np.square(spread.axes @ (means.mean(axis=0) - spread.mean)).sum())
    noise = 1 / len(means) + 1 / spread.documents
    shift = max(square - len(spread.axes) * noise, 0) ** 0.5
    return bool(shift >= _LEAST_SHIFT and chdtrc(len(spread.axes), square / noise) < _SIGNIFICANCE), shift
