"""Carry a step's tensors from a worker to a device in one buffer for each dtype."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from mhan.embeddings.embedding import Table
from mhan.kernels.ragged import Ints
from mhan.training.examples import LabelledBatch


@dataclass
class Packed:
    """`outlines` are the batches with meta tensors, which have only a shape and a dtype. `buffers` hold
    their numbers end to end."""

    outlines: list[LabelledBatch]
    buffers: dict[torch.dtype, Tensor]
    chosen: Ints | None

    @classmethod
    def of(cls, batches: Sequence[LabelledBatch], chosen: Ints | None) -> Self:
        flat: defaultdict[torch.dtype, list[Tensor]] = defaultdict(list)

        def outline(tensor: Tensor) -> Tensor:
            flat[tensor.dtype].append(tensor.flatten())
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

        outlines = [labelled.map(outline) for labelled in batches]
        return cls(outlines, {dtype: torch.cat(tensors) for dtype, tensors in flat.items()}, chosen)

    def pin_memory(self) -> Self:
        """torch's DataLoader calls this."""
        return replace(self, buffers={dtype: buffer.pin_memory() for dtype, buffer in self.buffers.items()})

    def batches_on(self, device: torch.device) -> list[LabelledBatch]:
        buffers = {
            dtype: buffer.to(device, non_blocking=device.type == "cuda")
            for dtype, buffer in self.buffers.items()
        }
        ends = dict.fromkeys(buffers, 0)

        def fill(outline: Tensor) -> Tensor:
            start = ends[outline.dtype]
            ends[outline.dtype] += outline.numel()
            return buffers[outline.dtype][start : ends[outline.dtype]].view(outline.shape)

        return [labelled.map(fill) for labelled in self.outlines]


class DeviceTables:
    """The languages' frozen vectors on a device, still in 8 bits, so that a batch brings only token ids."""

    def __init__(self, tables: Mapping[str, Table], device: torch.device) -> None:
        distinct = {id(table): table for table in tables.values()}
        copies = {
            key: (torch.tensor(table.codes, device=device), torch.tensor(table.scales, device=device))
            for key, table in distinct.items()
        }
        self._tables = {lang: copies[id(table)] for lang, table in tables.items()}

    def look_up(self, labelled: LabelledBatch) -> LabelledBatch:
        """Ids (distinct,) -> vectors (distinct, width), unless the network learns the language's vectors."""
        batch = labelled.batch
        if batch.lang not in self._tables:
            return labelled
        codes, scales = (tensor.index_select(0, batch.vectors) for tensor in self._tables[batch.lang])
        return labelled._replace(batch=replace(batch, vectors=codes * scales[:, None]))
