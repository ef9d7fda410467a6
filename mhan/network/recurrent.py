"""GRUs over ragged segments. Items are reordered by time step, so nothing is ever padded."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from mhan.network.segments import owners, positions, starts


class GRUEncoder(nn.Module):
    directions = 1

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.gru = nn.GRU(input_size, hidden_size, bidirectional=self.directions == 2)
        self.output_size = self.directions * hidden_size

    def forward(self, states: Tensor, lengths: Tensor, picks: Tensor | None = None) -> Tensor:
        """states (rows, input_size), lengths (segments,) -> (items, output_size); item i is
        `states[picks[i]]`."""
        if picks is None:
            picks = torch.arange(len(states), device=states.device)
        owner = owners(lengths, len(picks))
        step = positions(lengths, owner)
        sizes = torch.bincount(step)
        rank = lengths.argsort(descending=True, stable=True).argsort()[owner]
        # Where each item stands when the steps are laid end to end, for each direction.
        places = [starts(sizes)[own] + rank for own in (step, lengths[owner] - 1 - step)[: self.directions]]
        run = self._by_library if states.is_cuda else self._by_steps
        return run(states, picks, places, sizes)

    def _by_library(self, states: Tensor, picks: Tensor, places: list[Tensor], sizes: Tensor) -> Tensor:
        packed = PackedSequence(states.index_select(0, picks[places[0].argsort()]), sizes.cpu())
        return self.gru(packed)[0].data.index_select(0, places[0])

    def _by_steps(self, states: Tensor, picks: Tensor, places: list[Tensor], sizes: Tensor) -> Tensor:
        """On a CPU, the backward pass of torch's packed GRU touches all the items at every step. This one
        does not, projects each distinct input once, and runs both directions together."""
        weights, width = self.gru.all_weights, self.gru.hidden_size
        inputs = torch.stack(
            [
                functional.linear(states, weight, bias).index_select(0, picks[place.argsort()])
                for (weight, _, bias, _), place in zip(weights, places, strict=True)
            ]
        )
        recurrent = torch.stack([own[1].T for own in weights])
        biases = torch.stack([own[3][None] for own in weights])
        state, outputs = inputs.new_zeros(self.directions, int(sizes[0]), width), []
        for step in inputs.split(sizes.tolist(), dim=1):
            if step.shape[1] < state.shape[1]:
                state = state[:, : step.shape[1]]
            gates, candidate = step.split([2 * width, width], dim=2)
            gates_before, candidate_before = torch.baddbmm(biases, state, recurrent).split(
                [2 * width, width], dim=2
            )
            reset, update = (gates + gates_before).sigmoid().chunk(2, dim=2)
            state = torch.lerp(torch.addcmul(candidate, reset, candidate_before).tanh(), state, update)
            outputs.append(state)
        by_direction = zip(torch.cat(outputs, dim=1), places, strict=True)
        return torch.cat([own.index_select(0, place) for own, place in by_direction], dim=1)


class BiGRUEncoder(GRUEncoder):
    """`h = [GRU forward; GRU backward]` (Yang et al. 2016)."""

    directions = 2
