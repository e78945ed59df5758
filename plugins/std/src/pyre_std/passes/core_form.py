"""`linalg-to-core`: leaves only the ops and the forms that back ends compile."""

from __future__ import annotations

from pyre import Error
from pyre.ir import CallLike, Module, Op, Patterns, Terminator
from pyre.ir.symbolic import symbol_places, symbols_in
from pyre.passes import PassManager, rewrite
from pyre.target import Target
from pyre_std import external
from pyre_std.dialects import affine, scf, tensor
from pyre_std.dialects.size import Bind
from pyre_std.passes import decompose, generalize, normalize

_PATTERNS = Patterns(
    affine.to_arith,
    generalize.named_ops,
    generalize.elementwise_ops,
    decompose.patterns,
    normalize.patterns,
    external.patterns,
)


def to_core(module: Module, target: Target | None) -> None:
    PassManager(verify_each=False).run(module, "symbol-dce")
    ops = module.walk()
    binds = [op for op in ops if isinstance(op, Bind)]
    if binds and target and not target.symbolic_sizes:
        raise Error(f"this size comes from data, and the target {target.name} needs static shapes", binds[0].loc)
    for op in ops:
        if isinstance(op, CallLike):
            _check_call(op)
    for op in ops:
        _check(op, bool(binds))
    for function in module.functions if binds else ():
        _check_scopes(function, set(given := symbol_places(function.function_type.inputs)), set(given))
    rewrite(module, _PATTERNS)


def _check_call(op: CallLike) -> None:
    if op.function.body.blocks:
        raise op.error(f"cannot be compiled: @{op.callee} or a function that it calls calls itself, directly or not")
    external.check(op)


def _check(op: Op, binds: bool) -> None:
    """Where sizes are bound, a tensor may lack them on its way into and out of a loop or a branch."""
    for value in (
        *op.results,
        *(argument for region in op.regions for block in region.blocks for argument in block.arguments),
    ):
        type = value.type
        if not type.sized and not (binds and type.ranked and _hands_over(op) and all(map(_may_take, value.uses))):
            raise op.error(f"cannot be compiled: the shape of {type} does not follow from those of the inputs")
        if type.dtype.kind == "O":
            raise op.error(f"cannot be compiled: compiled code has no values of type {type}")


def _hands_over(op: Op | None) -> bool:
    return isinstance(op, tensor.Cast | scf.For | scf.While | scf.If | scf.IndexSwitch | scf.ExecuteRegion)


def _may_take(op: Op) -> bool:
    if isinstance(op, tensor.Dim):
        return op.axis.constant is not None
    return _hands_over(op.parent if Terminator in op.traits else op)


def _check_scopes(owner: Op, around: set[str], taken: set[str]) -> None:
    """Each symbol gets its value in one place, which comes before all that use it."""
    for block in (block for region in owner.regions for block in region.blocks):
        scope = set(around)
        for op in block:
            if unbound := {symbol.name for symbol in symbols_in([op])} - scope:
                raise op.error(f"uses the size {min(unbound)} where it has no value")
            if isinstance(op, Bind):
                if op.symbol in taken:
                    raise op.error(f"gives {op.symbol} a second value")
                scope.add(op.symbol)
                taken.add(op.symbol)
            if op.regions:
                _check_scopes(op, scope, taken)
