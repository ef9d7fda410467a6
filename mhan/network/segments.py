"""Torch operations on flat tensors that are cut into consecutive, non-empty segments."""

import torch
from torch import Tensor
from torch.nn import functional


def owners(lengths: Tensor, items: int) -> Tensor:
    """Find the segment of each item. lengths (segments,) -> (items,)."""
    return torch.repeat_interleave(lengths, output_size=items)


def starts(lengths: Tensor) -> Tensor:
    return lengths.cumsum(0) - lengths


def positions(lengths: Tensor, owner: Tensor) -> Tensor:
    """Find each item's place within its segment, (items,)."""
    return torch.arange(len(owner), device=owner.device) - starts(lengths)[owner]


def segment_max(values: Tensor, owner: Tensor, segments: int) -> Tensor:
    """Take each segment's maximum. values (items, ...) -> (segments, ...)."""
    index = owner.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    return values.new_zeros(segments, *values.shape[1:]).scatter_reduce(
        0, index, values, "amax", include_self=False
    )


def weighted_sum(rows: Tensor, weights: Tensor, lengths: Tensor, picks: Tensor | None = None) -> Tensor:
    """Σ `weights[i] * rows[i]`, or `rows[picks[i]]`, in each segment: (rows, width) -> (segments, width)."""
    if picks is None:
        picks = torch.arange(len(rows), device=rows.device)
    return functional.embedding_bag(
        picks, rows.float(), starts(lengths), mode="sum", per_sample_weights=weights
    )
