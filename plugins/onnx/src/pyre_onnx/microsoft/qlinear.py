"""Operators that dequantize their inputs, do what one of the default domain does, and quantize the result."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pyre import Error
from pyre_onnx.microsoft.domain import microsoft, standard
from pyre_onnx.ops.quantized import dequantize, quantize
from pyre_stablehlo.tensors import Tensor, constant


def _requantized(function: Callable[..., Tensor], count: int, *inputs: Any, **attributes: Any) -> Tensor:
    """The inputs are `count` tensors, each with its scale and zero point, and then those two for the result."""
    given: list[Any] = [*inputs, None]
    *triples, scale, zero = given[: 3 * count + 2]
    if not count or len(triples) < 3 * count or any(x is None for x in (*triples[::3], *triples[1::3], scale)):
        raise Error("needs a scale for each of its operands, and for its result")
    y = function(*(dequantize(*triples[i : i + 3]) for i in range(0, len(triples), 3)), **attributes)
    return quantize(y, scale, constant(y.build, 0, triples[0].element) if zero is None else zero)


def _pool(name: str, x: Tensor, *, channels_last: int = 0, **attributes: Any) -> Tensor:
    y = standard(name, x.moveaxis(-1, 1) if channels_last else x, **attributes)
    return y.moveaxis(1, -1) if channels_last else y


def _softmax(x: Tensor, *, opset: int = 13, **attributes: Any) -> Tensor:
    return standard("Softmax", x, version=opset, **attributes)


_OPERATORS: list[tuple[str, int, Callable[..., Tensor]]] = [
    ("Add", 2, partial(standard, "Add")),
    ("Mul", 2, partial(standard, "Mul")),
    ("Sigmoid", 1, partial(standard, "Sigmoid")),
    ("LeakyRelu", 1, partial(standard, "LeakyRelu")),
    ("Softmax", 1, _softmax),
    ("AveragePool", 1, partial(_pool, "AveragePool")),
    ("GlobalAveragePool", 1, partial(_pool, "GlobalAveragePool")),
]
for _name, _count, _function in _OPERATORS:
    microsoft(f"QLinear{_name}")(partial(_requantized, _function, _count))


@microsoft("QLinearConcat")
def concat(scale: Tensor, zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    return _requantized(partial(standard, "Concat"), len(inputs) // 3, *inputs, scale, zero, axis=axis)


@microsoft("QLinearWhere")
def select(condition: Tensor, *inputs: Tensor) -> Tensor:
    return _requantized(partial(standard, "Where", condition), 2, *inputs)
