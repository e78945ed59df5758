"""The arith dialect: constants, integer and float arithmetic, comparisons and casts.

Nothing is poison: docs/numerics.md lists the results that stand in its place.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pyre import ir
from pyre.ir import (
    Array,
    Attr,
    Attribute,
    Builder,
    Choice,
    Commutative,
    ConstantAttr,
    ConstantLike,
    Constraint,
    Dialect,
    Flag,
    FloatType,
    Op,
    Operand,
    OptionalAttr,
    Pure,
    TensorType,
    Type,
    Value,
    compact,
    i1,
    i32,
    index,
)
from pyre.text import Draft, Parser, Printer
from pyre_std import numerics
from pyre_std.dialects.scalar_op import FIXED_WIDTH, FLOAT, INTEGER, FastMath, Flags, ScalarOp, define, materialize
from pyre_std.numerics import native, signed, unsigned, wrap

__all__ = ["Constant", "TruncateFloat", "constant"]

arith = Dialect("arith")
arith.materialize = materialize


def constant(build: Builder, value: ArrayLike, type: Type) -> Value:
    """A constant of any numeric type, scalar or tensor."""
    return materialize(build, ir.Constant(value, type))


@arith.op("constant", Pure, ConstantLike)
class Constant(Op):
    """A number or a tensor."""

    value = Attr(ConstantAttr)
    syntax = "attr-dict $value"

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        if isinstance(truth := draft.attrs.get("value"), bool):
            draft.attrs["value"] = ir.Constant(truth, i1)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parser.attr_dict(draft)
        draft.attrs["value"] = parser.attribute()
        if isinstance(draft.attrs["value"], bool) and parser.accept(":"):
            parser.expect("i1")

    def infer(self) -> Type:
        return self.value.type

    def evaluate(self) -> Array:
        return self.value.array


# Arithmetic


def _holds(array: Array | None, number: float | None, type: Type) -> bool:
    """Whether `array` is a splat of `number`, with its sign if that is zero."""
    if array is None or number is None or (array := compact(array)).size != 1:
        return False
    if type.is_integer:
        return bool(signed(array, type.bits).item() == number)
    return bool(native(array).item() == number and np.signbit(native(array)).item() == np.signbit(number))


class Binary(ScalarOp):
    """`x op neutral` is x, `x op absorbing` is that, and `x op x` is x if the op is idempotent."""

    neutral: ClassVar[float | None] = None
    absorbing: ClassVar[float | None] = None
    idempotent: ClassVar[bool] = False

    def fold(self, left: Array | None, right: Array | None) -> Value | None:
        lhs, rhs = self.operands
        if left is None and right is None and lhs is not rhs:
            return None
        for value, other, known in [(lhs, rhs, right), (rhs, lhs, left)][: 1 + (Commutative in self.traits)]:
            if _holds(known, self.neutral, value.type):
                return value
            if _holds(known, self.absorbing, value.type):
                return other
        return lhs if self.idempotent and lhs is rhs else None


class IntegerBinary(Binary):
    """Arithmetic that wraps around. `view` tells whether the operands' top bit is a sign."""

    view: ClassVar[Callable[[Array, int], Array]]

    def evaluate(self, *operands: Array) -> Array:
        kind, element = type(self), self.result.type.element
        return wrap(kind.function(*(kind.view(x, element.bits) for x in operands)), element)


class Overflow:
    """A promise that nothing wraps around. Pyre wraps all the same."""

    overflow = Attr(Flags("arith.overflow", "nsw nuw"), "overflowFlags", default=())
    flag_syntax = "{{ overflow$overflow }}"


class Wrapping(Overflow, IntegerBinary):
    """Integer arithmetic, modulo the range of the type."""


class Dividing(IntegerBinary):
    """A division or a right shift. `exact` promises that nothing is left over."""

    exact = Attr(Flag, "isExact", default=False)
    flag_syntax = "{{ exact$exact }}"


class FloatOp(FastMath, Binary):
    """IEEE arithmetic, rounded to nearest. For narrow floats, rounding to f32 first changes nothing."""

    def evaluate(self, *operands: Array) -> Array:
        return type(self).function(*map(native, operands)).astype(self.result.type.dtype, copy=False)


INTEGER_OPS: list[tuple[Any, ...]] = [  # the name, the base, the view, the function, then the folds
    ("addi", Wrapping, signed, np.add, {"neutral": 0}, Commutative),
    ("subi", Wrapping, signed, np.subtract, {"neutral": 0}),
    ("muli", Wrapping, signed, np.multiply, {"neutral": 1, "absorbing": 0}, Commutative),
    ("divsi", Dividing, signed, numerics.divide, {"neutral": 1}),
    ("divui", Dividing, unsigned, numerics.divide, {"neutral": 1}),
    ("ceildivsi", IntegerBinary, signed, numerics.ceil_divide, {"neutral": 1}),
    ("ceildivui", IntegerBinary, unsigned, numerics.ceil_divide, {"neutral": 1}),
    ("floordivsi", IntegerBinary, signed, numerics.floor_divide, {"neutral": 1}),
    ("remsi", IntegerBinary, signed, numerics.remainder, {}),
    ("remui", IntegerBinary, unsigned, numerics.remainder, {}),
    ("andi", IntegerBinary, signed, np.bitwise_and, {"neutral": -1, "absorbing": 0, "idempotent": True}, Commutative),
    ("ori", IntegerBinary, signed, np.bitwise_or, {"neutral": 0, "absorbing": -1, "idempotent": True}, Commutative),
    ("xori", IntegerBinary, signed, np.bitwise_xor, {"neutral": 0}, Commutative),
    ("shli", Wrapping, unsigned, numerics.shift_left, {"neutral": 0}),
    ("shrui", Dividing, unsigned, numerics.shift_right_logical, {"neutral": 0}),
    ("shrsi", Dividing, signed, numerics.shift_right_arithmetic, {"neutral": 0}),
    ("maxsi", IntegerBinary, signed, np.maximum, {"idempotent": True}, Commutative),
    ("maxui", IntegerBinary, unsigned, np.maximum, {"neutral": 0, "absorbing": -1, "idempotent": True}, Commutative),
    ("minsi", IntegerBinary, signed, np.minimum, {"idempotent": True}, Commutative),
    ("minui", IntegerBinary, unsigned, np.minimum, {"neutral": -1, "absorbing": 0, "idempotent": True}, Commutative),
]
for name, base, view, function, folds, *traits in INTEGER_OPS:
    define(arith, name, base, "lhs rhs", INTEGER, function, *traits, view=view, **folds)

FLOAT_OPS: list[tuple[Any, ...]] = [
    ("addf", np.add, {"neutral": -0.0}, Commutative),  # adding +0 would turn -0 into +0
    ("subf", np.subtract, {"neutral": 0.0}),
    ("mulf", np.multiply, {"neutral": 1.0}, Commutative),
    ("divf", np.divide, {"neutral": 1.0}),
    ("remf", np.fmod, {}),
    ("maximumf", numerics.maximum, {"neutral": -np.inf, "idempotent": True}, Commutative),
    ("minimumf", numerics.minimum, {"neutral": np.inf, "idempotent": True}, Commutative),
    ("maxnumf", numerics.maximum_number, {"idempotent": True}, Commutative),
    ("minnumf", numerics.minimum_number, {"idempotent": True}, Commutative),
]
for name, function, folds, *traits in FLOAT_OPS:
    define(arith, name, FloatOp, "lhs rhs", FLOAT, function, *traits, **folds)
arith.ops |= {"maxf": arith.ops["maximumf"], "minf": arith.ops["minimumf"]}  # before MLIR 18


@arith.op("negf")
class Negate(FastMath, ScalarOp):
    """The float with the other sign."""

    operand = Operand(FLOAT)
    syntax = "$operand {{ fastmath$fastmath }} attr-dict : type($operand)"

    def evaluate(self, operand: Array) -> Array:
        return -native(operand)

    def fold(self, operand: Array | None) -> Value | None:
        inner = self.operand.producer(Negate)
        is_signed = str(self.operand.type.element) != "f8E8M0FNU"
        return inner.operand if inner and is_signed else None


@arith.op("addui_extended", Commutative)
class AddExtended(ScalarOp):
    """The sum, and whether it wrapped around."""

    lhs, rhs = Operand(INTEGER), Operand(INTEGER)
    result_count = 2
    syntax = "$lhs, $rhs attr-dict : type($results)"

    def infer(self, lhs: Type, rhs: Type) -> tuple[Type, Type]:
        return self.shaped(lhs, rhs), self.shaped(lhs, rhs).with_element(i1)

    def evaluate(self, lhs: Array, rhs: Array) -> tuple[Array, Array]:
        element = self.lhs.type.element
        total = wrap(signed(lhs, element.bits) + signed(rhs, element.bits), element)
        return total, unsigned(total, element.bits) < unsigned(lhs, element.bits)


class MultiplyExtended(ScalarOp):
    """The low and the high half of the whole product. `function` is the view of the operands."""

    result_count = 2

    def infer(self, lhs: Type, rhs: Type) -> list[Type]:
        return [self.shaped(lhs, rhs)] * 2

    def evaluate(self, lhs: Array, rhs: Array) -> list[Array]:
        element = self.operands[0].type.element
        a, b = (np.asarray(type(self).function(x, element.bits)).astype(object) for x in (lhs, rhs))
        halves = [a * b, a * b >> element.bits]
        return [wrap(np.asarray(half & (1 << 64) - 1, np.uint64), element) for half in halves]


for name, view in [("mulsi_extended", signed), ("mului_extended", unsigned)]:
    define(arith, name, MultiplyExtended, "lhs rhs", INTEGER, view, Commutative)


# Comparisons

_ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


@arith.op("cmpi")
class CompareIntegers(ScalarOp):
    """Compare integers, as signed or as unsigned ones."""

    lhs, rhs = Operand(INTEGER), Operand(INTEGER)
    predicate = Attr(Choice(None, "eq ne slt sle sgt sge ult ule ugt uge"))
    syntax = "$predicate, $lhs, $rhs attr-dict : type($lhs, $rhs)"

    def infer(self, lhs: Type, rhs: Type) -> Type:
        return self.shaped(lhs, rhs).with_element(i1)

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        view, bits = unsigned if self.predicate[0] == "u" else signed, self.lhs.type.bits
        return _ORDERS[self.predicate[-2:]](view(lhs, bits), view(rhs, bits))

    def fold(self, lhs: Array | None, rhs: Array | None) -> Array | None:
        return np.array(_ORDERS[self.predicate[-2:]](0, 0)) if self.lhs is self.rhs else None


@arith.op("cmpf")
class CompareFloats(FastMath, ScalarOp):
    """Compare floats. With a NaN, the predicates that begin with `o` are false, and those with `u` true."""

    lhs, rhs = Operand(FLOAT), Operand(FLOAT)
    predicate = Attr(Choice(None, "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"))
    syntax = "$predicate, $lhs, $rhs {{ fastmath$fastmath }} attr-dict : type($lhs, $rhs)"

    def infer(self, lhs: Type, rhs: Type) -> Type:
        return self.shaped(lhs, rhs).with_element(i1)

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        a, b, predicate = native(lhs), native(rhs), self.predicate
        order = _ORDERS.get(predicate[1:])
        if_ordered = order(a, b) if order else predicate in ("ord", "true")
        return np.where(np.isnan(a) | np.isnan(b), predicate[0] in "ut", if_ordered)


@arith.op("select")
class Select(ScalarOp):
    """One of two values. The condition is one i1, or a tensor of them that chooses element by element."""

    condition = Operand(Constraint("i1", lambda t: t.is_bool))
    true_value, false_value = Operand(), Operand()

    def verify(self) -> None:
        a, b = self.true_value.type, self.false_value.type
        if a.element is not b.element:
            raise self.error(f"chooses between {a} and {b}", self.false_value)

    def infer(self, condition: Type, a: Type, b: Type) -> Type:
        return self.shaped(a, b) if condition is i1 else self.shaped(a, b, condition)

    def evaluate(self, condition: Array, a: Array, b: Array) -> Array:
        if condition.ndim == 0 and self.result.type.dtype.kind == "O":
            return a if condition else b
        return np.where(condition, a, b)

    def fold(self, condition: Array | None, a: Array | None, b: Array | None) -> Value | None:
        if self.true_value is self.false_value or _holds(condition, -1, i1):
            return self.true_value
        if self.result.type.is_bool and _holds(a, -1, i1) and _holds(b, 0, i1):
            return self.condition
        return self.false_value if _holds(condition, 0, i1) else None

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = parser.operands()
        parser.attr_dict(draft)
        parser.expect(":")
        first = parser.type()
        condition, chosen = (first, parser.type()) if parser.accept(",") else (i1, first)
        parser.check_types(draft.operands, [condition, chosen, chosen])
        draft.types = [chosen]

    def print(self, printer: Printer) -> str | None:
        if not self.true_value.type is self.false_value.type is self.result.type:
            return None
        condition = f"{self.condition.type}, " if isinstance(self.condition.type, TensorType) else ""
        return f" {printer.values(self.operands)}{printer.attr_dict(self)} : {condition}{self.result.type}"


# Casts


class Cast(ScalarOp):
    """A change of the element type. `function` takes the array, its type and the result's."""

    target: ClassVar[Constraint]
    widths: ClassVar[str] = ""
    undoes: ClassVar[str] = ""  # the casts that it reverses exactly

    def verify(self) -> None:
        source, result = self.operands[0].type, self.result.type
        if not self.target.accepts(result):
            raise self.error(f"needs its result to be {self.target.description}, not {result}")
        if self.widths and not _WIDTHS[self.widths](source.element, result.element):
            raise self.error(f"cannot turn {source.element} into {result.element}: it needs {self.widths}")

    def infer(self, *operands: Type) -> Type | None:
        return self.shaped(*operands).with_element(self.result.type.element) if self.results else None

    def evaluate(self, operand: Array) -> Array:
        return type(self).function(operand, self.operands[0].type.element, self.result.type.element)

    def fold(self, *operands: Array | None) -> Value | None:
        source = self.operands[0]
        inner = source.made_by(*(f"arith.{name}" for name in self.undoes.split()))
        return inner.operands[0] if inner and source.type is not self.result.type else source


WIDER, NARROWER, SAME_WIDTH, ONE_INDEX = "a wider result", "a narrower result", "equal widths", "exactly one index"
_WIDTHS: dict[str, Callable[[Type, Type], bool]] = {
    WIDER: lambda source, result: result.bits > source.bits,
    NARROWER: lambda source, result: result.bits < source.bits,
    SAME_WIDTH: lambda source, result: result.bits == source.bits,
    ONE_INDEX: lambda source, result: (source is index) != (result is index),
}


class ExtendFloat(FastMath, Cast):
    """The same number as a wider float."""


class TruncateInteger(Overflow, Cast):
    """The low bits."""


class _Rounding(Choice):
    def encode(self, value: str) -> Attribute:
        return ir.Constant(self.words.index(value), i32)


class TruncateFloat(FastMath, Cast):
    """The nearest narrower float, unless `rounding` names another direction."""

    rounding = OptionalAttr(_Rounding(None, " ".join(numerics.ROUNDINGS)), "roundingmode")

    def evaluate(self, operand: Array) -> Array:
        return numerics.round_as(operand, self.result.type.dtype, self.rounding)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = parser.operands()
        draft.fields["rounding"] = next((word for word in numerics.ROUNDINGS if parser.accept(word)), None)
        if parser.accept("fastmath"):
            draft.fields["fastmath"] = cls.schema.attrs["fastmath"].kind.parse(parser)
        parser.attr_dict(draft)
        parser.expect(":")
        parser.check_types(draft.operands, parser.types())
        parser.expect("to")
        draft.types = [parser.type()]

    def print(self, printer: Printer) -> str:
        flags = f"fastmath<{', '.join(self.fastmath)}>" if self.fastmath else None
        words = [printer.values(self.operands), self.rounding, flags]
        rest = printer.attr_dict(self, "roundingmode", "fastmath")
        return f" {' '.join(filter(None, words))}{rest} : {printer.types(self.operands)} to {self.result.type}"


def _from_signed(x: Array, source: Type, result: Type) -> Array:
    return (wrap if result.is_integer else numerics.convert)(signed(x, source.bits), result)


def _from_unsigned(x: Array, source: Type, result: Type) -> Array:
    return (wrap if result.is_integer else numerics.convert)(unsigned(x, source.bits), result)


def _reinterpret(x: Array, source: Type, result: Type) -> Array:
    bits = unsigned(np.asarray(x).view(f"u{x.itemsize}"), source.bits)
    return wrap(bits, result) if result.is_integer else np.asarray(bits).view(result.dtype)


CASTS: list[tuple[Any, ...]] = [  # the name, the base, from, to, the rule for widths, the function, what it undoes
    ("extsi", Cast, FIXED_WIDTH, FIXED_WIDTH, WIDER, _from_signed, ""),
    ("extui", Cast, FIXED_WIDTH, FIXED_WIDTH, WIDER, _from_unsigned, ""),
    ("trunci", TruncateInteger, FIXED_WIDTH, FIXED_WIDTH, NARROWER, _from_signed, "extsi extui"),
    ("index_cast", Cast, INTEGER, INTEGER, ONE_INDEX, _from_signed, ""),
    ("index_castui", Cast, INTEGER, INTEGER, ONE_INDEX, _from_unsigned, ""),
    ("sitofp", Cast, FIXED_WIDTH, FLOAT, "", _from_signed, ""),
    ("uitofp", Cast, FIXED_WIDTH, FLOAT, "", _from_unsigned, ""),
    ("fptosi", Cast, FLOAT, FIXED_WIDTH, "", lambda x, _, to: wrap(numerics.saturate(x, to.bits), to), ""),
    (
        "fptoui",
        Cast,
        FLOAT,
        FIXED_WIDTH,
        "",
        lambda x, _, to: wrap(numerics.saturate(x, to.bits, is_unsigned=True), to),
        "",
    ),
    ("extf", ExtendFloat, FLOAT, FLOAT, WIDER, lambda x, _, to: numerics.convert(x, to), ""),
    ("truncf", TruncateFloat, FLOAT, FLOAT, NARROWER, None, "extf"),
    ("bitcast", Cast, FIXED_WIDTH | FLOAT, FIXED_WIDTH | FLOAT, SAME_WIDTH, _reinterpret, "bitcast"),
]
for name, base, source, target, widths, function, undoes in CASTS:
    syntax = f"$operand {getattr(base, 'flag_syntax', '')} attr-dict : type($operand) to type($result)"
    define(arith, name, base, "operand", source, function, target=target, widths=widths, undoes=undoes, syntax=syntax)


def _power_of_two(scale: Array) -> Array:
    return numerics.convert(scale, FloatType("f8E8M0FNU")).astype(np.float64)


@arith.op("scaling_extf")
class ScaleAndExtend(ExtendFloat):
    """The operand times `scale`, which is first rounded to a power of two."""

    operand, scale = Operand(FLOAT), Operand(FLOAT)
    target, widths = FLOAT, WIDER
    syntax = "$operand, $scale {{ fastmath$fastmath }} attr-dict : type($operand), type($scale) to type($result)"

    def evaluate(self, *operands: Array) -> Array:
        return numerics.convert(operands[0].astype(np.float64) * _power_of_two(operands[1]), self.result.type)


@arith.op("scaling_truncf")
class ScaleAndTruncate(TruncateFloat):
    """The operand over `scale`, which is first rounded to a power of two."""

    operand, scale = Operand(FLOAT), Operand(FLOAT)
    target, widths = FLOAT, NARROWER

    def evaluate(self, *operands: Array) -> Array:
        return super().evaluate(operands[0].astype(np.float64) / _power_of_two(operands[1]))
