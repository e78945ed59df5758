"""Constants, shapes, and operators that only change a shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre import Error
from pyre_onnx.operands import Ints, known, sizes
from pyre_onnx.rules import Node, rule, rules
from pyre_stablehlo.tensors import Tensor, constant

_LITERALS = {"value": None, "value_int": np.int64, "value_ints": np.int64, "value_float": "f4", "value_floats": "f4"}

rules({"Identity": lambda x: x, "Size": lambda x: constant(x.build, x.size, np.int64)})


@rule("Constant")
def constant_(*, node: Node, **given: Any) -> Tensor:
    if len(given) != 1 or (kind := next(iter(given))) not in _LITERALS:
        raise Error(f"needs exactly one of the attributes {', '.join(_LITERALS)}")
    array = np.asarray(given[kind], _LITERALS[kind])
    return constant(node.build, array, array.dtype)


@rule("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return constant(x.build, x.shape[start:end], np.int64)


@rule("Reshape")
def reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return x.reshape(x.shape[i] if size == 0 and not allowzero else size for i, size in enumerate(sizes(shape)))


@rule("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return x.unsqueeze(known(axes, "axes"))
