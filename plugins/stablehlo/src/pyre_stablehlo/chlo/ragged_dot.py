"""The matrix product over groups of uneven size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyre.ir import Array, Attr, Choice, ListOf, Operand, OptionalAttr, Pure, Record, Type, compatible_shapes, f64
from pyre_stablehlo.chlo.ops import Numbers, chlo
from pyre_stablehlo.ops.attributes import Axes, I64List
from pyre_stablehlo.ops.base import HloOp, differ, listed
from pyre_stablehlo.ops.constraints import IntegerTensor
from pyre_stablehlo.ops.dot import DotDimensions
from pyre_std import numerics


@dataclass(frozen=True)
class RaggedDimensions(DotDimensions):
    lhs_ragged_dimensions: Axes = ()
    rhs_group_dimensions: Axes = ()


_Numbers = Record("chlo.ragged_dot", RaggedDimensions, **dict.fromkeys(RaggedDimensions.__dataclass_fields__, I64List))


@chlo.op("ragged_dot", Pure)
class RaggedDot(HloOp):
    """`dot_general`, with one dimension of `lhs` cut into groups. Positions past the last group count as zeros.

    If that dimension is free, each group meets its own slice of `rhs`. If it is contracted, each group gives its
    own result, along a new first dimension. If it is a batching one, the groups change nothing.
    """

    lhs = Operand(Numbers)
    rhs = Operand(Numbers)
    sizes = Operand(IntegerTensor)
    numbers = Attr(_Numbers, "ragged_dot_dimension_numbers")
    precision = OptionalAttr(ListOf(Choice("chlo precision", "DEFAULT HIGH HIGHEST")), "precision_config")

    @property
    def ragged(self) -> int:
        return self.numbers.lhs_ragged_dimensions[0]

    @property
    def mode(self) -> str:
        if self.ragged in self.numbers.lhs_batching_dimensions:
            return "batching"
        return "contracting" if self.ragged in self.numbers.lhs_contracting_dimensions else "free"

    @property
    def outer_axes(self) -> Axes:
        """The dimensions of `lhs` along which the groups' sizes vary."""
        numbers = self.numbers
        rest = numbers.contracting[0] if self.mode == "contracting" else numbers.free(0, self.lhs.type.rank)
        axes = numbers.batching[0] + rest
        return axes[: axes.index(self.ragged)] if self.sizes.type.rank > 1 else ()

    def verify(self) -> None:
        numbers = self.numbers
        batching, contracting, group = numbers.batching, numbers.contracting, numbers.rhs_group_dimensions
        self.check_count("rhs_batching_dimensions", batching[1], len(batching[0]))
        self.check_count("rhs_contracting_dimensions", contracting[1], len(contracting[0]))
        self.check_count("lhs_ragged_dimensions", numbers.lhs_ragged_dimensions, 1)
        self.check_count("rhs_group_dimensions", group, int(self.mode == "free"))
        self.check_axis("lhs_ragged_dimensions", self.ragged, self.lhs.type.rank)
        self.check_axes("the dimensions of lhs", batching[0] + contracting[0], self.lhs.type.rank)
        self.check_axes("the dimensions of rhs", batching[1] + contracting[1] + group, self.rhs.type.rank)

    def infer(self, lhs: Type, rhs: Type, sizes: Type) -> Type:
        numbers, group = self.numbers, self.numbers.rhs_group_dimensions
        for left, right in (*zip(*numbers.batching), *zip(*numbers.contracting)):
            if differ(lhs.shape[left], rhs.shape[right]):
                raise self.error(f"pairs dimension {left} of {lhs} with dimension {right} of {rhs}, of another size")
        wanted = [*(lhs.shape[axis] for axis in self.outer_axes), rhs.shape[group[0]] if group else None]
        if not compatible_shapes(sizes, sizes.with_shape(wanted)):
            raise self.error(f"needs group sizes of the shape {listed(wanted)}, not {sizes}", self.sizes)
        shape = [lhs.shape[axis] for axis in numbers.batching[0] + numbers.free(0, lhs.rank)]
        shape += [rhs.shape[axis] for axis in numbers.free(1, rhs.rank) if axis not in group]
        return self.declared.with_shape([sizes.shape[-1], *shape] if self.mode == "contracting" else shape)

    def evaluate(self, lhs: Array, rhs: Array, sizes: Array) -> Array:
        numbers, group = self.numbers, lhs.ndim + rhs.ndim  # dimensions are einsum's labels
        shared = {right: left for left, right in (*zip(*numbers.batching), *zip(*numbers.contracting))}
        shared |= dict.fromkeys(numbers.rhs_group_dimensions, group)
        right = [shared.get(axis, lhs.ndim + axis) for axis in range(rhs.ndim)]
        kept = [*numbers.batching[0], *numbers.free(0, lhs.ndim), *(a for a in right if lhs.ndim <= a < group)]
        wide = f64 if self.declared.is_float else self.declared.element
        terms = [numerics.convert(lhs, wide), range(lhs.ndim), numerics.convert(rhs, wide), right]
        if self.mode != "batching":
            ends, places = np.cumsum(sizes.astype(np.int64), -1)[..., None], np.arange(lhs.shape[self.ragged])
            terms += [(ends - sizes[..., None] <= places) & (places < ends), [*self.outer_axes, group, self.ragged]]
        total = np.einsum(*terms, [group, *kept] if self.mode == "contracting" else kept, optimize=True)  # type: ignore[call-overload]
        return numerics.convert(total, self.declared.element)
