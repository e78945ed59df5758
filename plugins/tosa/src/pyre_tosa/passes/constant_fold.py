"""`tosa-layerwise-constant-fold`: computes the ops whose operands are all constants."""

from __future__ import annotations

from pyre.ir import Builder, Module, Op, Patterns, TensorType, Value, compact
from pyre.passes import fold, rewrite
from pyre_tosa.ops.base import TosaOp, tosa
from pyre_tosa.ops.reduction import Reduce


def layerwise_constant_fold(module: Module, aggressive_reduce_constant: bool = False) -> None:
    """An op stays if another uses one of its constants too, since the program would then hold both.

    With `aggressive_reduce_constant`, a reduction is folded even so.
    """
    patterns = Patterns()

    @patterns(*{kind for kind in tosa.ops.values() if issubclass(kind, TosaOp)})
    def fold_layer(op: Op, build: Builder) -> list[Value] | None:
        if any(value.constant is None for value in op.operands):
            return None
        forced = aggressive_reduce_constant and isinstance(op, Reduce)
        return fold(op, build) if forced or not any(map(_is_shared, op.operands)) else None

    rewrite(module, patterns)


def _is_shared(value: Value) -> bool:
    array = value.constant
    return len(value.uses) > 1 and isinstance(value.type, TensorType) and array is not None and compact(array).size > 1
