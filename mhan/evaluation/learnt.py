"""Notice that documents to score are ones that the model has learnt, as a store's answers soon are."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from mhan.data.copies import mark_copies
from mhan.data.document import Document
from mhan.model import TrainedModel

# Only the first documents are looked at. Any test set has a few copies of training texts.
_FIRST_DOCUMENTS, _TOLERATED_SHARE = 200, 0.1

logger = logging.getLogger(__name__)


def warning_of_learnt(model: TrainedModel, documents: Iterable[Document]) -> Iterator[Document]:
    """Pass all the documents on."""
    stream = iter(documents)
    first = list(islice(stream, _FIRST_DOCUMENTS))
    learnt = sum(is_learnt for _, is_learnt, _ in mark_copies(first, model.statistics.hashes))
    if learnt > _TOLERATED_SHARE * len(first):
        logger.warning(
            "the model has learnt %d of the first %d documents, so its scores flatter it", learnt, len(first)
        )
    return chain(first, stream)
