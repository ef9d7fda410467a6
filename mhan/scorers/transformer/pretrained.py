"""All that a model keeps of a transformer. It is data alone, and needs no library to be loaded or stored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import xxhash

from mhan.embeddings.embedding import Table
from mhan.system.arrays import Arrays, under

Pooling = Literal["first", "mean"]


@dataclass(frozen=True, eq=False)
class Transformer:
    """`config` and `tokenizer` are as in config.json and tokenizer.json. `table` has the input embeddings,
    and `weights` the other parameters in 16 bits. `pooling` says which tokens' states make a passage's."""

    config: Mapping[str, Any]
    tokenizer: str
    table: Table
    weights: Arrays
    pooling: Pooling
    width: int

    @property
    def size(self) -> int:
        return self.table.codes.size + sum(own.size for own in self.weights.values())

    @cached_property
    def digest(self) -> str:
        """Changes with anything that changes the state of some token ids."""
        digest = xxhash.xxh3_128(json.dumps([self.config, self.pooling], sort_keys=True).encode())
        for array in (*vars(self.table).values(), *(self.weights[name] for name in sorted(self.weights))):
            digest.update(np.ascontiguousarray(array))  # type: ignore[arg-type]
        return digest.hexdigest()

    def arrays(self) -> Arrays:
        about = json.dumps({"config": self.config, "pooling": self.pooling, "width": self.width})
        return {
            "about": np.frombuffer(about.encode(), np.uint8),
            "tokenizer": np.frombuffer(self.tokenizer.encode(), np.uint8),
            **vars(self.table),
            **{f"weights.{name}": own for name, own in self.weights.items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(
            tokenizer=arrays["tokenizer"].tobytes().decode(),
            table=Table(arrays["codes"], arrays["scales"]),
            weights=under("weights", arrays),
            **json.loads(arrays["about"].tobytes()),
        )
