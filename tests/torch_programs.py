"""Compares Pyre with PyTorch on small programs."""

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import pyre
from pyre_torch.arrays import array_of


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def numbers(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(len(shape) + sum(shape)))


def exported(function, *inputs, dynamic=False):
    """With `dynamic`, each size is symbolic unless the function needs it fixed."""
    shapes = tuple(dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in inputs)
    return torch.export.export(Function(function), inputs, dynamic_shapes=(shapes,) if dynamic else None)


def assert_same(results, wanted, tolerance=1e-4):
    for got, want in zip(results, map(array_of, map(torch.as_tensor, tree_leaves(wanted))), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got.astype(complex), want.astype(complex), tolerance, tolerance)


def assert_matches_pytorch(function, *inputs, others=(), tolerance=1e-4):
    """`others` are more lists of inputs, whose sizes may differ."""
    executable = pyre.compile(exported(function, *inputs, dynamic=bool(others)), cache=False)
    for given in (inputs, *others):
        assert_same(executable.run("main", given), function(*given), tolerance)
