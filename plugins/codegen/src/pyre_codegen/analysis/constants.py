"""The values inside a kernel that are known while compiling."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pyre.interpreter import Frame, run_op
from pyre.ir import Array, Elementwise, Op, Value
from pyre_codegen.kernel import Load, domain

_DEPTH = 6  # of the ops behind a value that are looked at


def known(value: Value, given: Mapping[Value, Array] | None = None, depth: int = _DEPTH) -> Array | None:
    """What it is at each point of its kernel, if that follows from constants and the `given` values.

    The result is a scalar, or has an axis for each dimension, of size 1 where it does not vary.
    """
    op = value.owner
    if given and value in given:
        return given[value]
    if isinstance(op, Load):
        table = None if op.symbols else op.memory.constant
        return None if table is None else np.asarray(table.flat[op.offset(np.indices(domain(op), sparse=True))])
    if not (isinstance(op, Op) and op.operands and Elementwise in op.traits and depth):
        return value.constant
    operands = [known(operand, given, depth - 1) for operand in op.operands]
    arrays = [array for array in operands if array is not None]
    if op.name == "arith.muli" and any(not array.any() for array in arrays):
        return np.zeros((), value.type.dtype)
    if len(arrays) < len(operands) or len({array.ndim for array in arrays} - {0}) > 1:
        return None
    with np.errstate(all="ignore"):
        return run_op(op, Frame(), arrays)[value.index]
