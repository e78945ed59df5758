"""The sliding window that convolution, reduce_window and select_and_scatter share."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre.ir import Array, Shape
from pyre.ir.sizes import at_most, largest, natural
from pyre_stablehlo.ops.attributes import Axes, Pairs
from pyre_stablehlo.ops.base import HloOp
from pyre_stablehlo.ops.slicing import pad, padded_size

_Grid = tuple[Sequence[int], Sequence[int]]  # how many points it has along each dimension, and how far apart


@dataclass(frozen=True)
class Window:
    """How a window moves over a tensor that is first dilated by `base_dilations` and then padded."""

    strides: Axes
    padding: Pairs
    base_dilations: Axes
    dilations: Axes

    @staticmethod
    def of(
        rank: int,
        strides: Axes | None,
        padding: Pairs | None,
        base_dilations: Axes | None = None,
        dilations: Axes | None = None,
    ) -> Window:
        """The window for attributes that may be absent or empty."""
        ones = (1,) * rank
        return Window(strides or ones, padding or ((0, 0),) * rank, base_dilations or ones, dilations or ones)

    def check(self, op: HloOp, rank: int) -> None:
        op.check_count("padding", self.padding, rank)
        factors = {
            "window strides": self.strides,
            "base dilations": self.base_dilations,
            "window dilations": self.dilations,
        }
        for name, values in factors.items():
            op.check_count(f"its {name}", values, rank)
            op.check_at_least(f"its {name}", values, 1)

    @property
    def pads(self) -> tuple[Axes, Axes, Axes]:
        """The low, high and interior padding that prepares the tensor."""
        low, high = tuple(low for low, _ in self.padding), tuple(high for _, high in self.padding)
        return low, high, tuple(dilation - 1 for dilation in self.base_dilations)

    def count(self, shape: Shape, sizes: Shape) -> Shape:
        """At how many places along each dimension of `shape` a window of these sizes fits."""
        counts: list[int | None] = []
        for n, size, stride, dilation, *pads in zip(shape, sizes, self.strides, self.dilations, *self.pads):
            if n is None or size is None:
                counts.append(None)
            else:
                room, span = padded_size(n, *pads), padded_size(size, 0, 0, dilation - 1)
                count = (room - span) // stride + 1
                count = n if count == n else largest(count, 0)
                counts.append(count if at_most(1, span) else count * natural(room - 1))
        return tuple(counts)

    def taps(self, array: Array, value: Array | int, sizes: Sequence[int]) -> Iterator[tuple[Axes, Array]]:
        """Each offset within the window, with the elements that all windows have there.

        The window moves over the leading dimensions of `array`, which is padded with `value`.
        """
        return self._boxes(array, value, (sizes, self.dilations), (self._counts(array, sizes), self.strides))

    def places(self, array: Array, value: Array | int, sizes: Sequence[int]) -> Iterator[tuple[Axes, Array]]:
        """Each place of the window, with the elements that it holds there. Quicker than `taps` if they are fewer."""
        return self._boxes(array, value, (self._counts(array, sizes), self.strides), (sizes, self.dilations))

    def _counts(self, array: Array, sizes: Sequence[int]) -> list[int]:
        return [count or 0 for count in self.count(array.shape, tuple(sizes))]

    def _boxes(self, array: Array, value: Array | int, corners: _Grid, box: _Grid) -> Iterator[tuple[Axes, Array]]:
        rest = (0,) * (array.ndim - len(self.strides))
        padded = pad(array, value, *(amounts + rest for amounts in self.pads))
        for at in np.ndindex(*corners[0]) if all(box[0]) else ():
            starts = map(operator.mul, at, corners[1])
            slices: list[Any] = [slice(start, start + n * step, step) for start, n, step in zip(starts, *box)]
            yield at, padded[(*slices, ...)]
