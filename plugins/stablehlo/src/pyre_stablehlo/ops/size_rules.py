"""What the ops that exporters compute shapes with make of symbolic sizes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from pyre.ir import Array, Size, sizes
from pyre_stablehlo.ops.elementwise import Compare
from pyre_stablehlo.ops.shapes import GetDimensionSize
from pyre_std.passes import size_rules
from pyre_std.passes.size_rules import COMPARISONS, each, moving, undecided


def _dimension(op: GetDimensionSize) -> Size | None:
    return op.operand.type.shape[op.dimension] if op.operand.type.symbolic else None


def _compare(op: Compare, a: Array, b: Array) -> Any:
    return np.frompyfunc(COMPARISONS[op.direction.lower()], 2, 1)(a, b)


_RULES: dict[str, size_rules.Rule] = {
    "add": each(operator.add),
    "subtract": each(operator.sub),
    "multiply": each(operator.mul),
    "divide": each(size_rules.divide),
    "remainder": each(size_rules.remainder),
    "negate": each(operator.neg),
    "abs": each(abs),
    "sign": each(lambda x: sizes.natural(x - 1) - sizes.natural(-x - 1)),
    "maximum": each(sizes.largest),
    "minimum": each(sizes.smallest),
    "clamp": each(lambda low, x, high: sizes.smallest(sizes.largest(x, low), high)),
    "and": each(undecided, operator.mul),
    "or": each(undecided, size_rules.either),
    "not": each(undecided, size_rules.negation),
    "select": each(size_rules.select, size_rules.select),
    "compare": _compare,
    "convert": each(lambda x: x, lambda x: 1 - sizes.zero(x)),
}
_MOVING = "broadcast_in_dim concatenate dynamic_slice dynamic_update_slice gather pad reshape reverse slice transpose"
_RULES |= dict.fromkeys(_MOVING.split(), moving)
size_rules.RULES |= {f"stablehlo.{name}": rule for name, rule in _RULES.items()}
size_rules.QUERIES[GetDimensionSize.name] = _dimension
