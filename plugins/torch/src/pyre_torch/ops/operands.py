"""What many rules do with their arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyre_stablehlo.tensors import Tensor, arange

Dims = int | Sequence[int] | None


def wide(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which PyTorch computes for this one."""
    return np.dtype("f4") if "float" in dtype.name and dtype.itemsize < 4 else dtype


def ranked(x: Tensor) -> Tensor:
    """PyTorch lets a scalar have the dimension 0."""
    return x if x.ndim else x[None]


def axes(x: Tensor, dims: Dims) -> list[int]:
    """Those to reduce. An empty list means all."""
    named = [dims] if isinstance(dims, int) else dims
    return [dim % x.ndim for dim in named] if named and x.ndim else list(range(x.ndim))


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """`x` so that its dimensions broadcast to those from `axis` on."""
    return x.reshape([*x.shape, *[1] * (rank - axis % rank - x.ndim)])


def counts(x: Tensor, axis: int) -> Tensor:
    """The position of each element in a dimension, to be broadcast."""
    return along(arange(x.shape[axis], like=x), axis, x.ndim)


def each_axis(numbers: Sequence[int], rank: int) -> list[int]:
    """One number may stand for all."""
    return list(numbers) * rank if len(numbers) == 1 else list(numbers)
