"""Functions of each element."""

from __future__ import annotations

import operator

from pyre_onnx.protos import dtype_of
from pyre_onnx.rules import rule, rules
from pyre_stablehlo.tensors import Tensor, where

_METHODS = "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Sigmoid Sign Sin Sinh Sqrt Tan Tanh"

rules({name: getattr(Tensor, name.lower()) for name in _METHODS.split()})
rules(
    {
        "Add": operator.add,
        "Sub": operator.sub,
        "Mul": operator.mul,
        "Div": operator.truediv,
        "Neg": operator.neg,
        "Equal": operator.eq,
        "Less": operator.lt,
        "Greater": operator.gt,
        "Relu": lambda x: x.maximum(0),
        "Where": where,
        "MatMul": operator.matmul,
    }
)


@rule("Cast")
def cast(x: Tensor, *, to: int) -> Tensor:
    return x.astype(dtype_of(to))
