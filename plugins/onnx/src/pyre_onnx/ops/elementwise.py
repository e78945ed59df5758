"""Functions of each element."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from pyre_onnx.operands import is_known, known, one_of
from pyre_onnx.precision import rounded, widely
from pyre_onnx.rules import rule, rules
from pyre_stablehlo.tensors import Tensor, broadcast_to, where

_METHODS = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Log Log1p Sigmoid Sin Sinh Sqrt Tan Tanh"
_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Reciprocal": lambda x: 1 / x,
    "Sum": lambda x, *others: sum(others, x),
    "Mean": lambda x, *others: sum(others, x) / (1 + len(others)),
    **{name: getattr(Tensor, name.lower()) for name in _METHODS.split()},
}
_BINARY = {
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    **dict.fromkeys(("And", "BitwiseAnd"), operator.and_),
    **dict.fromkeys(("Or", "BitwiseOr"), operator.or_),
    **dict.fromkeys(("Xor", "BitwiseXor"), operator.xor),
}


def softplus(x: Tensor) -> Tensor:
    return x.maximum(0) + (-abs(x)).exp().log1p()


def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return where(x < 0, alpha * x.expm1(), x)


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if one_of({"none": False, "tanh": True}, approximate, "approximation"):
        return x * (0.5 * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))).tanh()))
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())


_ACTIVATIONS: dict[str, Any] = {
    "Celu": lambda x, alpha=1.0: where(x < 0, alpha * (x / alpha).expm1(), x),
    "Elu": elu,
    "Gelu": gelu,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clip(0, 1),
    "HardSwish": lambda x: x * (x * (1 / 6) + 0.5).clip(0, 1),
    "LeakyRelu": lambda x, alpha=0.01: where(x < 0, alpha * x, x),
    "Mish": lambda x: x * softplus(x).tanh(),
    "Selu": lambda x, alpha=1.6732632423543772, gamma=1.0507009873554805: gamma * elu(x, alpha),
    "Softplus": softplus,
    "ThresholdedRelu": lambda x, alpha=1.0: where(x > alpha, x, 0),  # it has no body before operator set 10
}

rules({name: widely(function) for name, function in (_ARITHMETIC | _ACTIVATIONS).items()})
rules(_BINARY)
rules(
    {
        "Abs": operator.abs,
        "Neg": operator.neg,
        "Not": operator.invert,
        "BitwiseNot": operator.invert,
        "IsNaN": Tensor.isnan,
        "Round": Tensor.rint,
        "Floor": Tensor.floor,
        "Ceil": Tensor.ceil,
        "Sign": Tensor.sign,
        "Relu": lambda x: x.maximum(0),
        "PRelu": lambda x, slope: where(x < 0, x * broadcast_to(slope, x.shape), x),
        "Where": where,
        "Max": lambda x, *others: reduce(Tensor.maximum, others, x),
        "Min": lambda x, *others: reduce(Tensor.minimum, others, x),
    }
)


@rule("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    if y.size == 1 and y.ndim <= x.ndim and is_known(y) and (count := known(y, "exponent")[0]) in (1, 2, 3):
        return rounded(reduce(operator.mul, [x.widened()] * int(count)), x.element)
    if x.element is y.element:
        return rounded(x.widened() ** y.widened(), x.element)
    if x.type.is_integer:
        common: Any = np.int64 if y.type.is_integer else np.float64
    else:
        common = np.float64 if np.float64 in (x.dtype, y.dtype) else np.float32
    return rounded(x.widened().astype(common) ** y.astype(common), x.element)


@rule("Mod")
def mod(x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    if fmod:
        return x.fmod(y)
    return (x % y).copysign(y) if x.type.is_float else x % y  # a zero has the divisor's sign too


@rule("BitShift")
def shift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    return one_of({"LEFT": operator.lshift, "RIGHT": operator.rshift}, direction, "direction")(x, y)


@rule("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    return x.clip(*(bound.reshape(()) if isinstance(bound, Tensor) else bound for bound in (min, max)))


@rule("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    x = x.widened()
    return ((x == -math.inf) & bool(detect_negative)) | ((x == math.inf) & bool(detect_positive))
