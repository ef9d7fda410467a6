"""A CUDA device without numbers, for checks that need no GPU. Gradients, GRUs and entmax do not run on it."""

from contextlib import contextmanager

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

_NEED_DRIVER = (torch.Tensor.__getitem__, torch.Tensor.__invert__, torch.Tensor.contiguous)


def _on_meta(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


class _WithoutDriver(TorchFunctionMode):
    """A few methods ask CUDA's driver for the device, so their results are worked out on the meta device."""

    def __init__(self, to_cuda):
        self._to_cuda = to_cuda

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in _NEED_DRIVER and args[0].is_cuda:
            with unset_fake_temporarily():
                return self._to_cuda(function(*tree_map_only(torch.Tensor, _on_meta, args)))
        return function(*args, **kwargs or {})


@contextmanager
def fake_cuda(module):
    """Moves the module there, turns on CUDA's autocast to bfloat16, and gives a function that moves a tensor.

    As on a GPU, an operation fails if it mixes devices or if autocast forbids it."""
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())

    def to_cuda(tensor):
        with unset_fake_temporarily():
            return FakeTensor(mode, _on_meta(tensor), torch.device("cuda:0"))

    for part in module.modules():
        for name, parameter in list(part.named_parameters(recurse=False)):
            setattr(part, name, torch.nn.Parameter(to_cuda(parameter), requires_grad=False))
        for name, buffer in list(part.named_buffers(recurse=False)):
            setattr(part, name, to_cuda(buffer))
    enabled, dtype = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")
    torch.set_autocast_enabled("cuda", True)
    torch.set_autocast_dtype("cuda", torch.bfloat16)
    try:
        with mode, _WithoutDriver(to_cuda):
            yield to_cuda
    finally:
        torch.set_autocast_enabled("cuda", enabled)
        torch.set_autocast_dtype("cuda", dtype)
