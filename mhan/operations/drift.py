"""Measure whether documents differ from those that a model has learnt. No label is needed.

Hotelling's test compares the average of their mean embeddings with that of the training documents, along the
principal axes of the latter. A table that was learnt from those documents has no meaningful vector for a new
word, so the share of new words is tested too.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import chdtrc

from mhan.data.copies import fingerprint
from mhan.data.document import Document
from mhan.data.findings import Finding, counted
from mhan.decision.statistics import EmbeddingStatistics, TermStatistics
from mhan.kernels.ragged import Floats
from mhan.model import TrainedModel
from mhan.operations.discover.boilerplate import plain_openings
from mhan.operations.discover.bursts import SEED_RISE, Bursts
from mhan.operations.discover.naming import telling_phrases
from mhan.runtime.mean_embeddings import read_mean_embeddings
from mhan.runtime.routes import Router
from mhan.runtime.terms import document_frequencies, term_counts
from mhan.text.words import has_content

# A language is judged only if it has this many documents. Beyond the second number, they are sampled.
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 20, 2000
_SIGNIFICANCE = 0.001
# Enough documents make any shift significant, so it must also be this many standard deviations.
_LEAST_SHIFT = 0.5
# Documents have also drifted if this share of their words are new to the model and common among them.
_LEAST_NEW_SHARE = 0.05
# A finding names so many words. Each is in this share of the documents, and in so many.
_MOST_WORDS, _LEAST_WORD_SHARE, _FEWEST_WITH_WORD = 5, 0.02, 4


def measure_drift(model: TrainedModel, documents: Iterable[Document]) -> list[dict[str, Any]]:
    """Give each language's number of `documents`, its `shift` and `new_word_share`, whether it has
    `drifted` and the `words` that have risen, or else `why_not`."""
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
            f"{entry['lang']}: the {counted(entry['documents'])} have drifted from what the model learnt, "
            f"{_how_far(entry)}, so it may be less accurate on them; teach it with "
            "`mhan review` and `mhan extend`, and run `mhan calibrate` on a sample of such documents."
            + _in_words(entry["words"]),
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
    unknown: dict[str, Any] = {"shift": None, "new_word_share": None, "drifted": None, "words": []}
    if lang not in model.spec.trained_languages:
        return unknown | {"why_not": "the model was not trained on the language"}
    if not (of_runs := [run for run in model.statistics.embeddings.get(lang, ()) if len(run.axes)]):
        why = "the model is from an earlier release or had too few documents, and so has no statistics; "
        return unknown | {"why_not": why + "`mhan train` stores them"}
    distinct = list({fingerprint(document): document for document in documents}.values())
    means = read_mean_embeddings(model.spec.embedding(lang), distinct)
    if len(means) < _FEWEST_DOCUMENTS:
        return unknown | {"why_not": f"that takes {_FEWEST_DOCUMENTS} different documents"}
    # Documents like those of any one run are known to the model.
    drifted, shift = min(_compare(run, means) for run in of_runs)
    verdict = unknown | {"shift": shift, "drifted": drifted, "why_not": None}
    if reference := model.statistics.terms.get(lang):
        openings = plain_openings(distinct)
        bursts = Bursts.of(openings, reference, max(_LEAST_WORD_SHARE * len(openings), _FEWEST_WITH_WORD))
        verdict["new_word_share"] = share = _new_word_share(openings, bursts, reference)
        if drifted or share >= _LEAST_NEW_SHARE:
            verdict |= {"drifted": True, "words": _risen_words(openings, lang, bursts)}
    return verdict


def _new_word_share(openings: list[Document], bursts: Bursts, reference: TermStatistics) -> float:
    """Any sample has many words that training lacked, so only those count that are too common for chance."""
    is_new = (reference.rates_of(bursts.terms) == 0) & (bursts.rises >= SEED_RISE)
    return float(bursts.frequencies[is_new].sum() / max(document_frequencies(openings).sum(), 1))


def _risen_words(openings: list[Document], lang: str, bursts: Bursts) -> list[dict[str, Any]]:
    """Each `word` with the `share` of the documents that have its rarest term, and the `usual_share`."""
    weights = bursts.frequencies * np.log(bursts.rises)
    words = telling_phrases(openings, lang, bursts.terms, weights)[:_MOST_WORDS]
    entries = []
    for word, counts in ((word, next(term_counts([Document(word)]))) for word in words):
        places = np.flatnonzero(np.isin(bursts.terms, counts.indices))
        rarest = places[bursts.frequencies[places].argmin()]
        share, usual = bursts.frequencies[rarest] / len(openings), bursts.usual[rarest]
        entries.append({"word": word, "share": round(float(share), 4), "usual_share": round(float(usual), 4)})
    return entries


def _how_far(entry: dict[str, Any]) -> str:
    if entry["shift"] < _LEAST_SHIFT:
        return f"since {entry['new_word_share']:.0%} of their words are new"
    return f"by {entry['shift']:.1f} standard deviations"


def _in_words(words: list[dict[str, Any]]) -> str:
    shares = ", ".join(
        f'"{entry["word"]}" (in {entry["share"]:.0%} of them, and {entry["usual_share"]:.1%} before)'
        for entry in words
    )
    return f" They speak more of {shares}; `mhan discover` looks for new subjects." if words else ""


def _compare(run: EmbeddingStatistics, means: Floats) -> tuple[bool, float]:
    """Say whether the documents have drifted, and how far their mean has moved beyond chance."""
    square = float(np.square(run.axes @ (means.mean(axis=0) - run.mean)).sum())
    noise = 1 / len(means) + 1 / run.documents
    shift = max(square - len(run.axes) * noise, 0) ** 0.5
    return bool(shift >= _LEAST_SHIFT and chdtrc(len(run.axes), square / noise) < _SIGNIFICANCE), shift
