"""All that a model keeps of a transformer. It is data alone, and needs no library to be loaded or stored."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import xxhash

from mhan.embeddings.embedding import Table
from mhan.kernels.checks import check_array
from mhan.system.arrays import Arrays, under

# The names of the dense layers' weights start with this.
AFTER_POOLING = "after_pooling"


@dataclass(frozen=True, eq=False)
class Transformer:
    """A text encoder. The fields' defaults are what a model that was stored without them needs."""

    # These are the contents of config.json and tokenizer.json.
    config: Mapping[str, Any]
    tokenizer: str
    # The input embeddings, and the other parameters in 16 bits.
    table: Table
    weights: Arrays
    # How the tokens' states make a passage's: names from `pooling.POOLINGS`, joined by `+`.
    pooling: str
    # The length of a passage's state.
    width: int
    # The names of the layers that follow the pooling, from `pooling.LAYERS`.
    layers: Sequence[str] = ()
    # Text that goes before each passage, and how many of a passage's first tokens the pooling leaves out.
    prefix: str = ""
    unpooled_tokens: int = 0
    # The most tokens that the encoder is meant to read, if a passage could have more.
    max_tokens: int | None = None
    # Whether it runs in torch where 8 bits would change its states too much.
    checks_rounding: bool = False

    @property
    def size(self) -> int:
        return self.table.codes.size + sum(weight.size for weight in self.weights.values())

    @cached_property
    def digest(self) -> str:
        """A hash that changes with anything that changes the exact state of some text."""
        # Released checkpoints hold this digest, so an option that is not used must leave it as it was.
        options = [list(self.layers), self.prefix, self.unpooled_tokens, self.max_tokens]
        about = [self.config, self.pooling, *(options if any(options) else [])]
        digest = xxhash.xxh3_128(json.dumps(about, sort_keys=True).encode())
        for array in (*vars(self.table).values(), *(self.weights[name] for name in sorted(self.weights))):
            digest.update(np.ascontiguousarray(array))  # type: ignore[arg-type]
        return digest.hexdigest()

    def arrays(self) -> Arrays:
        names = [field.name for field in fields(self) if field.name not in ("tokenizer", "table", "weights")]
        about = json.dumps({name: getattr(self, name) for name in names})
        return {
            "about": np.frombuffer(about.encode(), np.uint8),
            "tokenizer": np.frombuffer(self.tokenizer.encode(), np.uint8),
            **vars(self.table),
            **{f"weights.{name}": weight for name, weight in self.weights.items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        for name, array in arrays.items():
            check_array(array, name)
        return cls(
            tokenizer=arrays["tokenizer"].tobytes().decode(),
            table=Table(arrays["codes"], arrays["scales"]),
            weights=under("weights", arrays),
            **json.loads(arrays["about"].tobytes()),
        )
