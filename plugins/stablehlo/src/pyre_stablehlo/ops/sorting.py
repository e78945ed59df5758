"""Sorting with a comparator that the program supplies."""

from __future__ import annotations

import math

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import I64, Array, Attr, Body, Bool, Operands, Pure, TensorType, Type, i1, tensor
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import RETURN, HloOp
from pyre_stablehlo.ops.constraints import Tensor
from pyre_stablehlo.ops.regions import apply


@stablehlo.op("sort", Pure)
class Sort(HloOp):
    """Sort the inputs together along one dimension. Pyre's sort is always stable.

    The comparator takes two elements of each input in turn, and tells whether the first belongs before the second.
    """

    inputs = Operands(Tensor)
    dimension = Attr(I64, default=-1)
    is_stable = Attr(Bool, default=False)
    comparator = Body(RETURN)
    result_count = None

    def verify(self) -> None:
        if not self.inputs:  # C1
            raise self.error("needs at least one input")
        rank = self.inputs[0].type.rank
        if not -rank <= self.dimension < rank:  # C4
            raise self.error(f"cannot sort along dimension {self.dimension} of a tensor of rank {rank}")
        scalars = [type.with_shape(()) for type in self.operand_types for _ in range(2)]
        self.check_region("comparator", self.comparator, scalars, [tensor((), i1)])  # C5

    def infer(self, *inputs: Type) -> list[TensorType]:
        shape = self.common_shape(*inputs)  # C3
        return [self.like(input, shape, i) for i, input in enumerate(inputs)]  # C2

    def execute(self, frame: Frame, *inputs: Array) -> list[Array]:
        self.check_sizes(inputs)
        moved = [np.moveaxis(input, self.dimension, -1) for input in inputs]
        shape = moved[0].shape
        rows, width = [array.reshape(math.prod(shape[:-1]), shape[-1]) for array in moved], 1
        while width < shape[-1]:
            order = self._merge(frame, rows, width)
            rows, width = [np.take_along_axis(array, order, 1) for array in rows], 2 * width
        return [np.moveaxis(array.reshape(shape), -1, self.dimension) for array in rows]

    def _merge(self, frame: Frame, rows: list[Array], width: int) -> Array:
        """The order that merges each two sorted runs of this width. All merges advance in step."""
        count, length = rows[0].shape
        starts = np.arange(0, length, 2 * width)
        middles, ends = np.minimum(starts + width, length), np.minimum(starts + 2 * width, length)
        left, right = np.tile(starts, (count, 1)), np.tile(middles, (count, 1))
        row, taken = np.arange(count)[:, None], []
        for _ in range(min(2 * width, length)):
            heads = [np.minimum(at, length - 1) for at in (right, left)]
            (overtakes,) = apply(frame, self.comparator, [array[row, at] for array in rows for at in heads])
            from_right = (right < ends) & ((left >= middles) | overtakes)
            taken.append(np.where(from_right, right, left))
            left, right = left + ~from_right, right + from_right
        return np.stack(taken, -1).reshape(count, len(starts) * len(taken))[:, :length]
