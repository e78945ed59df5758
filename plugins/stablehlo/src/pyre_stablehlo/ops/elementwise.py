"""The ops that compute each element of their result from one element of each operand."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from pyre.ir import (
    I64,
    Array,
    Attr,
    Choice,
    Commutative,
    ComplexType,
    Elementwise,
    Float,
    Operand,
    OptionalAttr,
    Pure,
    Record,
    TensorType,
    Type,
    Value,
    f32,
    f64,
    i1,
)
from pyre.text import Draft, Parser, Printer
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import Arithmetic, HloOp
from pyre_stablehlo.ops.constraints import (
    BoolTensor,
    FloatOrComplexTensor,
    FloatTensor,
    IntegerTensor,
    Tensor,
    category,
    is_quantized,
    quantized_axis,
    tensor_of,
)
from pyre_std import numerics
from pyre_std.numerics import like, native, part_type, widened


class ElementwiseOp(Arithmetic):
    """An op that computes each element of its result from one element of each operand."""

    traits = frozenset({Pure, Elementwise})


class Uniform(ElementwiseOp):
    """An elementwise op on operands of one type."""

    def infer(self, *operands: Type) -> TensorType:
        self.check_elements(*operands)
        if self.results and is_quantized(self.result.type):
            axes = {quantized_axis(type) for type in operands} - {None}
            if axes != {quantized_axis(self.result.type)} - {None}:
                raise self.error(f"needs {self.result.type} to be quantized along the axis of its operands, if any")
        return self.like(self.gives(operands[0].element), self.common_shape(*operands))

    def gives(self, element: Type) -> Type:
        """The type of the result's elements, given the operands'."""
        return element


class Function(Uniform):
    """An elementwise op that one numpy function computes. A bare ufunc gets narrow elements in a wider dtype."""

    function: ClassVar[Callable[..., Array]]

    def evaluate(self, *operands: Array) -> Array:
        function = type(self).function
        return function(*(map(native, operands) if isinstance(function, np.ufunc) else operands))


class Unary(Function):
    """An elementwise function of one tensor."""

    syntax = "$operand attr-dict : short-signature"


class Binary(Function):
    """An elementwise function of two tensors of one type."""

    syntax = "$lhs, $rhs attr-dict : short-signature"


class RealValued(Unary):
    """An elementwise function that makes floats of complex numbers."""

    def gives(self, element: Type) -> Type:
        return part_type(element)


class Predicate(Unary):
    """An elementwise test."""

    def gives(self, element: Type) -> Type:
        return i1


@dataclass(frozen=True)
class Accuracy:
    atol: float = 0.0
    rtol: float = 0.0
    ulps: int = 0
    mode: str = ""


class _Tolerance(Float):
    def print(self, printer: Any, value: float) -> str:
        return super().print(printer, value).removesuffix(" : f64")


class _Mode(Choice):
    def parse(self, parser: Any) -> str:
        return self.coerce(parser.balanced().strip()) if parser.at("<") else super().parse(parser)

    def print(self, printer: Any, value: str) -> str:
        return printer.attribute(self.encode(value))


class Approximate(Unary):
    """An elementwise function whose accuracy a program may ask for. Pyre has one version of each, its most accurate."""

    accuracy = OptionalAttr(
        Record(
            "stablehlo.result_accuracy",
            Accuracy,
            atol=_Tolerance(f64),
            rtol=_Tolerance(f64),
            ulps=I64,
            mode=_Mode("stablehlo.result_accuracy_mode", "DEFAULT HIGHEST TOLERANCE"),
        ),
        "result_accuracy",
    )

    def verify(self) -> None:
        if asked := self.accuracy:
            limits = [asked.atol, asked.rtol, asked.ulps]
            if min(limits) < 0 or (any(limits) and asked.mode != "TOLERANCE"):
                raise self.error(
                    f"cannot have the tolerances {limits} with the accuracy mode {asked.mode or 'DEFAULT'}"
                )


def _either(real: Callable[..., Array], complex: Callable[..., Array]) -> Callable[..., Array]:
    """`real` or `complex`, whichever the operands are."""
    return lambda *operands: (complex if operands[0].dtype.kind == "c" else real)(*operands)


def ordered_bits(x: Array) -> Array:
    """Integers that are in the total order of the floats `x`."""
    x = np.asarray(native(x))
    bits = x.view(f"i{x.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _compare(test: Callable[[Any, Any], Array], a: Array, b: Array) -> Array:
    """Complex numbers are ordered by their real parts, and then by their imaginary ones."""
    if a.dtype.kind == "c":
        return np.where(a.real == b.real, test(a.imag, b.imag), test(a.real, b.real))
    return test(native(a), native(b))


def _choose(test: Callable[[Any, Any], Array], a: Array, b: Array) -> Array:
    return np.where(_compare(test, a, b), a, b)


def _sign(x: Array) -> Array:
    return np.where(x == 0, x, np.sign(native(x)).astype(x.dtype))  # np.sign loses the sign of a zero


def _real(floats: str, signed: str, unsigned: str) -> Callable[[Array, Array], Array]:
    """What the standard op for the operands' kind of number computes."""

    def compute(a: Array, b: Array) -> Array:
        x, y = native(a), native(b)
        return like({"f": floats, "i": signed}.get(x.dtype.kind, unsigned))(x, y).astype(a.dtype, copy=False)

    return compute


def _power(a: Array, b: Array) -> Array:
    return like("math.powf" if native(a).dtype.kind == "f" else "math.ipowi")(a, b)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _complex_exp2(z: Array) -> Array:
    size, angle = np.exp2(z.real), z.imag * np.log(2)
    return numerics.make_complex(size * np.cos(angle), np.where(angle == 0, angle, size * np.sin(angle)))


def _complex_log2(z: Array) -> Array:
    natural = np.log(z)
    return numerics.make_complex(natural.real / np.log(2), natural.imag / np.log(2))


_maximum = _either(_real("arith.maximumf", "arith.maxsi", "arith.maxui"), partial(_choose, operator.gt))
_minimum = _either(_real("arith.minimumf", "arith.minsi", "arith.minui"), partial(_choose, operator.lt))

NUMBER = tensor_of("integer", "float", "complex", "quantized")
SIGNED = tensor_of("signed integer", "float", "complex", "quantized")
REAL = tensor_of("integer", "float", "quantized")
BITS = tensor_of("boolean", "integer")
INEXACT = FloatOrComplexTensor

UNARY: list[tuple[Any, ...]] = [
    ("abs", RealValued, SIGNED, _either(lambda x: np.abs(native(x)), widened(np.abs))),
    ("cbrt", Approximate, INEXACT, widened(_either(np.cbrt, lambda z: like("complex.pow")(z, np.asarray(1 / 3 + 0j))))),
    ("ceil", Unary, FloatTensor, np.ceil),
    ("cosine", Approximate, INEXACT, widened(np.cos)),
    ("count_leading_zeros", Unary, IntegerTensor, like("math.ctlz")),
    ("exp2", Approximate, INEXACT, widened(_either(np.exp2, _complex_exp2))),
    ("exponential", Approximate, INEXACT, widened(np.exp)),
    ("exponential_minus_one", Approximate, INEXACT, widened(_either(np.expm1, like("complex.expm1")))),
    ("floor", Unary, FloatTensor, np.floor),
    ("imag", RealValued, tensor_of("float", "complex"), lambda x: native(x).imag),
    ("is_finite", Predicate, FloatTensor, np.isfinite),
    ("log", Approximate, INEXACT, widened(np.log)),
    ("log2", Approximate, INEXACT, widened(_either(np.log2, _complex_log2))),
    ("log_plus_one", Approximate, INEXACT, widened(_either(np.log1p, like("complex.log1p")))),
    ("logistic", Approximate, INEXACT, widened(_logistic)),
    ("negate", Unary, NUMBER, np.negative),
    ("not", Unary, BITS, np.invert),
    ("popcnt", Unary, IntegerTensor, like("math.ctpop")),
    ("real", RealValued, tensor_of("float", "complex"), np.real),
    ("round_nearest_afz", Unary, FloatTensor, like("math.round")),
    ("round_nearest_even", Unary, FloatTensor, np.rint),
    ("rsqrt", Approximate, INEXACT, _either(like("math.rsqrt"), like("complex.rsqrt"))),
    ("sign", Unary, SIGNED, _either(_sign, like("complex.sign"))),
    ("sine", Approximate, INEXACT, widened(np.sin)),
    ("sqrt", Approximate, INEXACT, widened(np.sqrt)),
    ("tan", Approximate, INEXACT, widened(np.tan)),
    ("tanh", Approximate, INEXACT, widened(np.tanh)),
]
for name, base, elements, function in UNARY:
    stablehlo.define(name, base, operand=Operand(elements), function=function)

BINARY: list[tuple[Any, ...]] = [
    ("add", Tensor, np.add, Commutative),
    ("and", BITS, np.bitwise_and, Commutative),
    ("atan2", INEXACT, widened(_either(np.arctan2, like("complex.atan2")))),
    ("divide", NUMBER, _either(_real("arith.divf", "arith.divsi", "arith.divui"), widened(np.divide))),
    ("maximum", Tensor, _maximum, Commutative),
    ("minimum", Tensor, _minimum, Commutative),
    ("multiply", Tensor, _either(lambda a, b: native(a) * native(b), like("complex.mul")), Commutative),
    ("or", BITS, np.bitwise_or, Commutative),
    ("power", NUMBER, _either(_power, like("complex.pow"))),
    ("remainder", REAL, _real("arith.remf", "arith.remsi", "arith.remui")),  # none is defined for complex numbers
    ("shift_left", IntegerTensor, like("arith.shli")),
    ("shift_right_arithmetic", IntegerTensor, like("arith.shrsi")),
    ("shift_right_logical", IntegerTensor, like("arith.shrui")),
    ("subtract", NUMBER, np.subtract),
    ("xor", BITS, np.bitwise_xor, Commutative),
]
for name, elements, function, *traits in BINARY:
    stablehlo.define(name, Binary, *traits, lhs=Operand(elements), rhs=Operand(elements), function=function)


@stablehlo.op("fma")
class Fma(Function):
    """`a * b + c`, rounded once."""

    a = Operand(FloatTensor)
    b = Operand(FloatTensor)
    c = Operand(FloatTensor)
    syntax = "$a, $b, $c attr-dict : short-signature"
    function = like("math.fma")


@stablehlo.op("complex")
class Complex(Function):
    """The complex numbers with these real and imaginary parts."""

    lhs = Operand(FloatTensor)
    rhs = Operand(FloatTensor)
    function = numerics.make_complex

    def gives(self, element: Type) -> Type:
        if element not in (f32, f64):  # I1
            raise self.error(f"needs parts of type f32 or f64, not {element}")
        return ComplexType(element)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        _parse_typed(parser, draft, lambda result: [part_type(result)] * 2)

    def print(self, printer: Printer) -> str:
        short = set(self.operand_types) == {part_type(self.result.type)}
        return _print_typed(printer, self, [self.result] if short else None)


def _parse_typed(parser: Parser, draft: Draft, operand_types: Callable[..., list[Type]], count: int = 1) -> None:
    """Operands, and then a signature, or `count` types that end in the result's and imply the operands'."""
    draft.operands = parser.operands()
    parser.attr_dict(draft)
    parser.expect(":")
    if parser.at("("):
        parser.signature(draft)
        return
    types = [parser.type()]
    while len(types) < count:
        parser.expect(",")
        types.append(parser.type())
    parser.check_types(draft.operands, operand_types(*types))
    draft.types = types[-1:]


def _print_typed(printer: Printer, op: HloOp, shown: list[Value] | None) -> str:
    types = printer.types(shown) if shown else printer.signature(op)
    return f" {printer.values(op.operands)}{printer.attr_dict(op)} : {types}"


@stablehlo.op("compare")
class Compare(Uniform):
    """Compare elements. With TOTALORDER, floats go from -NaN over -0 and +0 to +NaN, and a NaN equals itself."""

    lhs = Operand(Tensor)
    rhs = Operand(Tensor)
    direction = Attr(Choice("stablehlo comparison_direction", "EQ NE GE GT LE LT"), "comparison_direction")
    compare_type = OptionalAttr(Choice("stablehlo comparison_type", "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED"))
    syntax = "$direction, $lhs, $rhs{{, $compare_type}} attr-dict : signature"

    _FITTING: ClassVar[dict[str | None, tuple[str, ...]]] = {
        "boolean": ("UNSIGNED", "SIGNED"),  # exporters write both, and mean the same
        "signed integer": ("SIGNED",),
        "unsigned integer": ("UNSIGNED",),
        "float": ("FLOAT", "TOTALORDER"),
        "quantized": ("FLOAT", "TOTALORDER"),
        "complex": ("FLOAT",),
    }

    def verify(self) -> None:
        fitting = self._FITTING.get(category(self.lhs.type))
        if fitting and self.compare_type not in (None, "NOTYPE", *fitting):  # C3
            raise self.error(f"compares {self.lhs.type.element} as {self.compare_type}, not {' or '.join(fitting)}")

    def gives(self, element: Type) -> Type:
        return i1

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        if self.compare_type == "TOTALORDER":
            lhs, rhs = ordered_bits(lhs), ordered_bits(rhs)
        return _compare(getattr(operator, self.direction.lower()), lhs, rhs)


@stablehlo.op("select")
class Select(ElementwiseOp):
    """Take each element from `on_true` or `on_false`, as `pred` says. It may be a scalar."""

    pred = Operand(BoolTensor)
    on_true = Operand(Tensor)
    on_false = Operand(Tensor)

    def infer(self, pred: Type, on_true: Type, on_false: Type) -> TensorType:
        self.check_elements(on_true, on_false)  # C2
        return self.like(on_true, self.common_shape(on_true, on_false, pred if pred.rank else on_true))  # C1

    def evaluate(self, pred: Array, on_true: Array, on_false: Array) -> Array:
        return np.where(pred, on_true, on_false)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        _parse_typed(parser, draft, lambda pred, result: [pred, result, result], count=2)

    def print(self, printer: Printer) -> str:
        short = self.on_true.type is self.on_false.type is self.result.type
        return _print_typed(printer, self, [self.pred, self.result] if short else None)


@stablehlo.op("clamp")
class Clamp(ElementwiseOp):
    """`minimum(maximum(operand, min), max)`. The bounds may be scalars."""

    min = Operand(Tensor)
    operand = Operand(Tensor)
    max = Operand(Tensor)
    syntax = "$min, $operand, $max attr-dict : short-signature"

    def infer(self, min: Type, operand: Type, max: Type) -> TensorType:
        self.check_elements(operand, min, max)  # C3
        return self.like(operand, self.common_shape(operand, *(type for type in (min, max) if type.rank)))  # C1, C2, C4

    def evaluate(self, min: Array, operand: Array, max: Array) -> Array:
        return _minimum(_maximum(operand, min), max)
