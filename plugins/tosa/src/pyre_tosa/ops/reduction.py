"""Reductions along one axis."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from pyre.ir import I32, Array, Attr, Operand, Pure, Shape, Value
from pyre_std import numerics
from pyre_tosa.ops.arithmetic import wide
from pyre_tosa.ops.base import NanMode, TensorOp, tosa
from pyre_tosa.ops.types import BOOL, INTEGER, NUMBER, Tensor


class AlongAxis(TensorOp):
    """An op on the rows of a tensor along `axis`."""

    input = Operand(Tensor(NUMBER))
    axis = Attr(I32)

    def verify(self) -> None:
        super().verify()
        if self.axis < 0:
            raise self.error(f"has the negative axis {self.axis}")

    def fold(self, x: Array | None) -> Value | None:
        type = self.input.type
        return self.input if type is self.result.type and type.ranked and type.shape[self.axis] == 1 else None


class Reduce(AlongAxis):
    """Combine the elements along an axis, which stays with size 1."""

    alike = ("input result",)
    function: ClassVar[np.ufunc]

    def shape(self, *operands: Shape) -> Shape:
        (x,) = operands
        self.check_axis(self.axis, len(x))
        return (*x[: self.axis], 1, *x[self.axis + 1 :])

    def evaluate(self, x: Array) -> Array:
        return self.convert(self.function.reduce(wide(x), self.axis, keepdims=True))


class ReduceExtreme(Reduce):
    """The greatest or the least element along an axis, which stays with size 1."""

    nan_mode = Attr(NanMode, default="PROPAGATE")
    which: ClassVar[str]

    def evaluate(self, x: Array) -> Array:
        return self.convert(_extreme_along(x, self.axis, self.which, self.nan_mode))


def _extreme_along(x: Array, axis: int, which: str, nan_mode: str) -> Array:
    propagating, ignoring = (np.maximum, np.fmax) if which == "maximum" else (np.minimum, np.fmin)
    return (ignoring if nan_mode == "IGNORE" else propagating).reduce(numerics.native(x), axis, keepdims=True)


for name, elements, function in [
    ("reduce_all", BOOL, np.logical_and),
    ("reduce_any", BOOL, np.logical_or),
    ("reduce_product", NUMBER, np.multiply),
    ("reduce_sum", NUMBER, np.add),
]:
    tosa.define(name, Reduce, Pure, input=Operand(Tensor(elements)), function=function)
tosa.define("reduce_max", ReduceExtreme, Pure, which="maximum")
tosa.define("reduce_min", ReduceExtreme, Pure, which="minimum")


@tosa.op("argmax", Pure)
class Argmax(AlongAxis):
    """The first place along an axis with the greatest element. A NaN that propagates is the greatest."""

    nan_mode = Attr(NanMode, default="PROPAGATE")
    produces = Tensor(INTEGER)

    def shape(self, *operands: Shape) -> Shape:
        (x,) = operands
        self.check_axis(self.axis, len(x))
        return (*x[: self.axis], *x[self.axis + 1 :])

    def evaluate(self, x: Array) -> Array:
        x = numerics.native(x)
        best = _extreme_along(x, self.axis, "maximum", self.nan_mode)
        return self.convert(np.argmax((x == best) | (np.isnan(x) & np.isnan(best)), self.axis))
