"""Tensors that are made from attributes and sizes alone."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto

from pyre import Error
from pyre.ir import Array
from pyre.ir.sizes import is_symbolic
from pyre_onnx.operands import entries, is_known, known, sizes
from pyre_onnx.protos import dtype_of
from pyre_onnx.rules import Node, rule
from pyre_stablehlo.tensors import Tensor, arange, as_size, constant, require

_LITERALS = {
    **dict.fromkeys(("value", "sparse_value")),
    **dict.fromkeys(("value_int", "value_ints"), np.int64),
    **dict.fromkeys(("value_float", "value_floats"), np.float32),
}


@rule("Constant")
def constant_(*, node: Node, **given: Any) -> Tensor:
    if given.keys() & {"value_string", "value_strings"}:
        raise Error("tensors of strings are not supported")
    if len(given) != 1 or (kind := next(iter(given))) not in _LITERALS:
        raise Error(f"needs exactly one of the attributes {', '.join(_LITERALS)}")
    array = np.asarray(given[kind], _LITERALS[kind])
    return constant(node.build, array, array.dtype)


@rule("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return constant(x.build, x.shape[start:end], np.int64)


@rule("Size")
def size_of(x: Tensor) -> Tensor:
    return constant(x.build, x.size, np.int64)


@rule("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    value = np.zeros(1, np.float32) if value is None else value
    if value.size != 1:
        raise Error(f"its value must have one element, not {value.size}")
    return constant(shape.build, value.reshape(()), value.dtype, sizes(shape))


@rule("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    if x.ndim != 2:
        raise Error(f"needs a matrix, but has {x.type}")
    rows, columns = (arange(size, like=x, dtype=np.int64) for size in x.shape)
    return (columns - rows[:, None] == k).astype(x.element if dtype is None else dtype_of(dtype))


@rule("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = TensorProto.FLOAT) -> Tensor:
    start, limit, delta = (x.reshape(()) for x in (start, limit, delta))
    if is_known(delta) and not known(delta, "step")[0]:
        raise Error("a range cannot have the step 0")
    require(delta != 0, "a range cannot have the step 0")
    if start.type.is_integer:
        first, last, step = (entries(x)[0] for x in (start, limit, delta))
        if not (isinstance(first, Tensor) or isinstance(last, Tensor) or isinstance(step, Tensor) or is_symbolic(step)):
            return arange(first, last, step, like=start, dtype=start.element)
        span, by, wide = limit.astype(np.int64) - start.astype(np.int64), delta.astype(np.int64), start.dtype
        count = (span + (by - by.sign())) / by
    else:
        span, wide = limit.astype(np.float64) - start.astype(np.float64), start.dtype
        count = (span / delta.astype(np.float64)).ceil().astype(np.int64)
        wide = dtype_of(stash_type) if start.type.bits < 32 else wide
    steps = arange(as_size(count.maximum(0)), like=start, dtype=wide)
    return (start.astype(wide) + steps * delta.astype(wide)).astype(start.element)
