"""The papers' objectives. logits and targets are (documents, labels), and each loss is summed over both."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional


def negative_log_likelihood(logits: Tensor, targets: Tensor) -> Tensor:
    """One label a document: `p = softmax(logits)` and `L = -Σ log p` (Yang et al., eqs. 11-12)."""
    return -(targets * logits.log_softmax(1)).sum()


def binary_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """Any number of labels a document, each with `p = sigmoid(logit)` (Pappas & Popescu-Belis)."""
    return functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")


def multilingual_loss(losses: Iterable[tuple[float, Tensor]], documents: int) -> Tensor:
    """`Σ γ_l L_l / documents` over a step's pairs of a language's weight γ and its loss (Pappas &
    Popescu-Belis). A step mixes languages, since training them in turn biases the shared layers."""
    return torch.stack([weight * loss for weight, loss in losses]).sum() / documents
