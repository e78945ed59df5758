"""Simplifications of loops and branches."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pyre.ir import Block, Builder, Op, Region, Value
from pyre_std.dialects.mixed import known
from pyre_std.dialects.scf.ops import ExecuteRegion, For, If, IndexSwitch, While, scf


def splice(build: Builder, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
    """Move the ops of a region of one block, or none, to the builder's place, and return what it yields."""
    if not region.blocks:
        return []
    for argument, value in zip(region.arguments, arguments, strict=True):
        argument.replace_uses(value)
    *body, terminator = region.block
    for op in body:
        build.insert(op)
    return list(terminator.operands)


@scf.canonicalization(If)
def constant_condition(op: If, build: Builder) -> list[Value] | None:
    condition = known(op.condition)
    return None if condition is None else splice(build, op.then if condition else op.otherwise)


@scf.canonicalization(IndexSwitch)
def constant_selector(op: IndexSwitch, build: Builder) -> list[Value] | None:
    selector = known(op.selector)
    return None if selector is None else splice(build, dict(zip(op.cases, op.branches)).get(selector, op.default))


@scf.canonicalization(ExecuteRegion)
def single_block(op: ExecuteRegion, build: Builder) -> list[Value] | None:
    return splice(build, op.body) if len(op.body.blocks) == 1 and not op.no_inline else None


@scf.canonicalization(For)
def at_most_one_trip(op: For, build: Builder) -> Sequence[Value] | None:
    trips = op.trip_count
    return op.inits if trips == 0 else splice(build, op.body, [op.lower, *op.inits]) if trips == 1 else None


def _without(values: Sequence[Value], positions: Collection[int]) -> list[Value]:
    return [value for i, value in enumerate(values) if i not in positions]


def _drop(block: Block, arguments: dict[int, Value], yielded: Collection[int]) -> None:
    """Replace some of a block's arguments by values from outside, and stop it yielding some values."""
    block.terminator.set_operands(_without(block.terminator.operands, yielded))
    for position, value in arguments.items():
        block.arguments[position].replace_uses(value)
    block.set_arguments(_without(block.arguments, arguments))


def _results(old: Op, new: Op, replaced: dict[int, Value]) -> list[Value]:
    rest = iter(new.results)
    return [replaced.get(i) or next(rest) for i in range(len(old.results))]


@scf.canonicalization(For)
def unchanging_state(op: For, build: Builder) -> list[Value] | None:
    """A value that each step hands back as it is need not be carried."""
    carried = zip(op.inits, op.body.arguments[1:], op.body.yielded)
    same = {i: init for i, (init, taken, given) in enumerate(carried) if given in (taken, init)}
    if not same:
        return None
    _drop(op.body.block, {i + 1: init for i, init in same.items()}, same)
    types = [result.type for result in _without(op.results, same)]
    new = build.op(
        For, *op.operands[:3], _without(op.inits, same), unsigned=op.unsigned, body=op.body.take(), types=types
    )
    return _results(op, new, same)


@scf.canonicalization(While)
def unchanging_while_state(op: While, build: Builder) -> list[Value] | None:
    """The same, for a value that keeps its position through both regions."""
    carried = zip(op.inits, op.before.arguments, op.before.yielded[1:], op.after.arguments, op.after.yielded)
    same = {
        i: init
        for i, (init, tested, passed, taken, given) in enumerate(carried)
        if passed is tested and given in (taken, init)
    }
    if not same:
        return None
    _drop(op.before.block, same, [i + 1 for i in same])
    _drop(op.after.block, same, same)
    types = [result.type for result in _without(op.results, same)]
    new = build.op(While, _without(op.inits, same), before=op.before.take(), after=op.after.take(), types=types)
    return _results(op, new, same)
