"""GRUs over ragged segments. Items are reordered by time step, so nothing is ever padded."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from mhan.network.segments import owners, positions, starts


class GRUEncoder(nn.Module):
    """Yang et al. (2016), eqs. 1-4. As in `nn.GRU`, a gate has two biases, and the update gate is 1 - z."""

    directions = 1

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.gru = nn.GRU(input_size, hidden_size, bidirectional=self.directions == 2)
        self.output_size = self.directions * hidden_size

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """x (items, input_size), lengths (segments,) -> (items, output_size)."""
        # On a CPU, the backward pass of `nn.GRU` touches all packed items at every step, which is far slower.
        return self._by_library(x, lengths) if x.is_cuda else self.recur(self.project(x), lengths)

    def project(self, x: Tensor) -> list[Tensor]:
        """Compute `W x + b` of the three gates side by side, (items, 3 * hidden_size) for each direction."""
        return [functional.linear(x, weight, bias) for weight, _, bias, _ in self.gru.all_weights]

    def recur(self, projected: list[Tensor], lengths: Tensor) -> Tensor:
        """Run the recurrence on the result of `project`, in both directions at once."""
        places, sizes = self._by_time(lengths, len(projected[0]))
        inputs = torch.stack(
            [projected[way].index_select(0, place.argsort()) for way, place in enumerate(places)]
        )
        weights = torch.stack([weight.T for _, weight, _, _ in self.gru.all_weights])
        biases = torch.stack([bias[None] for _, _, _, bias in self.gru.all_weights])
        h, states = inputs.new_zeros(self.directions, int(sizes[0]), self.gru.hidden_size), []
        for step in inputs.split(sizes.tolist(), dim=1):
            if step.shape[1] < h.shape[1]:
                h = h[:, : step.shape[1]]
            x_reset, x_update, x_new = step.chunk(3, dim=2)
            h_reset, h_update, h_new = torch.baddbmm(biases, h, weights).chunk(3, dim=2)  # U h
            reset = (x_reset + h_reset).sigmoid()  # eq. 4
            update = (x_update + h_update).sigmoid()  # eq. 2
            candidate = torch.addcmul(x_new, reset, h_new).tanh()  # eq. 3
            h = torch.lerp(candidate, h, update)  # eq. 1
            states.append(h)
        by_direction = zip(torch.cat(states, dim=1), places, strict=True)
        return torch.cat([state.index_select(0, place) for state, place in by_direction], dim=1)

    def _by_library(self, x: Tensor, lengths: Tensor) -> Tensor:
        (place, *_), sizes = self._by_time(lengths, len(x))
        packed = PackedSequence(x.float().index_select(0, place.argsort()), sizes.cpu())
        # Autocast runs cuDNN's GRU in float16 even where bfloat16 was asked for (torch's AutocastRNN.cpp),
        # and Lightning then scales no loss.
        with torch.autocast(x.device.type, enabled=False):
            return self.gru(packed)[0].data.index_select(0, place)

    def _by_time(self, lengths: Tensor, items: int) -> tuple[list[Tensor], Tensor]:
        """Order the items by time step, as a packed sequence does.

        Returns each item's place, (items,) for each direction, and the size of each step, (steps,).
        """
        owner = owners(lengths, items)
        step = positions(lengths, owner)
        sizes = torch.bincount(step)
        rank = lengths.argsort(descending=True, stable=True).argsort()[owner]
        steps = (step, lengths[owner] - 1 - step)[: self.directions]
        return [starts(sizes)[times] + rank for times in steps], sizes


class BiGRUEncoder(GRUEncoder):
    """`h = [forward h; backward h]`, the encoder of Yang et al. at both levels."""

    directions = 2
