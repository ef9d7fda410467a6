"""Help a language with few documents to lean on the shared layers, where it would otherwise memorise."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mhan.embeddings.embedding import Embedding
from mhan.embeddings.tokenised import Tokenised, TokenTable
from mhan.storage.manifest import Manifest
from mhan.text.vocabulary import Vocabulary
from mhan.training.examples import Examples
from mhan.training.label_names import named_documents


def scarce_languages(manifest: Manifest) -> list[str]:
    below = manifest.config["training"]["scarce_below"]
    return [lang for lang, language in manifest.languages.items() if 0 < language.documents < below]


def as_scarce(examples: Examples, embedding: Embedding, settings: Mapping[str, Any]) -> Examples:
    """Each label that the documents have gains its own name as one more."""
    labels = sorted({label for own in examples.labels for label in own})
    segmented = Vocabulary(examples.make_batch.lang).segment(named_documents(labels))
    names, _ = TokenTable(embedding).tokenise_for_training(segmented).as_read(settings)
    own = examples.documents
    documents = Tokenised(
        np.concatenate([own.ids, names.ids]),
        np.concatenate([own.sentence_lengths, names.sentence_lengths]),
        np.concatenate([own.document_lengths, names.document_lengths]),
    )
    return replace(
        examples, documents=documents, labels=examples.labels + [(label,) for label in labels], scarce=True
    )
