"""Activations, comparisons, and the unary, binary and ternary elementwise ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from pyre.ir import (
    Array,
    Attr,
    Bool,
    Builder,
    Commutative,
    Constant,
    ConstantAttr,
    Elementwise,
    Operand,
    Pure,
    Shape,
    Value,
    compact,
    i1,
    i8,
    i16,
    i32,
)
from pyre.ir.sizes import agree, assume, broadcast
from pyre.text import Draft
from pyre_std import numerics
from pyre_std.defining import broadcast_conditions
from pyre_tosa.ops.arithmetic import extreme, limits, wide
from pyre_tosa.ops.base import NanMode, TensorOp, least, show, tosa
from pyre_tosa.ops.types import ANY, BITS, BOOL, FLOAT, INTEGER, NUMBER, Elements, Single, Tensor, number


class Pointwise(TensorOp):
    """Each result element comes from one element of each of the first `arity` operands, which broadcast."""

    arity: ClassVar[int] = 1

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.operands[: self.arity]

    def shape(self, *operands: Shape) -> Shape:
        shapes = operands[: self.arity]
        if len(ranks := dict.fromkeys(map(len, shapes))) > 1:
            raise self.error(
                f"needs operands of one rank, not {' and '.join(map(str, ranks))}; "
                "the pass tosa-make-broadcastable reshapes them"
            )
        sizes = []
        for column in zip(*shapes):
            known = [size for size in column if size is not None]
            if not all(map(assume, broadcast_conditions(known))):
                raise self.error(f"cannot broadcast the shapes {' and '.join(map(show, shapes))}")
            full = broadcast(*known)
            sizes.append(None if None in column and least(full) == 1 else full)
        return tuple(sizes)


class Function(Pointwise):
    """A function of numpy, applied to each element."""

    function: ClassVar[Callable[..., Array]]

    def evaluate(self, *inputs: Array) -> Array:
        if self.element.is_float:
            return self.convert(type(self).function(*map(wide, inputs)))
        return self.convert(type(self).function(*map(numerics.native, inputs)))


class Bitwise(Pointwise):
    """A function of the bits of each element, which must be told their number."""

    function: ClassVar[Callable[..., Array]]

    def evaluate(self, *inputs: Array) -> Array:
        return type(self).function(*inputs, self.element.bits)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


UNARY: list[tuple[str, Elements, Callable[..., Array], type[Pointwise]]] = [
    ("abs", NUMBER, np.abs, Function),
    ("bitwise_not", BITS, np.invert, Function),
    ("ceil", FLOAT, np.ceil, Function),
    ("clz", INTEGER, numerics.like("math.ctlz"), Bitwise),
    ("cos", FLOAT, np.cos, Function),
    ("erf", FLOAT, numerics.like("math.erf"), Function),
    ("exp", FLOAT, np.exp, Function),
    ("floor", FLOAT, np.floor, Function),
    ("log", FLOAT, np.log, Function),
    ("logical_not", BOOL, np.logical_not, Function),
    ("reciprocal", FLOAT, np.reciprocal, Function),
    ("rsqrt", FLOAT, numerics.like("math.rsqrt"), Function),
    ("sigmoid", FLOAT, _sigmoid, Function),
    ("sin", FLOAT, np.sin, Function),
    ("tanh", FLOAT, np.tanh, Function),
]
for name, elements, function, base in UNARY:
    members = {"input": Operand(Tensor(elements)), "alike": ("input result",), "function": function}
    tosa.define(name, base, Pure, Elementwise, **members)


def _binary(elements: Elements, **members: Any) -> dict[str, Any]:
    operands = {"input1": Operand(Tensor(elements)), "input2": Operand(Tensor(elements))}
    return {**operands, "arity": 2, "alike": ("input1 input2 result",), **members}


BINARY: list[tuple[Any, ...]] = [
    ("add", NUMBER, np.add, Function, Commutative),
    ("bitwise_and", BITS, np.bitwise_and, Function, Commutative),
    ("bitwise_or", BITS, np.bitwise_or, Function, Commutative),
    ("bitwise_xor", BITS, np.bitwise_xor, Function, Commutative),
    ("intdiv", INTEGER, numerics.like("arith.divsi"), Function),  # toward zero, where numpy's // rounds down
    ("logical_and", BOOL, np.logical_and, Function, Commutative),
    ("logical_left_shift", INTEGER, numerics.like("arith.shli"), Bitwise),
    ("logical_or", BOOL, np.logical_or, Function, Commutative),
    ("logical_right_shift", INTEGER, numerics.like("arith.shrui"), Bitwise),
    ("logical_xor", BOOL, np.logical_xor, Function, Commutative),
    ("pow", FLOAT, numerics.like("math.powf"), Function),
    ("sub", NUMBER, np.subtract, Function),
]
for name, elements, function, base, *traits in BINARY:
    tosa.define(name, base, Pure, Elementwise, *traits, **_binary(elements, function=function))

for name, function in [("equal", np.equal), ("greater", np.greater), ("greater_equal", np.greater_equal)]:
    members = _binary(ANY, function=function, alike=("input1 input2",), produces=Tensor(BOOL))
    tosa.define(name, Function, Pure, Elementwise, **members)


class Extreme(Pointwise):
    """The greater or the lesser of two elements."""

    input1 = Operand(Tensor(NUMBER))
    input2 = Operand(Tensor(NUMBER))
    nan_mode = Attr(NanMode, default="PROPAGATE")
    arity, alike = 2, ("input1 input2 result",)
    which: ClassVar[str]

    def evaluate(self, a: Array, b: Array) -> Array:
        return extreme(self.which, self.nan_mode)(a, b)


for name in ("maximum", "minimum"):
    tosa.define(name, Extreme, Pure, Elementwise, Commutative, which=name)


@tosa.op("arithmetic_right_shift", Pure, Elementwise)
class ArithmeticRightShift(Pointwise):
    """Shift right, copying the sign. With `round`, add the last bit that was shifted out."""

    input1 = Operand(Tensor(INTEGER))
    input2 = Operand(Tensor(INTEGER))
    round = Attr(Bool)
    arity, alike = 2, ("input1 input2 result",)

    def evaluate(self, x: Array, shift: Array) -> Array:
        x, shift, bits = numerics.native(x), numerics.native(shift), self.element.bits
        shift_right = numerics.like("arith.shrsi")
        shifted = shift_right(x, shift, bits)
        if self.round:
            shifted = shifted + (shift_right(x, shift - 1, bits) & (shift > 0))
        return self.convert(shifted)


@tosa.op("mul", Pure, Elementwise)
class Mul(Pointwise):
    """The product. Integers widen to the result's type first, and i32 may be rounded and shifted right."""

    input1 = Operand(Tensor(NUMBER))
    input2 = Operand(Tensor(NUMBER))
    shift = Operand(Single(Elements.only(i8)))
    arity, alike, produces = 2, ("input1 input2",), Tensor(NUMBER)

    @property
    def shifts(self) -> bool:
        return number(self.input1.type) is i32

    def verify(self) -> None:
        super().verify()
        source, shift = number(self.input1.type), self.shift.constant
        widens = source.is_integer and self.element.is_integer and self.element.bits >= source.bits
        if not widens and self.element is not source:
            raise self.error(f"cannot give {self.element} as the product of {source} elements")
        if shift is not None and compact(shift).any() and not (self.shifts and 0 <= shift.flat[0] <= 63):
            allowed = "from 0 to 63" if self.shifts else "0"
            raise self.error(f"has the shift {shift.flat[0]}, but for {source} it must be {allowed}", self.shift)

    def evaluate(self, a: Array, b: Array, shift: Array) -> Array:
        product, bits = wide(a) * wide(b), np.int64(shift.item())
        return self.convert(product + (1 << bits - 1) >> bits if self.shifts else product)


@tosa.op("negate", Pure, Elementwise)
class Negate(Pointwise):
    """Reflect each element in the zero points. Integers saturate."""

    input = Operand(Tensor(NUMBER))
    input_zp = Operand(Single())
    output_zp = Operand(Single())
    alike = ("input input_zp output_zp result",)

    def verify(self) -> None:
        super().verify()
        self.check_zero_point("input_zp")
        self.check_zero_point("output_zp")

    def evaluate(self, x: Array, input_zp: Array, output_zp: Array) -> Array:
        if self.element.is_float:
            return self.convert(-(wide(self.convert(wide(x) - wide(input_zp)[0])) - wide(output_zp)[0]))
        negated = wide(input_zp)[0] + wide(output_zp)[0] - wide(x)
        return self.convert(np.clip(negated, *limits(self.element)) if self.element.bits < 64 else negated)


@tosa.op("clamp", Pure, Elementwise)
class Clamp(Pointwise):
    """Limit each element to a range. A NaN that is ignored becomes `min_val`."""

    input = Operand(Tensor())
    min_val = Attr(ConstantAttr)
    max_val = Attr(ConstantAttr)
    nan_mode = Attr(NanMode, default="PROPAGATE")
    alike = ("input result",)

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        draft.attrs |= {
            key: Constant(a, i1) for key in ("min_val", "max_val") if isinstance(a := draft.attrs.get(key), bool)
        }
        super().upgrade(draft, build)

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.convert(self.min_val.array), self.convert(self.max_val.array)

    def verify(self) -> None:
        super().verify()
        for key, bound in (("min_val", self.min_val), ("max_val", self.max_val)):
            if not self._fits(bound):
                raise self.error(f"needs '{key}' to be a number of type {self.element}, not {bound.type}")
        low, high = map(numerics.native, self.bounds)
        if not low <= high:
            raise self.error(f"needs min_val <= max_val, but has {low} and {high}")

    def _fits(self, bound: Constant) -> bool:
        """MLIR does not compare the signedness of integers."""
        type = bound.type
        if type.element is type and type.is_integer and self.element.is_integer:
            return type.bits == self.element.bits
        return type is self.element

    def evaluate(self, x: Array) -> Array:
        low, high = self.bounds
        return extreme("minimum", self.nan_mode)(extreme("maximum", self.nan_mode)(x, low), high)


@tosa.op("select", Pure, Elementwise)
class Select(Pointwise):
    """Choose each element from one of two tensors."""

    condition = Operand(Tensor(BOOL))
    on_true = Operand(Tensor())
    on_false = Operand(Tensor())
    arity, alike = 3, ("on_true on_false result",)

    def evaluate(self, condition: Array, on_true: Array, on_false: Array) -> Array:
        return np.where(condition, on_true, on_false)


@tosa.op("table", Pure)
class Table(Pointwise):
    """Look each i8 up among 256 entries, or interpolate each i16 among 513, with 7 bits of fraction."""

    input = Operand(Tensor(Elements.only(i8, i16)))
    table = Operand(Tensor(INTEGER, 1))
    alike = ("input table",)

    @property
    def interpolates(self) -> bool:
        return number(self.input.type) is i16

    def verify(self) -> None:
        super().verify()
        if self.element is not (wanted := i32 if self.interpolates else i8):
            raise self.error(f"gives {wanted} for {number(self.input.type)} elements, not {self.element}")

    def shape(self, *operands: Shape) -> Shape:
        x, (entries,) = operands
        if not agree(entries, wanted := 513 if self.interpolates else 256):
            raise self.error(f"needs a table of {wanted} entries, not {entries}", self.table)
        return x

    def evaluate(self, x: Array, table: Array) -> Array:
        x = wide(x)
        if not self.interpolates:
            return table[x + 128]
        at, fraction = (x + 32768) >> 7, x & 127
        base, following = wide(table)[at], wide(table)[at + 1]
        return self.convert((base << 7) + (following - base) * fraction)
