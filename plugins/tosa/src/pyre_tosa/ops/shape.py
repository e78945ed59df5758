"""Arithmetic on `!tosa.shape` values, from the shape extension. `const_shape` is with the other constants."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from pyre.ir import I32, Array, Attr, Operand, Operands, Pure, Shape, TensorType, Type, i32
from pyre.ir.sizes import fits, is_symbolic, largest, natural, smallest
from pyre_tosa.ops.base import ShapeOp, divided, known, tosa
from pyre_tosa.ops.types import Elements, ShapeType, Single, Sizes, Tensor


class Computed(ShapeOp):
    """A shape op whose one rule, `sizes`, serves shape inference, folding and the interpreter."""

    def evaluate(self, *operands: Array) -> Array:
        pairs = zip(self.operand_types, operands)
        shapes = [array.shape if isinstance(type, TensorType) else tuple(array.tolist()) for type, array in pairs]
        return np.array(self.sizes(*shapes), np.int64)

    def fold(self, *operands: Array | None) -> Array | None:
        sizes = known(self.result) or ()
        return None if None in sizes or is_symbolic(*sizes) else np.array(sizes, np.int64)


@tosa.op("dim", Pure)
class Dim(Computed):
    """The size of one axis of a tensor."""

    input = Operand(Tensor())
    axis = Attr(I32)

    def infer(self, x: Type) -> Type:
        if x.ranked:
            self.check_axis(self.axis, x.rank)
        return ShapeType(1)

    def sizes(self, *operands: Shape | None) -> Shape:
        (x,) = operands
        if x is None:
            return (None,)
        self.check_axis(self.axis, len(x))
        return (x[self.axis],)


@tosa.op("concat_shape", Pure)
class ConcatShape(Computed):
    """The sizes of several shapes in a row."""

    inputs = Operands(Sizes())

    def infer(self, *inputs: Type) -> Type:
        return ShapeType(sum(type.count for type in inputs))

    def sizes(self, *operands: Any) -> Shape:
        return tuple(size for sizes in operands for size in sizes)


@tosa.op("slice_shape", Pure)
class SliceShape(Computed):
    """A run of the sizes of a shape."""

    input = Operand(Sizes())
    start = Operand(Single(Elements.only(i32)))
    size = Operand(Single(Elements.only(i32)))

    @property
    def run(self) -> tuple[int, int]:
        start, size = self.start.constant, self.size.constant
        if start is None or size is None or (start.size, size.size) != (1, 1):
            raise self.error("needs 'start' and 'size' to be constants of one element")
        return start.item(), size.item()

    def infer(self, x: Type, *bounds: Type) -> Type:
        start, size = self.run
        if start < 0 or size < 1 or start + size > x.count:
            raise self.error(f"cannot take {size} sizes from {start} on, out of {x.count}")
        return ShapeType(size)

    def sizes(self, *operands: Any) -> Shape:
        start, size = self.run
        return tuple(operands[0][start : start + size])


class ShapeFunction(Computed):
    """A function of each size of one or two shapes."""

    function: ClassVar[Callable[..., int]]
    domain: ClassVar[Callable[..., bool] | None]

    def infer(self, *inputs: Type) -> Type:
        self.agree("length", *(type.count for type in inputs))
        return inputs[0]

    def sizes(self, *operands: Any) -> Shape:
        return tuple(None if None in column else self._apply(*column) for column in zip(*operands))

    def _apply(self, *sizes: int) -> int:
        domain = type(self).domain
        if domain and not domain(*sizes):
            raise self.error(f"is not defined for {' and '.join(map(str, sizes))}")
        if not is_symbolic(size := type(self).function(*sizes)) and abs(size) >= 1 << 63:
            raise self.error(f"overflows for {' and '.join(map(str, sizes))}")
        return size


def _divides(a: int, b: int) -> bool:
    return fits(0, a) and fits(1, b)


def _exp2(a: int) -> int:
    """As a sum of steps, which a symbolic size can be."""
    return 1 + sum(natural(a - bit - 1) * (1 << bit) for bit in range(62))


def _bit_length(a: int) -> int:
    return sum(natural(a - (1 << bit)) for bit in range(63))


FUNCTIONS: list[tuple[str, int, Callable[..., int], Callable[..., bool] | None]] = [
    ("add_shape", 2, operator.add, None),
    ("sub_shape", 2, operator.sub, None),
    ("mul_shape", 2, operator.mul, None),
    ("max_shape", 2, largest, None),
    ("min_shape", 2, smallest, None),
    ("mod_shape", 2, lambda a, b: a - divided(a, b) * b, _divides),
    ("div_floor_shape", 2, divided, _divides),
    ("div_ceil_shape", 2, lambda a, b: divided(a + b - 1, b), _divides),
    ("exp2_shape", 1, _exp2, lambda a: fits(0, a) and fits(a, 62)),
    ("log2_floor_shape", 1, lambda a: _bit_length(a) - 1, lambda a: fits(1, a)),
    ("log2_ceil_shape", 1, lambda a: _bit_length(a - 1), lambda a: fits(1, a)),
]
for name, arity, function, domain in FUNCTIONS:
    operands = {f"input{i + 1}": Operand(Sizes()) for i in range(arity)}
    tosa.define(name, ShapeFunction, Pure, function=function, domain=domain, **operands)
