"""Finds the tensors that the interpreter may update in place inside a loop.

A loop copies such a tensor once, and puts the values that will hold the copy into the frame's context.
`tensor.insert` and `insert_slice` write straight into a value that is there, and `extract_slice` copies out of it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import Array, Block, Op, TensorType, Value

_READERS = {"tensor.extract", "tensor.extract_slice", "tensor.dim", "linalg.generic"}  # these keep no view
_WRITERS = {"tensor.insert", "tensor.insert_slice"}


def own_updated_tensors(frame: Frame, loop: Op, inits: Sequence[Array]) -> list[Array]:
    """The loop's initial values, with a private copy of each tensor that its steps only update."""
    state = list(inits)
    for position, init in enumerate(_inits(loop)):
        if isinstance(init.type, TensorType) and init not in frame.context:
            chain: list[Value] = []
            if _around(loop, position, chain) is not None and any(value.made_by(*_WRITERS) for value in chain):
                state[position] = np.array(state[position])
                frame.context.update(dict.fromkeys(chain))
    return state


def _inits(loop: Op) -> tuple[Value, ...]:
    return loop.operands[3:] if loop.name == "scf.for" else loop.operands


def _around(loop: Op, position: int, chain: list[Value]) -> int | None:
    """The result that a carried tensor becomes, if each step hands it back in its own place."""
    first = loop.regions[0]
    if loop.name == "scf.for":
        return position if _through(first.arguments[1 + position], first.block, chain) == position else None
    forwarded, after = _through(first.arguments[position], first.block, chain), loop.regions[1]
    if forwarded is None or _through(after.arguments[forwarded - 1], after.block, chain) != position:
        return None
    return forwarded - 1


def _through(value: Value, block: Block, chain: list[Value]) -> int | None:
    """The operand of the block's terminator that `value` becomes, if nothing else can see it change on the way."""
    while True:
        chain.append(value)
        users = _users(value, block)
        last = next((op for op in reversed([*block]) if op in users), None)
        if last is None or not all(_reads(user, value) for op in users if op is not last for user in users[op]):
            return None
        position: int | None = None
        if last.name == "scf.if":
            positions = {_through(value, branch.block, chain) for branch in last.regions if branch.blocks}
            position = positions.pop() if len(positions) == 1 else None
        elif users[last] != [last] or value.uses[last] != 1:
            return None
        elif last is block.terminator:
            return last.operands.index(value)
        elif last.name in ("scf.for", "scf.while"):
            position = _around(last, _inits(last).index(value), chain)
        elif last.name in _WRITERS and last.operands[1] is value:
            position = 0
        if position is None:
            return None
        value = last.results[position]


def _reads(user: Op, value: Value) -> bool:
    return user.name in _READERS or (user.name in _WRITERS and user.operands[1] is not value)


def _users(value: Value, block: Block) -> dict[Op, list[Op]]:
    """The users of `value` inside `block`, by the op of that block that is or holds them."""
    found: dict[Op, list[Op]] = {}
    for user in value.uses:
        holder: Op | None = user
        while holder and holder.block is not block:
            holder = holder.parent
        if holder:
            found.setdefault(holder, []).append(user)
    return found
