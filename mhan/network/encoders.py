"""Encoders: states (items, input_size) and segment lengths (segments,) -> (items, output_size)."""

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import entry_points
from json import loads
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mhan.config.choices import PASSED_ENCODERS
from mhan.config.schema import EncoderChoice, ModelSettings
from mhan.errors import MhanError, did_you_mean
from mhan.network.recurrent import BiGRUEncoder, GRUEncoder

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"tanh": torch.tanh, "relu": torch.relu}
ENTRY_POINT = "mhan.encoders"


class DenseEncoder(nn.Module):
    """`h = f(W x + b)` of each item by itself, the encoder of Pappas & Popescu-Belis's main results."""

    def __init__(self, input_size: int, hidden_size: int, activation: str = "tanh") -> None:
        super().__init__()
        self.linear = nn.Linear(input_size, hidden_size)
        self.activation = ACTIVATIONS[activation]
        self.output_size = hidden_size

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        return self.finish(states, self.linear(states))

    def finish(self, states: Tensor, sums: Tensor) -> Tensor:
        """The output for these `states`, from their `sums` (items, hidden), which are `W x + b`."""
        return self.activation(sums)


class AdapterEncoder(DenseEncoder):
    """`h = x + U f(W x + b) + c` through a narrow layer (Houlsby et al. 2019). It starts by adding nothing.

    So documents stay in the space of their tokens' vectors, which languages and labels' names share. An input
    of another width than `output_size` is cut, or filled up with zeros.
    """

    def __init__(
        self, input_size: int, hidden_size: int, activation: str = "tanh", output_size: int | None = None
    ) -> None:
        super().__init__(input_size, hidden_size, activation)
        self.output_size = output_size or input_size
        self.expansion = nn.Linear(hidden_size, self.output_size)
        for parameter in self.expansion.parameters():
            nn.init.zeros_(parameter)

    def finish(self, states: Tensor, sums: Tensor) -> Tensor:
        missing = self.output_size - states.shape[1]
        return (functional.pad(states, (0, missing)) if missing else states) + self.expansion(
            self.activation(sums)
        )


class IdentityEncoder(nn.Module):
    """Passes its input on, for the papers' averaging baselines."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.output_size = input_size

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        return states


ENCODERS: dict[str, Callable[..., nn.Module]] = {
    "adapter": AdapterEncoder,
    "dense": DenseEncoder,
    "gru": GRUEncoder,
    "bigru": BiGRUEncoder,
    "identity": IdentityEncoder,
}


def build_encoder(
    choice: EncoderChoice, input_size: int, settings: ModelSettings, adapter_width: int | None = None
) -> Any:
    """Build an encoder that is built in, installed, or passed as a class. It has an `output_size`."""
    name, hidden_size = choice.name, settings.hidden_size
    options = {key: _typed(value) for key, value in (choice.model_extra or {}).items()}
    if name in ENCODERS:
        if options:
            raise MhanError(f'the encoder "{name}" takes no options; remove {", ".join(options)}')
        if name == "adapter":
            return AdapterEncoder(input_size, settings.adapter_size, settings.activation, adapter_width)
        return ENCODERS[name](input_size, hidden_size, *[settings.activation] * (name == "dense"))
    kind = _passed_class(name) if ":" in name else _installed_class(name)
    try:
        return kind(input_size, hidden_size, **options)
    except (TypeError, ValueError) as error:
        raise MhanError(
            f'the encoder "{name}" refused its options ({error}); correct them under model'
        ) from None


def _installed_class(name: str) -> Any:
    installed = entry_points(group=ENTRY_POINT)
    if name not in installed.names:
        advice = did_you_mean(name, [*ENCODERS, *installed.names])
        raise MhanError(
            f'no encoder "{name}" is installed. Install the package that registers it, or {advice}'
        )
    return installed[name].load()


def _passed_class(name: str) -> Any:
    """Find the class `module:Class` without importing it, since a model must not choose which code runs."""
    module, _, attribute = name.partition(":")
    kind = PASSED_ENCODERS.get(name) or getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise MhanError(
            f'the encoder "{name}" is no torch module that this program has; define or import that class '
            f"first, or for the command line, register it under the entry point {ENTRY_POINT}"
        )
    return kind


def _typed(value: Any) -> Any:
    """Turn YAML's scalars, which arrive as strings, into the numbers and booleans that they spell."""
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, str):
        with suppress(ValueError):
            return loads(value)
    return value
