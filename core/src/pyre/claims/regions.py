"""Finds the ops that a target claims, and gathers them into as few regions as their dependences allow."""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import groupby

from pyre.claims.parts import can_cross, is_copied, used_by
from pyre.diagnostics import blame
from pyre.ir import Block, Module, Op, Terminator
from pyre.target import Target


def is_work(op: Op) -> bool:
    return Terminator not in op.traits and not is_copied(op)


def refusal(op: Op, module: Module, target: Target) -> str | None:
    """Why the target does not get an op that stands directly in a function, or None if it does."""
    if target.accepts is not None and op.dialect.name not in {"builtin", *target.accepts}:
        return f"it does not accept the dialect {op.dialect.name}"
    if any(isinstance(name, str) and module.symbol(name) for inner in op.walk() for name in inner.attrs.values()):
        return "it refers to a variable or a function"
    for value in (*used_by(op), *op.results):
        if not can_cross(value.type) and not is_copied(value.owner):
            return f"{value.type} cannot pass from one target to another"
    with blame(f"the target {target.name}"):
        answer = target.claims(op)
    return answer if isinstance(answer, str) else None if answer else "it is not claimed"


def gather(block: Block, claimed: Container[Op]) -> list[list[Op]]:
    """Reorder a block so that the ops of each region follow each other, and return the regions.

    The two sides take turns: odd ones are the regions. No path leaves a turn and comes back, so each is convex.
    A claimed op takes the first turn that it can, and any other the last, where it is next to what reads it.
    """
    *ops, end = (op for op in block if not is_copied(op))
    needs, turns = _dependences([*ops, end]), dict[Op, int]()
    for op in (*ops, end):
        first = max((turns[other] for other in needs[op]), default=0)
        turns[op] = first + (first % 2 != (op in claimed))
    last = dict.fromkeys(turns, max(turns.values()) + 1)
    for op in reversed([*ops, end]):
        if op not in claimed:
            turns[op] = last[op] - last[op] % 2
        for other in needs[op]:
            last[other] = min(last[other], turns[op])
    ops.sort(key=turns.__getitem__)
    for op in ops:
        block.insert(op, end)
    return [list(members) for turn, members in groupby(ops, turns.__getitem__) if turn % 2]


def _dependences(ops: Sequence[Op]) -> dict[Op, list[Op]]:
    """The ops that each must follow. Those with effects keep their order."""
    needs: dict[Op, list[Op]] = {}
    effect: list[Op] = []
    for op in ops:
        needs[op] = [value.owner for value in used_by(op) if isinstance(value.owner, Op) and value.owner in needs]
        if not op.pure:
            needs[op], effect = needs[op] + effect, [op]
    return needs
