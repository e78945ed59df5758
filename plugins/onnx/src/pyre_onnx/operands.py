"""Reads the inputs that steer an operator, such as axes and sizes. Older operator sets give them as attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import is_symbolic
from pyre_stablehlo.tensors import Tensor, as_size

Ints = Tensor | Sequence[int]


def known(x: Tensor | Sequence[Any], what: str) -> list[Any]:
    """Numbers that the program's structure depends on, so that they cannot wait for the call."""
    if not isinstance(x, Tensor):
        return list(x)
    if (array := x.known) is None or is_symbolic(*array.flat):
        raise Error(f"its {what} must be known while compiling, and cannot be computed in a call")
    return array.reshape(-1).tolist()


def sizes(x: Ints) -> list[Size]:
    """Numbers or symbolic sizes. One that comes from data is a new symbol, and must not be negative."""
    if not isinstance(x, Tensor):
        return list(x)
    flat = x.reshape([-1])
    return [as_size(flat[i]) for i in range(flat.shape[0])]


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Error(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank
