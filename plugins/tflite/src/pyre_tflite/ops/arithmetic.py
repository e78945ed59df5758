"""Elementwise arithmetic, comparisons and conversions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from pyre.ir import i8, i16, i32
from pyre_tflite import fixed_point
from pyre_tflite.quantized import (
    Multiplier,
    activated,
    centred,
    quantize,
    real,
    rescale,
    stored,
    tabulated,
    through_floats,
)
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor, where


def _floor_mod(a: Tensor, b: Tensor) -> Tensor:
    rest = a.exactly("arith.remf", b) if a.element.is_float else a - a / b * b
    return where(~rest.equals(0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


def _floor_div(a: Tensor, b: Tensor) -> Tensor:
    return (a / b).apply("floor") if a.element.is_float else (a - _floor_mod(a, b)) / b


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.apply(name)


# These mean the same on reals as on the numbers that are stored.
UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    **{name.upper(): _unary(name) for name in ("ceil", "cos", "exp", "floor", "log", "sin")},
    "LOGICAL_NOT": operator.invert,
    "NEG": operator.neg,
    "ROUND": _unary("math.roundeven"),
    "SIGN": lambda x: (x > 0).astype(x.element) - (x < 0).astype(x.element),
    "SQRT": _unary("math.sqrt"),
    "SQUARE": lambda x: x * x,
}
BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "BITWISE_XOR": operator.xor,
    "FLOOR_DIV": _floor_div,
    "FLOOR_MOD": _floor_mod,
    "LOGICAL_AND": operator.and_,
    "LOGICAL_OR": operator.or_,
    "POW": Tensor.power,
}
COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "EQUAL": Tensor.equals,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "NOT_EQUAL": lambda a, b: ~a.equals(b),
}


@rule(*UNARY)
def unary(node: Node, x: Tensor) -> Tensor:
    return through_floats(node, UNARY[node.operator.kind], x)


@rule(*BINARY)
def binary(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return through_floats(node, BINARY[node.operator.kind], a, b)


@rule(*COMPARISONS)
def compare(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if a.quantization and b.quantization and a.element.bits <= 16:
        a, b = (rescale(centred(x) << 8, x.scale) for x in (a, b))
    return COMPARISONS[node.operator.kind](a, b)


@rule("MAXIMUM", "MINIMUM")
def extreme(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return a.maximum(b) if node.operator.kind == "MAXIMUM" else a.minimum(b)


@rule("SELECT", "SELECT_V2")
def select(node: Node, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if node.operator.kind == "SELECT":  # which chooses whole rows by a vector
        condition = condition.reshape(*condition.shape, *[1] * (a.ndim - condition.ndim))
    return where(condition, a, b)


def _is_quantized(node: Node) -> bool:
    """Arithmetic on int32 ignores the scales."""
    return node.out.quantization is not None and node.out.element in (i8, i16)


def _at_one_scale(bits: int, *terms: Tensor) -> tuple[list[Tensor], float]:
    """The terms with `bits` more of fraction, and the scale that they then share."""
    scale = 2 * max(x.scale for x in terms)
    return [rescale(centred(x) << bits, x.scale / scale) for x in terms], scale / 2**bits


@rule("ADD", "SUB", "ADD_N")
def add(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    total = partial(reduce, operator.sub if node.operator.kind == "SUB" else operator.add)
    if not _is_quantized(node):
        return activated(node, total([first, *others]))
    terms, scale = _at_one_scale(15 if first.element is i16 else 20, first, *others)
    if node.operator.kind == "ADD_N":  # TFLite Micro starts this sum at the zero point's opposite, and not at 0
        terms[0] -= first.zero_point << 19
    return activated(node, rescale(total(terms), scale / node.out.scale, node.out))


@rule("SQUARED_DIFFERENCE")
def squared_difference(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if not _is_quantized(node):
        return (difference := a - b) * difference
    (a, b), scale = _at_one_scale(0 if a.element is i16 else 7, a, b)
    return rescale((difference := a - b) * difference, scale**2 / node.out.scale, node.out)


@rule("MUL")
def multiply(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if not _is_quantized(node):
        return activated(node, a * b)
    factor = a.scale * b.scale / node.out.scale
    return activated(node, rescale(centred(a) * centred(b), factor, node.out))


@rule("DIV")
def divide(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if not _is_quantized(node):
        return activated(node, a / b)
    mantissa, exponent = Multiplier.of(a.scale / (b.scale * node.out.scale)).pair
    a, b = centred(a), centred(b)
    a, (inverse, halvings) = where(b < 0, -a, a), fixed_point.reciprocal(abs(b), 31)
    room = where(a < 0, ~a, a).apply("clz") - 1
    quotient = fixed_point.product(a << room, inverse)
    return activated(node, stored(fixed_point.scaled(quotient, mantissa, exponent - halvings - room), node.out))


@rule("ABS")
def absolute(node: Node, x: Tensor) -> Tensor:
    if not _is_quantized(node):
        return abs(x)
    return tabulated(x, lambda x: rescale(abs(centred(x)), x.scale / node.out.scale, node.out))


@rule("RSQRT")
def rsqrt(node: Node, x: Tensor) -> Tensor:
    if not _is_quantized(node):
        return x.apply("rsqrt")
    mantissa, exponent = Multiplier.of(1 / (np.sqrt(x.scale) * node.out.scale)).pair

    def integers(x: Tensor) -> Tensor:
        root, shift = fixed_point.inverse_root(x := centred(x))
        result = fixed_point.scaled(fixed_point.scaled(x.like(1), root, shift + 20), mantissa, exponent - 20)
        return where(x.equals(0), node.out.limits[1], stored(result, node.out))

    return tabulated(x, integers)


@rule("QUANTIZE", "DEQUANTIZE")
def requantize(node: Node, x: Tensor) -> Tensor:
    if x.element.is_float or node.out.element.is_float:
        return quantize(real(x), node.out)
    return rescale(x, x.scale / node.out.scale, node.out)


@rule("CAST")
def cast(node: Node, x: Tensor) -> Tensor:
    """As in C, whatever the scales."""
    x, out = x.astype(i32) + x.offset if x.offset else x, node.out
    if x.element.is_float and out.element.is_integer and not out.element.is_bool:
        x = where(x < 0, x.apply("ceil"), x.apply("floor"))
    return (x.astype(i32) - out.offset if out.offset else x).astype(out.element)


@rule("GELU")
def gelu(node: Node, x: Tensor) -> Tensor:
    def function(x: Tensor) -> Tensor:
        if node["approximate"]:
            return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).apply("tanh"))
        return 0.5 * x * (1 + (x * math.sqrt(0.5)).apply("erf"))

    return through_floats(node, function, x)
