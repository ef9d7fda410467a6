"""Run any network through torch. Recurrent encoders, sparse attention, max pooling and length limits need
this."""

import numpy as np
import torch

from mhan.augmented.batch import BatchMaker
from mhan.augmented.conversion import from_weights
from mhan.augmented.network import AugmentedMHAN
from mhan.embeddings.tokenised import read_tokens
from mhan.kernels.ragged import Flags, Floats, budgeted
from mhan.model import ModelSpec, Reading
from mhan.model.weights import NetworkWeights
from mhan.system.devices import Device, naming_full_gpu
from mhan.text.word_cache import Segmented

_BATCH_TOKENS = 32_768


@naming_full_gpu()
def load_network(spec: ModelSpec, weights: NetworkWeights, device: Device | None = None) -> AugmentedMHAN:
    return from_weights(spec, weights).to((device or Device()).name)


class TorchReader:
    def __init__(self, network: AugmentedMHAN, reading: Reading) -> None:
        self._network, self._reading = network, reading

    @naming_full_gpu()
    @torch.inference_mode()
    def __call__(self, segmented: Segmented) -> tuple[Floats, Flags]:
        """Give document vectors (documents, width), and flag the documents that have a token."""
        network, reading = self._network, self._reading
        read = read_tokens(segmented, network.spec.embeddings[reading.embedding].embedding, network.settings)
        make_batch = BatchMaker(reading.lang, (), read.vectors, network.residual_tokens(reading))
        sizes = read.documents.token_counts
        vectors = np.zeros((len(sizes), network.output_size), np.float32)
        # Documents of like length keep a recurrent encoder's steps full.
        order = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
        for part in budgeted(sizes[order].tolist(), _BATCH_TOKENS, len(order)):
            batch = make_batch(read.documents.select(order[part])).map(
                lambda tensor: tensor.to(network.device)
            )
            vectors[order[part]] = network(batch).documents.numpy(force=True)
        return vectors, sizes > 0
