"""Helpers for rewrites that build TOSA ops."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pyre.ir import Builder, Op, TensorType, Type, Value, compact
from pyre.passes import fold
from pyre_tosa.ops.base import is_dynamic, known
from pyre_tosa.ops.data import const_shape
from pyre_tosa.ops.layout import Reshape


def emit(
    build: Builder,
    kind: type[Op] | str,
    *operands: Value | Iterable[int | None],
    element: Type | None = None,
    **fields: Any,
) -> Value:
    """Add an op, unless it folds away. A list of sizes becomes a `tosa.const_shape`.

    The result has the shape that the op's rule gives, and the elements of the first operand or `element`.
    """
    values = [operand if isinstance(operand, Value) else const_shape(build, operand) for operand in operands]
    op = build.op(kind, *values, type=TensorType(None, element or values[0].type.element), **fields)
    (op.result.type,) = op.infer(*op.operand_types)
    folded = fold(op, Builder.before(op))
    if folded is None:
        return op.result
    op.erase()
    return folded[0]


def reshape(build: Builder, value: Value, shape: Iterable[int | None]) -> Value:
    return emit(build, Reshape, value, shape)


def instead_of(op: Op, value: Value, build: Builder) -> Value:
    """`value` with the very type of the op's result, which may know more or less of the shape."""
    type = op.result.type
    if value.type is type:
        return value
    if value.owner in build.created and not value.uses and value.constant is None:
        value.type = type
        return value
    return build("tosa.identity", value, type=type)


def static_sizes(value: Value) -> tuple[int, ...] | None:
    """The sizes in a `!tosa.shape` or the shape of a tensor, if all are numbers."""
    sizes = known(value)
    return None if sizes is None or any(map(is_dynamic, sizes)) else sizes  # type: ignore[return-value]


def holds_only(value: Value, number: float) -> bool:
    """Whether `value` is a constant whose elements all equal `number`."""
    array = value.constant
    return array is not None and bool(array.flat[0] == number and (compact(array) == number).all())
