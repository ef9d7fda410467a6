"""Help a language with few documents to lean on the shared layers, where it would otherwise memorise."""

from dataclasses import replace

import numpy as np

from mhan.data.targets import Targets
from mhan.embeddings.tokenised import read_tokens
from mhan.model import ModelSpec
from mhan.text.word_cache import WordCache
from mhan.training.examples import Examples


def low_resource_languages(spec: ModelSpec) -> list[str]:
    return [
        lang
        for lang in spec.trained_languages
        if spec.languages[lang].documents < spec.config.training.scarce_below
    ]


def as_low_resource(examples: Examples, spec: ModelSpec) -> Examples:
    """Each label that the documents have gains its own name as one more document."""
    lang, documents, targets = examples.make_batch.lang, examples.documents, dict(examples.targets)
    for name, set_targets in examples.targets.items():
        label_set, embedding, present = (
            spec.label_sets[name],
            spec.embedding(lang),
            np.flatnonzero(set_targets.support),
        )
        segmented = WordCache(lang).segment(label_set.named_documents(lang))
        documents += (
            read_tokens(segmented, embedding, spec.config.model).with_lasting_ids(embedding).select(present)
        )
        for other in targets:
            labels = [[label_set.labels[column]] if other == name else None for column in present]
            targets[other] += Targets.of(labels, spec.label_sets[other])
    return replace(examples, documents=documents, targets=targets, low_resource=True)
