"""The transformer on a CPU: ONNX Runtime with 8-bit weights. The graph is kept in the cache."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mhan.embeddings.embedding import Table
from mhan.errors import MhanError, import_extra
from mhan.kernels.ragged import Floats, Ints
from mhan.scorers.transformer.centring import relative_error
from mhan.scorers.transformer.module import PassageEncoder, first_line
from mhan.scorers.transformer.passages import Cutter
from mhan.scorers.transformer.pretrained import Transformer
from mhan.system import arrays
from mhan.system.files import temporary_folder

_OPSET = 20
# The graph is used if it moves states by at most this share of their spread.
_LARGEST_ERROR = 0.3

logger = logging.getLogger(__name__)


class QuantisedEncoder:
    """Runs the graph on one passage at a time, since the rounding depends on all that is read together."""

    def __init__(self, table: Table, graph: bytes) -> None:
        self._table, self._session = table, _session(graph)

    def __call__(self, ids: Ints) -> Floats:
        """Turn one passage's token ids into its state (width,). Several threads may call this at once."""
        return self._session.run(None, {"vectors": self._table[ids][None]})[0][0]


def quantised_encoder(transformer: Transformer) -> QuantisedEncoder | None:
    """Load the 8-bit encoder, or give None if it cannot be converted or its states would suffer."""
    name = f"checked-graph-{transformer.digest}"
    if not (cached := arrays.read_cached("transformers", name)):
        logger.info("Converting the transformer to 8 bits, once")
        try:
            graph, error = _convert(transformer)
        except MhanError:
            raise
        except Exception as failure:  # Each library has its own kinds. The cause may pass, so none is cached.
            logger.warning(
                "the transformer runs in torch, since it has no 8-bit form (%s)", first_line(failure)
            )
            return None
        cached = {"graph": np.frombuffer(graph, np.uint8), "error": np.array([error])}
        arrays.write_cached("transformers", name, cached)
    if transformer.checks_rounding and not cached["error"][0] <= _LARGEST_ERROR:
        logger.info("The transformer runs in torch, since 8 bits would blur its states")
        return None
    return QuantisedEncoder(transformer.table, cached["graph"].tobytes())


def _runtime(module: str = "onnxruntime") -> Any:
    # ONNX Runtime would report its use to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_extra(module, "transformer")


def _session(graph: bytes) -> Any:
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    # On a CPU that fused operation is slower than the two which it replaces.
    return runtime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


@torch.no_grad()
def _convert(transformer: Transformer) -> tuple[bytes, float]:
    """Make the 8-bit graph, and measure how far it moves states relative to their spread."""
    quantization = _runtime("onnxruntime.quantization")
    encoder = PassageEncoder(transformer).requires_grad_(False)
    encoder.model.set_attn_implementation("eager")
    encoder.forward = encoder.encode  # type: ignore[assignment,method-assign]
    # Their lengths differ, which shows whether the graph serves other lengths than the one it was traced on.
    passages = Cutter(transformer).trial_passages()
    vectors = [torch.from_numpy(transformer.table[ids])[None] for ids in passages]
    with temporary_folder() as folder, _without_advice():
        exact, rounded = Path(folder) / "exact.onnx", Path(folder) / "rounded.onnx"
        torch.onnx.export(
            encoder, (vectors[0],), exact, input_names=["vectors"], dynamic_axes={"vectors": {1: "tokens"}},
            opset_version=_OPSET, dynamo=False,
        )  # fmt: skip
        # Without `reduce_range`, sums overflow on processors that lack VNNI.
        quantization.quantize_dynamic(
            exact, rounded, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
        )
        graph = rounded.read_bytes()
    states = np.array([*map(QuantisedEncoder(transformer.table, graph), passages)])
    return graph, relative_error(states, torch.cat([*map(encoder.encode, vectors)]).numpy())


@contextmanager
def _without_advice() -> Iterator[None]:
    """Silence the quantiser, whose logging would add a handler to a root logger that has none."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.removeHandler(handler)
