"""Functions of each element. Operands are promoted as PyTorch does, and narrow floats are computed in f32."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from pyre_stablehlo.tensors import Tensor, broadcast, full_like, make_complex, require, where, while_loop
from pyre_torch.ops.operands import wide
from pyre_torch.rules import Node, Scalar, rule, rules

Function = Callable[..., Tensor]


def _operand(x: Scalar, dtype: Any, node: Node) -> Tensor:
    """A number keeps the precision of the arithmetic, and a tensor is first rounded to the common dtype."""
    return node.tensor(node.tensor(x, dtype) if isinstance(x, Tensor) and x.ndim else x, wide(dtype))


def pointwise(table: dict[str, Function]) -> None:
    """Rules for all overloads. The functions get each positional argument as a tensor of one dtype, or as None."""

    def promoting(function: Function) -> Function:
        def apply(*operands: Scalar, node: Node, **keywords: Any) -> Tensor:
            common = node.dtype
            return function(*(x if x is None else _operand(x, common, node) for x in operands), **keywords)

        return apply

    for names, function in table.items():
        rule(*(f"{name}.*" for name in names.split()))(promoting(function))


def scaled(x: Tensor, factor: Scalar) -> Tensor:
    if isinstance(factor, Tensor):
        return x * factor.astype(x.element)
    return x if factor == 1 else x * factor


def _nonzero(divisor: Tensor) -> Tensor:
    if divisor.type.is_integer:
        require(divisor != 0, "an integer is divided by zero")
    return divisor


def _divide(a: Tensor, b: Tensor, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode == "floor":
        return a // _nonzero(b)
    quotient = a / _nonzero(b)
    return quotient.trunc() if rounding_mode and a.type.is_float else quotient


def _rounding(function: Function) -> Function:
    return lambda x: x if x.type.is_integer else function(x)


def _round(x: Tensor, decimals: int = 0) -> Tensor:
    if x.type.is_integer:
        return x
    scale = 10.0 ** abs(decimals)
    return (x / scale).rint() * scale if decimals < 0 else (x * scale).rint() / scale if decimals else x.rint()


def _signbit(x: Tensor) -> Tensor:
    return full_like(x, 1).copysign(x) < 0 if x.type.is_float else x < 0


def _gcd(a: Tensor, b: Tensor) -> Tensor:
    def step(a: Tensor, b: Tensor) -> list[Tensor]:
        return [where(b == 0, a, b), a.fmod(where(b == 0, 1, b))]

    return abs(while_loop(lambda _, b: b.any(), step, *broadcast(a, b))[0])


_SAME_NAME = """
exp exp2 expm1 log log2 log1p sqrt rsqrt sigmoid erf erfc erfinv lgamma digamma sin cos tan asin acos atan
sinh cosh tanh asinh acosh atanh atan2 copysign maximum minimum
"""

pointwise({name: getattr(Tensor, name) for name in _SAME_NAME.split()})
pointwise(
    {
        "add": lambda a, b, factor=1, alpha=1: a + scaled(scaled(b, factor), alpha),
        "sub": lambda a, b, factor=1, alpha=1: a - scaled(scaled(b, factor), alpha),
        "rsub": lambda a, b, factor=1, alpha=1: b - scaled(scaled(a, factor), alpha),
        "mul": operator.mul,
        "div": _divide,
        "floor_divide": lambda a, b: a // _nonzero(b),
        "remainder": lambda a, b: a % _nonzero(b),
        "fmod": lambda a, b: a.fmod(_nonzero(b)),
        "neg": operator.neg,
        "reciprocal": lambda x: 1 / x,
        "sign": lambda x: where(x.isnan(), 0, x.sign()),
        "floor": _rounding(Tensor.floor),
        "ceil": _rounding(Tensor.ceil),
        "trunc": _rounding(Tensor.trunc),
        "round": _round,
        "log10": lambda x: x.log() / math.log(10),
        "hypot": lambda a, b: abs(make_complex(a, b)),
        "gcd": _gcd,
        "lcm": lambda a, b: abs(a / _gcd(a, b).maximum(1) * b),
        "prims::fma": lambda a, b, c: a * b + c,
        "fmax": lambda a, b: where(b.isnan() | (a > b), a, b),
        "fmin": lambda a, b: where(b.isnan() | (a < b), a, b),
        "clamp hardtanh": Tensor.clip,
        "clamp_min": Tensor.maximum,
        "clamp_max": Tensor.minimum,
        "bitwise_and __and__": operator.and_,
        "bitwise_or __or__": operator.or_,
        "bitwise_xor __xor__": operator.xor,
        "bitwise_not": operator.invert,
        "bitwise_left_shift __lshift__": operator.lshift,
        "bitwise_right_shift __rshift__": operator.rshift,
        "logical_and": operator.and_,
        "logical_or": operator.or_,
        "logical_xor": operator.xor,
        "logical_not": operator.invert,
        "ldexp": lambda x, power: (
            x * (half := (power.real / 2).floor().astype(x.element)).exp2() * (power - half).exp2()
        ),
        "_add_relu": lambda a, b, factor=1, alpha=1: (a + scaled(scaled(b, factor), alpha)).maximum(0),
        "hardshrink_backward softshrink_backward": lambda grad, x, edge: where(abs(x) <= edge, 0, grad),
        "relu": lambda x: x.maximum(0),
        "leaky_relu": lambda x, slope: where(x > 0, x, x * slope),
        "elu": lambda x, alpha, scale, rate: where(x > 0, x, (x * rate).expm1() * alpha) * scale,
        "silu": lambda x: x * x.sigmoid(),
    }
)


def _comparison(compare: Function) -> Function:
    return lambda a, b, *, node: compare(*(node.tensor(x, node.promoted()) for x in (a, b)))


rules({f"{name}.*": _comparison(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")})
rules(
    {
        "abs": lambda x: abs(x),
        "isnan": Tensor.isnan,
        "isinf": Tensor.isinf,
        "signbit": lambda x: _signbit(x.widened()),
        "nextafter": lambda a, b, *, node: node.tensor(a).nextafter(node.tensor(b)),
        "where.self": lambda test, a, b, *, node: where(test.astype(bool), node.tensor(a), node.tensor(b)),
        "masked_fill.*": lambda x, mask, value, *, node: where(mask, node.tensor(value), x),
        "complex": lambda real, imag: make_complex(real, imag),
        "polar": lambda size, angle: make_complex(size * angle.cos(), size * angle.sin()),
        "_conj _conj_physical conj_physical": Tensor.conj,
        "_neg_view": lambda x: -x,
    }
)


@rule("angle")
def angle(x: Tensor, *, node: Node) -> Tensor:
    if x.type.is_complex:
        return x.imag.atan2(x.real)
    x = node.tensor(x)
    return where(x.isnan(), x, where(x < 0, full_like(x, math.pi), 0))


@rule("gelu")
def gelu(x: Tensor, *, approximate: str) -> Tensor:
    x = x.widened()
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))).tanh())
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())


# As PyTorch computes them, which differs from `pow` at negative zero and negative infinity
_POWERS: dict[float, Function] = {
    0.5: Tensor.sqrt,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    -0.5: Tensor.rsqrt,
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@rule("pow.*")
def power(base: Scalar, exponent: Scalar, *, node: Node) -> Tensor:
    x = _operand(base, node.dtype, node)
    if isinstance(exponent, int | float) and exponent in _POWERS:
        return _POWERS[exponent](x)
    y = _operand(exponent, node.dtype, node)
    return x | ~y if x.type.is_bool else x**y


@rule("frexp.Tensor")
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    x = x.widened()
    digits, bias, bits = (52, 1022, "i8") if x.type.bits == 64 else (23, 126, "i4")
    is_tiny, is_plain = abs(x) < 2.0**-bias, x.isfinite() & (x != 0)
    word, field = where(is_tiny, x * 2.0**digits, x).view(bits), (2 * bias + 3) << digits
    exponent = ((word & field) >> digits) - bias - is_tiny.astype(bits) * digits
    return where(is_plain, (word & ~field | bias << digits).view(x.element), x), where(is_plain, exponent, 0)
