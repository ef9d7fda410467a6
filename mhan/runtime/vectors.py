"""Turn documents into the vectors that the network classifies."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.kernels.ragged import Floats
from mhan.model import Route
from mhan.runtime.predictor import Predictor
from mhan.runtime.routes import Refusal


def document_vectors(predictor: Predictor, documents: Iterable[Document], label_set: str | None) -> Floats:
    """Give vectors (documents, width). A language without a label set is read under the model's first."""
    spec, router = predictor.model.spec, predictor.router
    router.check_label_set(label_set)
    first, source = next(iter(spec.label_sets)), "transformer" if spec.transformer else "network"
    network = predictor.model.network_with_heads
    width = (network.passages.layers if network.passages else network).heads[first].weight.shape[1]
    parts = [np.zeros((0, width), np.float32)]
    for batch in batches(documents):
        routed = defaultdict[Route, list[int]](list)
        for position, document in enumerate(batch):
            routes = router.routes(document, label_set)
            routes = router.routes(document, first) if isinstance(routes, Refusal) else routes
            if not isinstance(routes, Refusal):
                routed[routes[0]].append(position)
        parts.append(np.zeros((len(batch), width), np.float32))
        for route, positions in routed.items():
            on_route = [batch[position].without_addresses() for position in positions]
            with predictor.backend.batch(route.lang, on_route, spec.reading(route)) as read:
                parts[-1][positions] = read.vectors(source)
    return np.concatenate(parts)
