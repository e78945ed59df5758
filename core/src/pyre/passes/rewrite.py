"""The rewrite driver: applies patterns and folds until nothing changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pyre.diagnostics import Error, NamedLocation
from pyre.interpreter import Frame, run_op
from pyre.ir import (
    Array,
    Builder,
    Constant,
    ConstantLike,
    Elementwise,
    Module,
    NoFold,
    Op,
    Patterns,
    Value,
    compact,
)
from pyre.ir.attributes import interned
from pyre.isolation import isolated

_ROUNDS = 100  # rewrites for each op, after which the patterns must be undoing each other
_SMALL = 1 << 12  # elements that a fold may add to the program's constants
_LARGEST_FOLD = 1 << 26  # elements of a splat that a fold may have to write out


def canonicalize(
    module: Module,
    fold_broadcasts: bool = False,
    max_iterations: int = 10,
    region_simplify: str = "normal",
    test_convergence: bool = True,
    top_down: bool = True,
) -> None:
    """`fold-broadcasts` also makes constants that repeat their data: cheap to hold, but printed in full.

    The other options are MLIR's, and change nothing here: rewriting goes on until it settles.
    """
    rewrite(module, canonical=True, fold_broadcasts=fold_broadcasts)


@isolated
@np.errstate(all="ignore")
def rewrite(
    root: Op, patterns: Patterns | None = None, *, canonical: bool = False, fold_broadcasts: bool = True
) -> None:
    """Rewrite the ops inside `root`, new ones included, and erase those that become dead.

    With `canonical`, also fold ops and apply their dialects' canonicalizations.
    """
    pending = root.walk()[:0:-1]
    queued, budget = set(pending), _ROUNDS * len(pending) + 100_000
    folder = partial(_fold, broadcasts=fold_broadcasts) if canonical else None

    def revisit(op: object) -> None:
        if isinstance(op, Op) and op not in queued and op is not root:
            queued.add(op)
            pending.append(op)

    while pending:
        op = pending.pop()
        queued.remove(op)
        if op.block is None:
            continue
        build = Builder(op.block, op, op.loc)
        replacement = () if op.dead else _replacement(op, build, patterns, folder)
        if replacement is None:
            continue
        if (budget := budget - 1) < 0:
            raise RuntimeError(f"the rewrites of {op.name} never settle")
        for result in op.results:
            for user in result.uses:
                revisit(user)
        if replacement is op:
            revisit(op)
        else:
            values = replacement.results if isinstance(replacement, Op) else replacement
            values = [values] if isinstance(values, Value) else values
            for result, value in zip(op.results, values, strict=bool(values)):
                result.replace_uses(value)
            for inner in op.walk():
                for value in inner.operands:
                    revisit(value.owner)
            op.erase()
        for created in reversed(build.created):
            for inner in reversed(created.walk()):
                revisit(inner)


def _replacement(
    op: Op, build: Builder, patterns: Patterns | None, folder: Callable[[Op, Builder], list[Value] | None] | None
) -> Op | Value | Sequence[Value] | None:
    rewrites = patterns.of(type(op)) if patterns else []
    try:
        if folder:
            if (folded := folder(op, build)) is not None:
                return folded
            rewrites = rewrites + op.dialect.canonicalization.of(type(op))
        for pattern in rewrites:
            replacement: Op | Value | Sequence[Value] | None = pattern(op, build)
            if replacement is not None:
                return replacement
    except Error as error:
        raise op.locate(error) from None
    return None


@isolated
def fold(op: Op, build: Builder) -> list[Value] | None:
    """Values that equal the op's results without it: existing ones, or constants added through `build`."""
    with np.errstate(all="ignore"):
        return _fold(op, build, broadcasts=True)


def _fold(op: Op, build: Builder, broadcasts: bool) -> list[Value] | None:
    if ConstantLike in op.traits or not op.results:
        return None
    operands = [value.constant for value in op.operands]
    simpler = op.fold(*operands)
    if isinstance(simpler, Value) and simpler.type is op.result.type:
        return [simpler]
    arrays = _evaluate(op, operands) if simpler is None or isinstance(simpler, Value) else [simpler]
    if arrays is None:
        return None
    materialize = op.dialect.materialize
    if materialize is None or not all(t.static and t.dtype.kind != "O" for t in op.result_types):
        return None
    constants = [Constant(interned(np.asarray(array)), type) for array, type in zip(arrays, op.result_types)]
    if not broadcasts and any(map(_repeats_much, constants)):
        return None
    values = [materialize(build, constant) for constant in constants]
    for value in values if (name := _weight_name(op)) else ():
        if value and isinstance(value.owner, Op):
            value.owner.loc = name
    return [value for value in values if value] if all(values) else None


def _weight_name(op: Op) -> NamedLocation | None:
    """What is made of a large weight goes by that one's name."""
    large = (x.loc for x in op.operands if x.type.static and x.type.count > _SMALL)
    return next((loc for loc in large if isinstance(loc, NamedLocation) and not loc.kind), None)


def _repeats_much(constant: Constant) -> bool:
    return constant.array.size > compact(constant.array).size + _SMALL and constant.splat is None


def _evaluate(op: Op, operands: list[Array | None]) -> list[Array] | None:
    """The results of an op on constants, unless they would make the program much larger."""
    for operand in operands:
        if operand is None:
            return None
    known = [array for array in operands if array is not None]
    if NoFold in op.traits or op.regions or not op.pure:
        return None
    if not op.dialect.materialize or not all(type.static for type in op.result_types):
        return None
    stored = sum(compact(array).size for array in known)
    if Elementwise in op.traits:
        known = [compact(array) for array in known]
        if (count := np.broadcast(0, 0, *known).size) > stored + _SMALL:
            return None
        if count * op.results[0].type.dtype.itemsize > sum(x.nbytes for x in known) + 4 * _SMALL:
            return None  # a narrow weight stays narrow
    elif max(value.type.count for value in (*op.operands, *op.results) if value.type.static) > max(
        stored, _LARGEST_FOLD
    ):
        return None
    try:
        arrays = run_op(op, Frame(), known)
    except Error:
        return None  # it is an error only if the program gets there
    return (
        arrays
        if all(compact(array).size <= stored + _SMALL for array in arrays if isinstance(array, np.ndarray))
        else None
    )
