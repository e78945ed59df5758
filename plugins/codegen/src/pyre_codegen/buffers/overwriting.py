"""Lets a kernel store its result over an operand that nothing needs afterwards. Its lines are in the cache already."""

from __future__ import annotations

from pyre.ir import Block, Op, Value
from pyre.ir.sizes import typical
from pyre_codegen.buffers.arena import outermost
from pyre_codegen.kernel import Alloc, Load, Map, Store


def overwrite_operands(block: Block) -> None:
    positions = {op: position for position, op in enumerate(block)}

    def times(buffer: Value) -> list[int]:
        """When the block's ops use it; never, if it comes from elsewhere or is more than a kernel's operand."""
        users = [outermost(user, block) for user in buffer.uses if isinstance(user, Load | Store)]
        is_plain = buffer.producer(Alloc) and buffer.block is block and len(users) == len(buffer.uses)
        return sorted(positions[user] for user in users) if is_plain else []

    for op in [op for op in block if isinstance(op, Map)]:
        loads: list[Load] = []
        for access in op.body.block:
            if isinstance(access, Load):
                loads.append(access)
            elif isinstance(access, Store) and (alike := [load for load in loads if _are_alike(load, access, op)]):
                new, now = access.memory, positions[op]
                old = next((load.memory for load in alike if _ends_with(times(load.memory), now)), None)
                if old and _ends_with(times(new)[::-1], now):
                    assert isinstance(new.owner, Op)
                    new.owner.replace([old])


def _ends_with(times: list[int], now: int) -> bool:
    return times[-1:] == [now] and times.count(now) == 1


def _are_alike(load: Load, store: Store, op: Map) -> bool:
    """Whether both have the same element at each point, and no other point has that one."""
    offset, span = store.offset, 1
    if load.memory.type != store.memory.type or load.offset != offset or store.symbols or not offset.linear:
        return False
    for dim in sorted(range(len(op.extents)), key=lambda dim: typical(offset.factor(dim))):
        if op.extents[dim] != 1 and offset.factor(dim) != span:
            return False
        span *= op.extents[dim]
    return True
