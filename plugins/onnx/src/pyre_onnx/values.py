"""What a name in a graph stands for. An optional is its element, or None."""

from __future__ import annotations

from dataclasses import dataclass

from pyre_stablehlo.tensors import Tensor


@dataclass(frozen=True, eq=False)
class Ragged:
    """A sequence whose length only a call can tell. One of a known length is a list."""

    items: Tensor  # stacked, and padded to the largest
    shapes: Tensor  # a row for each
    uneven: frozenset[int]  # the axes in which an item may be smaller than its place


Items = list[Tensor] | Ragged
Value = Tensor | Items | None


def described(value: Value) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype}[{', '.join(map(str, value.shape))}]"
    return "nothing" if value is None else "a sequence"
