"""What the ops that exporters compute shapes with make of symbolic sizes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from pyre.ir import Array, Size, sizes
from pyre_stablehlo.ops.elementwise import Compare
from pyre_stablehlo.ops.shapes import GetDimensionSize
from pyre_std.refining import COMPARISONS, add_size_rules, each, moving, negation


def _dimension(op: GetDimensionSize) -> Size | None:
    return op.operand.type.shape[op.dimension] if op.operand.type.symbolic else None


def _compare(op: Compare, a: Array, b: Array) -> Any:
    return np.frompyfunc(COMPARISONS[op.direction.lower()], 2, 1)(a, b)


_AS_IN_STD = {
    "add": "arith.addi",
    "subtract": "arith.subi",
    "multiply": "arith.muli",
    "divide": "arith.divsi",
    "remainder": "arith.remsi",
    "abs": "math.absi",
    "maximum": "arith.maxsi",
    "minimum": "arith.minsi",
    "and": "arith.andi",
    "or": "arith.ori",
    "select": "arith.select",
}
_MOVING = "broadcast_in_dim concatenate dynamic_slice dynamic_update_slice gather pad reshape reverse slice transpose"
_RULES: dict[str, Any] = {
    **_AS_IN_STD,
    **dict.fromkeys(_MOVING.split(), moving),
    "negate": each(operator.neg),
    "sign": each(lambda x: sizes.natural(x - 1) - sizes.natural(-x - 1)),
    "clamp": each(lambda low, x, high: sizes.smallest(sizes.largest(x, low), high)),
    "not": each(lambda x: -x - 1, negation),
    "compare": _compare,
    "convert": each(lambda x: x, lambda x: 1 - sizes.zero(x)),
}
add_size_rules({f"stablehlo.{name}": rule for name, rule in _RULES.items()}, {GetDimensionSize.name: _dimension})
