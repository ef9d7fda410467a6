"""The transformer on a CPU: ONNX Runtime with 8-bit weights. The graph is kept in the cache."""

import logging
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mhan.errors import MhanError, import_extra
from mhan.kernels.ragged import Floats, Ints
from mhan.scorers.transformer.pretrained import Transformer
from mhan.system import arrays

_OPSET = 20
# A graph is traced on one length and tried on another, to show that it serves any.
_TRACED_TOKENS, _TRIED_TOKENS = 24, 40
_LEAST_COSINE = 0.999

logger = logging.getLogger(__name__)


class QuantisedEncoder:
    """It reads one passage at a time, since the rounding depends on all that is read together."""

    def __init__(self, transformer: Transformer) -> None:
        self._table = transformer.table
        cached = arrays.read_cached("transformers", f"graph-{transformer.digest}")
        if not cached:
            logger.info("Converting the transformer to 8 bits, once")
            cached = {"graph": np.frombuffer(_convert(transformer), np.uint8)}
            arrays.write_cached("transformers", f"graph-{transformer.digest}", cached)
        self._session = _session(cached["graph"].tobytes())

    def __call__(self, ids: Ints) -> Floats:
        """(tokens,) -> (width,). Threads may call it together."""
        return self._session.run(None, {"vectors": self._table[ids][None]})[0][0]


def _session(graph: bytes | Path) -> Any:
    # ONNX Runtime would report its use to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = import_extra("onnxruntime", "transformer")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    # On a CPU that fused operation is slower than the two which it replaces.
    return runtime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


def _convert(transformer: Transformer) -> bytes:
    import torch

    from mhan.scorers.transformer.module import PassageEncoder

    encoder = PassageEncoder(transformer).requires_grad_(False)
    encoder.model.set_attn_implementation("eager")
    encoder.forward = encoder.encode  # type: ignore[assignment,method-assign]
    traced, tried = (
        torch.from_numpy(transformer.table[np.linspace(0, len(transformer.table) - 1, count, dtype=int)])[
            None
        ]
        for count in (_TRACED_TOKENS, _TRIED_TOKENS)
    )
    with tempfile.TemporaryDirectory(prefix="mhan-") as folder, _without_advice():
        exact, rounded = Path(folder) / "exact.onnx", Path(folder) / "rounded.onnx"
        try:
            torch.onnx.export(
                encoder, (traced,), exact, input_names=["vectors"], dynamic_axes={"vectors": {1: "tokens"}},
                opset_version=_OPSET, dynamo=False,
            )  # fmt: skip
            state = _session(exact).run(None, {"vectors": tried.numpy()})[0][0]
            if state @ encoder.encode(tried)[0].numpy() < _LEAST_COSINE:
                raise ValueError("its graph gives other states")
            # Without `reduce_range`, sums overflow on processors that lack VNNI.
            import_extra("onnxruntime.quantization", "transformer").quantize_dynamic(
                exact, rounded, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
            )
        except MhanError:
            raise
        except Exception as error:  # Each library has its own kinds.
            reason = str(error).strip().partition("\n")[0]
            raise MhanError(
                f"this transformer cannot run in 8 bits ({reason}); set `model.transformer.quantise: false`"
            ) from None
        return rounded.read_bytes()


@contextmanager
def _without_advice() -> Iterator[None]:
    """The quantiser logs through the root logger, which would give that a handler if it has none."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.removeHandler(handler)
