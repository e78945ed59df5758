"""Moves the update of a donated argument behind the ops that still read its old value, so that it needs no copy."""

from __future__ import annotations

from pyre.ir import FunctionLike, Op, Terminator, Value
from pyre.target.convention import donations
from pyre_codegen.kernel import Load, Map
from pyre_std.dialects import scf


def update_last(function: FunctionLike) -> None:
    block = function.body.block
    for position, heirs in donations(function).items():
        argument, end = block.arguments[position], block.terminator
        results = {end.operands[i] for i in heirs if end.operands[i].type is argument.type}
        users = {_outermost(user) for user in argument.uses} - {end}
        ordered = [op for op in block if op in users] if len(users) > 1 else []
        updates = [op for op in ordered if argument in op.operands and op.regions]
        if updates := updates or [op for op in ordered if not results.isdisjoint(op.results)]:
            _move_behind(updates[-1], ordered[-1], users)


def _outermost(op: Op) -> Op:
    while op.parent and not isinstance(op.parent, FunctionLike):
        op = op.parent
    return op


def _move_behind(update: Op, last: Op, readers: set[Op]) -> None:
    """It takes along the ops that need its results, unless one of those is a reader or must keep its place."""
    moved, made, op = [update], set[Value](update.results), update
    while op is not last and op.next:
        op = op.next
        if not made.isdisjoint([*op.operands, *op.captures()]):
            if op in readers:
                return
            moved.append(op)
            made.update(op.results)
    if update is not last and last.block and all(map(_is_movable, moved)):
        anchor = last.next
        for op in moved:
            last.block.insert(op, anchor)


def _is_movable(op: Op) -> bool:
    if isinstance(op, scf.For | scf.While | scf.If):
        return all(_is_movable(inner) for region in op.regions for block in region.blocks for inner in block)
    return isinstance(op, Map | Load) or op.pure or Terminator in op.traits
