"""The weights that kernels load. One in another layout takes no memory until it is written where it will stay."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from pyre.ir import Array, Builder, Constant, Type, Value
from pyre_std.dialects import arith

_LARGE = 1 << 15  # bytes; a smaller one is computed at once


class Derived(Constant):
    """What `fill(out, source.array, *arguments)` writes into `out`. It equals one that is made in the same way.

    Each use of `array` computes it anew, so ask `is_constant` and `type` where those will do.
    """

    __slots__ = ("recipe",)

    def __init__(self, type: Type, fill: Callable[..., None], source: Constant, *arguments: Hashable) -> None:
        self.type = type
        self.recipe: tuple[Callable[..., None], Constant, tuple[Any, ...]] = fill, source, arguments

    def write(self, out: Array) -> None:
        fill, source, arguments = self.recipe
        fill(out, source.array, *arguments)

    @property
    def array(self) -> Array:  # type: ignore[override]
        self.write(out := np.empty(self.type.sizes, self.type.dtype))
        return out

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Derived) and (self.type, self.recipe) == (other.type, other.recipe)

    def __hash__(self) -> int:
        return hash((self.type, self.recipe))


def weight_of(memory: Value) -> Constant | None:
    op = memory.producer(arith.Constant)
    return op.value if op else None


def is_constant(memory: Value) -> bool:
    return weight_of(memory) is not None


def derive(build: Builder, type: Type, fill: Callable[..., None], source: Value, *arguments: Hashable) -> Value:
    """A constant that `fill` makes of the constant `source`."""
    weight = weight_of(source)
    assert weight is not None
    made = Derived(type, fill, weight, *arguments)
    is_large = type.count * type.dtype.itemsize >= _LARGE
    op = build.op(arith.Constant, value=made if is_large else Constant(made.array, type))
    op.loc = source.loc  # which is its name
    return op.result
