"""The complex dialect. Its functions have the branch cuts and the special values of C's."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre.ir import (
    Array,
    Attr,
    Commutative,
    ComplexType,
    ConstantAttr,
    ConstantLike,
    Dialect,
    ListOf,
    Op,
    Operand,
    Pure,
    Type,
    Value,
    i1,
)
from pyre_std.dialects.scalar_op import COMPLEX, FIXED_WIDTH, FLOAT, FastMath, ScalarOp, define, materialize
from pyre_std.numerics import make_complex, part_type, signed, widened

complex = Dialect("complex")
complex.materialize = materialize


@complex.op("constant", Pure, ConstantLike)
class Constant(Op):
    """A number, given by its real and imaginary parts."""

    value = Attr(ListOf(ConstantAttr))
    syntax = "$value attr-dict : type($result)"

    def verify(self) -> None:
        type, parts = self.result.type, [part.type for part in self.value]
        if not (isinstance(type, ComplexType) and type.part.is_float and parts == [type.part] * 2):
            raise self.error(f"cannot make {type} of the parts [{', '.join(map(str, parts))}]")

    def evaluate(self) -> Array:
        return make_complex(*(part.array for part in self.value)).astype(self.result.type.dtype)


@complex.op("create")
class Create(ScalarOp):
    """The number with these parts."""

    real, imaginary = Operand(FLOAT), Operand(FLOAT)
    function = make_complex
    syntax = "$real, $imaginary attr-dict : type($result)"

    def infer(self, real: Type, imaginary: Type) -> Type:
        return self.shaped(real, imaginary).with_element(ComplexType(real.element))

    def fold(self, *parts: Array | None) -> Value | None:
        real, imaginary = self.real.made_by("complex.re"), self.imaginary.made_by("complex.im")
        return real.operands[0] if real and imaginary and real.operands == imaginary.operands else None


class Function(FastMath, ScalarOp):
    """A function of complex numbers."""


class RealFunction(Function):
    """A function from a complex number to a float."""

    def infer(self, operand: Type) -> Type:
        return part_type(operand)

    def fold(self, operand: Array | None) -> Value | None:
        made = self.operands[0].producer(Create)
        return {"complex.re": made.real, "complex.im": made.imaginary}.get(self.name) if made else None


class Compare(ScalarOp):
    """Whether both parts are equal, or either differs."""

    def infer(self, lhs: Type, rhs: Type) -> Type:
        return self.shaped(lhs, rhs).with_element(i1)


def multiply(a: Array, b: Array) -> Array:
    """Each product and sum is rounded, on every machine: numpy fuses them where it can."""
    return make_complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def sign(z: Array) -> Array:
    size = np.abs(z)
    return np.where(size == 0, z, make_complex(z.real / size, z.imag / size))


def expm1(z: Array) -> Array:
    """The real part is written so that it does not cancel near zero."""
    x, y, whole = z.real, z.imag, np.exp(z)
    real = np.where(np.abs(x) < 1, np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, whole.real - 1)
    return make_complex(real, whole.imag)


def log1p(z: Array) -> Array:
    """numpy's adds 1 first, and so loses a small real part."""
    x, y = z.real, z.imag
    whole = np.log(make_complex(1 + x, y))
    return make_complex(np.where(np.abs(z) < 0.5, np.log1p(x * (2 + x) + y * y) / 2, whole.real), whole.imag)


def rsqrt(z: Array) -> Array:
    root, size = np.sqrt(z), np.abs(z)
    real, imag = (np.where(np.isinf(size), 0, np.abs(part) / size) for part in (root.real, root.imag))
    return make_complex(np.where(size == 0, np.inf, real), np.copysign(imag, -z.imag))


def power(a: Array, b: Array) -> Array:
    """exp(b log a), but anything to the power 0 is 1, and 0 to a power with a positive real part is 0."""
    result = np.where((a == 0) & (b.real > 0), 0, np.exp(multiply(b, np.log(a))))
    return np.where((b == 0) | (a == 1), 1, result)


def atan2(y: Array, x: Array) -> Array:
    """-i log((x + iy) / sqrt(x² + y²))"""
    angle = np.log(make_complex(x.real - y.imag, x.imag + y.real) / np.sqrt(multiply(x, x) + multiply(y, y)))
    return make_complex(angle.imag, -angle.real)


UNARY: list[tuple[str, type[ScalarOp], Any]] = [
    ("re", RealFunction, np.real),
    ("im", RealFunction, np.imag),
    ("abs", RealFunction, widened(np.abs)),
    ("angle", RealFunction, widened(np.angle)),
    ("neg", Function, np.negative),
    ("conj", Function, np.conj),
    *((f.__name__, Function, widened(f)) for f in (np.exp, np.log, np.sqrt, np.sin, np.cos, np.tan, np.tanh)),
    *((f.__name__, Function, widened(f)) for f in (sign, expm1, log1p, rsqrt)),
]
for name, base, function in UNARY:
    define(complex, name, base, "operand", COMPLEX, function)

BINARY: list[tuple[Any, ...]] = [
    ("add", Function, np.add, Commutative),
    ("sub", Function, np.subtract),
    ("mul", Function, multiply, Commutative),
    ("div", Function, widened(np.divide)),
    ("pow", Function, widened(power)),
    ("atan2", Function, widened(atan2)),
    ("eq", Compare, np.equal, Commutative),
    ("neq", Compare, np.not_equal, Commutative),
]
for name, base, function, *traits in BINARY:
    define(complex, name, base, "lhs rhs", COMPLEX, function, *traits)


@complex.op("powi")
class IntegerPower(Function):
    """A complex number to the power of a signed integer."""

    lhs, rhs = Operand(COMPLEX), Operand(FIXED_WIDTH)
    syntax = "$lhs, $rhs {{ fastmath$fastmath }} attr-dict : type($lhs), type($rhs)"

    def verify(self) -> None:
        """The operands differ in their elements."""

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        return widened(power)(lhs, signed(rhs, self.rhs.type.bits).astype(np.complex128))


@complex.op("bitcast")
class Bitcast(ScalarOp):
    """The bits of a complex number as a float or an integer, or the reverse. The real part is the low half."""

    operand = Operand(COMPLEX | FLOAT | FIXED_WIDTH)
    syntax = "$operand attr-dict : type($operand) to type($result)"

    def verify(self) -> None:
        source, result = self.operand.type, self.result.type
        if source is not result and (source.is_complex == result.is_complex or source.bits != result.bits):
            raise self.error(f"needs one complex type and one other of its width, but has {source} and {result}")

    def infer(self, operand: Type) -> Type | None:
        return operand.with_element(self.result.type.element) if self.results else None

    def evaluate(self, operand: Array) -> Array:
        return np.asarray(operand).view(self.result.type.dtype)
