"""`linalg-to-core`: leaves only the ops and the forms that back ends compile."""

from __future__ import annotations

from pyre.ir import CallLike, Module, Op, Patterns
from pyre.passes import rewrite
from pyre.passes.dce import remove_unused_functions
from pyre_std.dialects import affine
from pyre_std.passes import decompose, generalize, normalize

_PATTERNS = Patterns(
    affine.to_arith, generalize.named_ops, generalize.elementwise_ops, decompose.patterns, normalize.patterns
)


def to_core(module: Module) -> None:
    remove_unused_functions(module)
    for op in module.walk():
        _check(op)
    rewrite(module, _PATTERNS)


def _check(op: Op) -> None:
    if isinstance(op, CallLike):
        why = "calls itself, directly or not" if op.function.body.blocks else "has no body"
        raise op.error(f"cannot be compiled: @{op.callee} or a function that it calls {why}")
    for value in (
        *op.results,
        *(argument for region in op.regions for block in region.blocks for argument in block.arguments),
    ):
        type = value.type
        if not type.sized:
            raise op.error(f"cannot be compiled: the shape of {type} does not follow from those of the inputs")
        if type.dtype.kind == "O":
            raise op.error(f"cannot be compiled: compiled code has no values of type {type}")
