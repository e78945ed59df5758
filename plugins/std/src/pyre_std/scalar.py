"""`Scalar`: arithmetic on IR values with Python's operators, for the bodies that lowerings write.

    x = Scalar(build, value)
    leaky = (x > 0).select(x, 0.01 * x)
    return leaky.convert(bf16).value

The element type picks the op: float, signed, unsigned, boolean or complex. Signless integers count as signed.
Both operands have one type, and a Python number becomes a constant of it. A tensor of static shape works too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from pyre import Error
from pyre.ir import Builder, IntegerType, Type, Value, f32, i64, index
from pyre.ir.sizes import is_symbolic
from pyre_std import numerics
from pyre_std.dialects import arith
from pyre_std.dialects.complex import part_type
from pyre_std.dialects.scalar_op import CAST
from pyre_std.dialects.size import size_value

__all__ = ["Scalar"]

Operand: TypeAlias = "Scalar | Value | complex"

# For each operation, the op for floats, signed integers, unsigned integers, booleans and complex numbers.
_OPS = {
    name: ops.split()
    for name, ops in {
        "add": "arith.addf arith.addi arith.addi arith.ori complex.add",
        "subtract": "arith.subf arith.subi arith.subi arith.xori complex.sub",
        "multiply": "arith.mulf arith.muli arith.muli arith.andi complex.mul",
        "divide": "arith.divf arith.divsi arith.divui arith.divui complex.div",
        "floor_divide": "- arith.floordivsi arith.divui arith.divui -",
        "remainder": "arith.remf arith.remsi arith.remui arith.remui -",
        "power": "math.powf math.ipowi - - complex.pow",
        "maximum": "arith.maximumf arith.maxsi arith.maxui arith.ori -",
        "minimum": "arith.minimumf arith.minsi arith.minui arith.andi -",
        "and": "- arith.andi arith.andi arith.andi -",
        "or": "- arith.ori arith.ori arith.ori -",
        "xor": "- arith.xori arith.xori arith.xori -",
        "shift_left": "- arith.shli arith.shli arith.shli -",
        "shift_right": "- arith.shrsi arith.shrui arith.shrui -",
    }.items()
}


def _operator(name: str, *, reflected: bool = False) -> Callable[[Scalar, Operand], Scalar]:
    if reflected:
        return lambda self, other: self.like(other)._binary(name, self)
    return lambda self, other: self._binary(name, other)


def _comparison(predicate: str) -> Callable[[Scalar, Operand], Scalar]:
    return lambda self, other: self.compare(predicate, other)


def _function(name: str) -> Callable[[Scalar], Scalar]:
    return lambda self: self.math(name)


class Scalar:
    """A value, and the builder that takes the ops on it.

    Integers divide as in C: `/` rounds toward zero, and `%` has the sign of the dividend. `//` rounds down.
    `>>` copies the sign of a signed integer. On booleans, `+` is or and `*` is and.
    """

    __slots__ = ("build", "value")
    __array_ufunc__ = None  # so that a numpy number on the left defers to the operators here

    def __init__(self, build: Builder, value: Value) -> None:
        self.build, self.value = build, value

    @staticmethod
    def constant(build: Builder, number: Any, type: Type) -> Scalar:
        """`number` as a `type`. An integer that does not fit wraps around, so masks may be written in hex."""
        if is_symbolic(number):
            return Scalar(build, size_value(build, number)).convert(type)
        if isinstance(number, int):
            number = float(number) if not type.is_integer else np.uint64(number % (1 << 64))
        with np.errstate(all="ignore"):
            return Scalar(build, arith.constant(build, numerics.convert(number, type), type))

    @property
    def type(self) -> Type:
        return self.value.type

    def like(self, other: Operand) -> Scalar:
        """`other` as a Scalar. A number gets the type of this one."""
        if isinstance(other, Scalar | Value):
            return Scalar(self.build, other.value if isinstance(other, Scalar) else other)
        return Scalar.constant(self.build, other, self.type)

    def __repr__(self) -> str:
        return f"Scalar({self.value!r})"

    def __bool__(self) -> bool:
        raise TypeError("a Scalar has no truth while compiling; use &, |, ~ and select")

    # Any op by its name

    def apply(self, name: str, *others: Operand, **fields: Any) -> Scalar:
        """The op `name` on this and `others`, such as "arith.shrui". An unsigned result stays unsigned."""
        result = self._op(name, *others, **fields)
        return result._cast(self.type) if self._has_sign and result.type is self._signless.type else result

    def math(self, name: str, *others: Operand) -> Scalar:
        """The function `name` of the math dialect, or of the complex one."""
        return self.apply(f"{'complex' if self.type.is_complex else 'math'}.{name}", *others)

    def _op(self, name: str, *others: Operand, **fields: Any) -> Scalar:
        operands = [self.like(operand)._signless.value for operand in (self, *others)]
        return Scalar(self.build, self.build(name, *operands, **fields))

    def _binary(self, name: str, other: Operand) -> Scalar:
        t = self.type
        op = _OPS[name][0 if t.is_float else 4 if t.is_complex else 3 if t.is_bool else 1 + t.is_unsigned]
        if op == "-":
            raise Error(f"cannot compute '{name}' of {t.element} values")
        return self.apply(op, other)

    # Arithmetic

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", reflected=True)
    __and__, __rand__ = _operator("and"), _operator("and", reflected=True)
    __or__, __ror__ = _operator("or"), _operator("or", reflected=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", reflected=True)
    __lshift__, __rlshift__ = _operator("shift_left"), _operator("shift_left", reflected=True)
    __rshift__, __rrshift__ = _operator("shift_right"), _operator("shift_right", reflected=True)

    def __pow__(self, other: Operand) -> Scalar:
        if not self.type.is_unsigned:
            return self._binary("power", other)
        # math.ipowi takes a top bit for a sign. Without it, an odd base gives the same, and an even one needs 0.
        exponent = self.like(other)
        power = self.apply("math.ipowi", exponent & (1 << self.type.bits - 1) - 1)
        return ((exponent.signed() < 0) & (self & 1 == 0)).select(0, power)

    def __rpow__(self, other: Operand) -> Scalar:
        return self.like(other) ** self

    def __neg__(self) -> Scalar:
        return 0 - self if self.type.is_integer else self.apply("arith.negf" if self.type.is_float else "complex.neg")

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __abs__(self) -> Scalar:
        if self.type.is_unsigned or self.type.is_bool:
            return self
        return self.math("absf" if self.type.is_float else "absi" if self.type.is_integer else "abs")

    def maximum(self, other: Operand) -> Scalar:
        """The greater; a NaN wins. Complex numbers are ordered by their real parts first."""
        return (self > other).select(self, other) if self.type.is_complex else self._binary("maximum", other)

    def minimum(self, other: Operand) -> Scalar:
        return (self < other).select(self, other) if self.type.is_complex else self._binary("minimum", other)

    def clamp(self, low: Operand, high: Operand) -> Scalar:
        return self.maximum(low).minimum(high)

    exp, expm1, log, log1p = _function("exp"), _function("expm1"), _function("log"), _function("log1p")
    sin, cos, tan, tanh = _function("sin"), _function("cos"), _function("tan"), _function("tanh")
    sqrt, rsqrt, erf, erfc = _function("sqrt"), _function("rsqrt"), _function("erf"), _function("erfc")
    floor, ceil, trunc, roundeven = _function("floor"), _function("ceil"), _function("trunc"), _function("roundeven")

    def copysign(self, sign: Operand) -> Scalar:
        return self.math("copysign", sign)

    def atan2(self, x: Operand) -> Scalar:
        return self.math("atan2", x)

    def logistic(self) -> Scalar:
        """1 / (1 + exp(-x)), arranged so that it neither overflows nor gathers rounding errors."""
        if self.type.is_complex:
            return 1 / (1 + (-self).exp())
        if self.type.bits < 32:
            return self.convert(f32).logistic().convert(self.type)
        small = self.copysign(-1).exp()
        lead = (self < 0).select(small, 1)
        return lead - lead * (small / (1 + small))

    # Comparison and choice

    def compare(self, predicate: str, other: Operand) -> Scalar:
        """`predicate` is eq, ne, lt, le, gt or ge, which treat NaN as Python does; or one of cmpi's or cmpf's own."""
        if self.type.is_complex:
            return self._compare_complex(predicate, self.like(other))
        if self.type.is_float:
            prefix = "" if len(predicate) > 2 else "u" if predicate == "ne" else "o"
            return self._op("arith.cmpf", other, predicate=prefix + predicate)
        if predicate in ("lt", "le", "gt", "ge"):
            predicate = ("u" if self.type.is_unsigned or self.type.is_bool else "s") + predicate
        return self._op("arith.cmpi", other, predicate=predicate)

    def _compare_complex(self, predicate: str, other: Scalar) -> Scalar:
        if predicate in ("eq", "ne"):
            return self.math("eq" if predicate == "eq" else "neq", other)
        a, b = self.real, other.real
        return (a == b).select(self.imag.compare(predicate, other.imag), a.compare(predicate, b))

    __lt__, __le__, __gt__, __ge__ = _comparison("lt"), _comparison("le"), _comparison("gt"), _comparison("ge")

    def __eq__(self, other: Operand) -> Scalar:  # type: ignore[override]
        return self.compare("eq", other)

    def __ne__(self, other: Operand) -> Scalar:  # type: ignore[override]
        return self.compare("ne", other)

    def is_nan(self) -> Scalar:
        return self != self

    def is_inf(self) -> Scalar:
        return abs(self) == float("inf")  # for a type without one this is a NaN, which equals nothing

    def is_finite(self) -> Scalar:
        return self.math("isfinite") if self.type.bits < 16 else abs(self).compare("one", float("inf"))

    def sign_bit(self) -> Scalar:
        """Whether the top bit is set, as it is for -0."""
        return self.bitcast(IntegerType(self.type.bits)) < 0

    def select(self, if_true: Operand, if_false: Operand) -> Scalar:
        """Choose by this boolean. One of the two may be a number."""
        typed = [self.like(choice) for choice in (if_true, if_false) if isinstance(choice, Scalar | Value)]
        if not typed:
            raise TypeError("select cannot tell the type of two numbers; make one a Scalar")
        a, b = (typed[0].like(choice)._signless.value for choice in (if_true, if_false))
        return Scalar(self.build, self.build(arith.Select, self.value, a, b))._cast(typed[0].type)

    # Changes of type. Each takes an element type, or a type whose elements count.

    def convert(self, type: Type) -> Scalar:
        """The same number as another type.

        Floats round once, integers wrap, a float saturates as an integer, a boolean tells what is not zero,
        and a real type takes the real part.
        """
        source, target = self.type.element, type.element
        if source is target:
            return self
        if target.is_bool:
            return self != 0
        if target.is_complex:
            real = self.real.convert(part_type(target))
            return real.with_imag(self.imag.convert(real.type) if source.is_complex else 0)
        if source.is_complex:
            return self.real.convert(target)
        if source.is_float and target.is_float and source.bits == target.bits:
            return self.convert(f32).convert(target)
        if index in (source, target) and (source.is_float or target.is_float):
            return self.convert(i64).convert(target)
        result = self.type.with_element(target)
        name = _cast_op(source, target)
        return (self._op(f"arith.{name}", type=_without_sign(result)) if name else self._signless)._cast(result)

    def widened(self) -> Scalar:
        """A narrow float as f32, which has IEEE's zeros and infinities. Anything else stays as it is."""
        return self.convert(f32) if self.type.is_float and self.type.bits < 32 else self

    def bitcast(self, type: Type) -> Scalar:
        """The same bits as another type of the same width."""
        result = self.type.with_element(type.element)
        bits, bare = self._signless, _without_sign(result)
        if bits.type is not bare:
            dialect = "complex" if bare.is_complex or bits.type.is_complex else "arith"
            bits = bits._op(f"{dialect}.bitcast", type=bare)
        return bits._cast(result)

    def unsigned(self) -> Scalar:
        """The same bits as an unsigned integer."""
        return self if self.type.is_bool else self.bitcast(IntegerType(self.type.bits, "u"))

    def signed(self) -> Scalar:
        """The same bits as a signless integer, which counts as signed."""
        return self.bitcast(IntegerType(self.type.bits))

    @property
    def _has_sign(self) -> bool:
        return _without_sign(self.type) is not self.type

    @property
    def _signless(self) -> Scalar:
        return self._cast(_without_sign(self.type))

    def _cast(self, type: Type) -> Scalar:
        if type is self.type:
            return self
        earlier = self.value.made_by(CAST)
        if earlier and earlier.operand_types == [type]:
            return Scalar(self.build, earlier.operands[0])
        return Scalar(self.build, self.build(CAST, self.value, type=type))

    # Complex numbers

    @property
    def real(self) -> Scalar:
        return self.math("re") if self.type.is_complex else self

    @property
    def imag(self) -> Scalar:
        return self.math("im") if self.type.is_complex else self.like(0)

    def conj(self) -> Scalar:
        return self.math("conj") if self.type.is_complex else self

    def with_imag(self, imag: Operand) -> Scalar:
        """The complex number whose real part is this float."""
        return self._op("complex.create", imag)


def _without_sign(type: Type) -> Type:
    element = type.element
    return type.with_element(IntegerType(element.width)) if isinstance(element, IntegerType) and element.sign else type


def _cast_op(source: Type, target: Type) -> str | None:
    """The arith op that converts between two real types, or None if they differ only in their sign."""
    is_unsigned = source.is_unsigned or source.is_bool
    if source.is_float and target.is_float:
        return "extf" if target.bits > source.bits else "truncf"
    if source.is_float:
        return "fptoui" if target.is_unsigned else "fptosi"
    if target.is_float:
        return "uitofp" if is_unsigned else "sitofp"
    if index in (source, target):
        return "index_castui" if is_unsigned else "index_cast"
    if target.bits > source.bits:
        return "extui" if is_unsigned else "extsi"
    return "trunci" if target.bits < source.bits else None
