"""The pass arith-fast-min-max, for programs that need neither NaN nor the sign of zero from max and min."""

from __future__ import annotations

from pyre.ir import Builder, Module, Op, Patterns, Value
from pyre.passes import rewrite
from pyre_std.scalar import Scalar

_ORDERS = {"arith.maximumf": "gt", "arith.maxnumf": "gt", "arith.minimumf": "lt", "arith.minnumf": "lt"}
_patterns = Patterns()


def fast_min_max(module: Module) -> None:
    rewrite(module, _patterns)


@_patterns(*_ORDERS)
def compare_and_select(op: Op, build: Builder) -> Value:
    """max(a, b) -> a > b ? a : b"""
    a, b = (Scalar(build, value) for value in op.operands)
    return a.compare(_ORDERS[op.name], b).select(a, b).value
