"""Random numbers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.ir import Builder, Size, i64, tensor
from pyre_stablehlo import generators, tensors
from pyre_stablehlo.tensors.spans import sizes_of
from pyre_stablehlo.tensors.tensor import Operand, Tensor, as_tensors
from pyre_std import structured


def random_key(build: Builder) -> Tensor:
    """A scalar that is another each time that the program gets here, and in each call."""
    return Tensor(build, structured.fill(build, build("random.key"), tensor((), i64)))


def _draw(distribution: str, key: Tensor, shape: Sequence[Size], a: Operand, b: Operand) -> Tensor:
    a, b = as_tensors(a, b)
    return generators.draw(tensors, distribution, key.astype(np.uint64), a, b, sizes_of(shape))


def uniform(key: Tensor, shape: Sequence[Size], low: Operand, high: Operand) -> Tensor:
    """Integers or floats from `low` up to `high`, one of which must be a tensor. The same key gives the same."""
    return _draw("UNIFORM", key, shape, low, high)


def normal(key: Tensor, shape: Sequence[Size], mean: Operand, deviation: Operand) -> Tensor:
    return _draw("NORMAL", key, shape, mean, deviation)
