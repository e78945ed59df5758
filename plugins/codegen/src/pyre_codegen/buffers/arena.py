"""`kernel-plan`: places buffers in one arena, where those that are never live together share memory.

One whose size comes from data gets a numbered cell instead, which grows while the function runs.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from pyre.ir import Block, FunctionLike, Module, Op, Size, Value
from pyre.ir.sizes import ceiling, is_symbolic, largest, symbols, typical
from pyre.ir.symbolic import symbol_places
from pyre.target import Target
from pyre_codegen.kernel import Alloc, Cell, Group, Output, Put, Take, size_in_bytes
from pyre_codegen.machine import machine_of

_END = "arena_bytes"  # the attribute of a function or a group that has buffers of symbolic size
_PAGE = 4096  # bytes; prefetchers stay inside one, and so would pass it to and fro between two cores


class Life(NamedTuple):
    alloc: Any  # an `Alloc`, or another op that has a cell
    size: Size
    first: int
    last: int


def place_buffers(module: Module, target: Target) -> None:
    alignment = machine_of(target).line_bytes
    for function in module.functions:
        for group in [op for op in function.walk() if isinstance(op, Group)]:
            _lay_out_arena(group, alignment)
        _number_cells(function)
        _lay_out_arena(function, alignment)


def _lay_out_arena(owner: Op, alignment: int) -> None:
    lives = lives_of(owner, alignment)
    end = _place([life for life in lives if not is_symbolic(life.size)])
    if varying := [life for life in lives if is_symbolic(life.size)]:
        for members in _slots(varying):
            for life in members:
                life.alloc.place = end
            end += _rounded_up(largest(0, *(life.size for life in members)), alignment)
        owner.attrs[_END] = end


def _number_cells(function: FunctionLike) -> None:
    """A cell is taken from the op that asks for it, which may move it, to the last use; for a result, to the end."""
    ops = function.walk()
    starts, lives = {op: position for position, op in enumerate(ops)}, []
    for op in ops:
        if _needs_cell(op, function):
            users = [outermost(user, op.block) for result in op.results for user in result.uses] or [op]
            last = len(ops) if any(isinstance(user, Output) for user in users) else max(starts[_last(u)] for u in users)
            lives.append(Life(op, size_in_bytes(op.result) if isinstance(op, Alloc | Take) else 0, starts[op], last))
    for number, members in enumerate(_slots(lives)):
        for life in members:
            life.alloc.cell = number


def _needs_cell(op: Op, function: FunctionLike) -> bool:
    if isinstance(op.parent, Group):
        return False
    if isinstance(op, Alloc):
        returned = [size for user in op.result.uses if isinstance(user, Output) for size in user.result.type.sizes]
        is_put = any(isinstance(user, Put) for user in op.result.uses)
        return is_put or comes_from_data(function, size_in_bytes(op.result), *returned)
    return isinstance(op, Cell | Take) or (isinstance(op, Group) and comes_from_data(function, arena_bytes(op)))


def comes_from_data(function: FunctionLike, *sizes: Size) -> bool:
    """Whether the shapes of its arguments do not tell all of these."""
    names = {symbol.name for symbol in symbols(*sizes)}
    return bool(names and names - symbol_places(function.function_type.inputs).keys())


def cell_of(op: Op | Block | None) -> int | None:
    return op.cell if isinstance(op, Alloc | Cell | Take | Group) else None


def cell_count(function: Op) -> int:
    return max((cell + 1 for cell in map(cell_of, function.walk()) if cell is not None), default=0)


def temporaries(owner: Op) -> list[Alloc]:
    """The buffers in the arena of a function, or in the scratch memory of a group."""
    allocs = (op for op in owner.walk() if isinstance(op, Alloc) and not is_output(op.result) and cell_of(op) is None)
    return [op for op in allocs if isinstance(owner, Group) or not isinstance(op.parent, Group)]


def is_output(buffer: Value) -> bool:
    """Whether it is new memory for a result."""
    return buffer.producer(Alloc) is not None and any(isinstance(user, Output) for user in buffer.uses)


def arena_bytes(owner: Op) -> Size:
    return owner.attrs.get(_END) or max(
        ((op.place or 0) + size_in_bytes(op.result) for op in temporaries(owner)), default=0
    )


def scratch_of(function: Op) -> tuple[Size, Size]:
    """Where the scratch memory for its groups starts in the arena, and how many bytes each thread takes there."""
    start, groups = arena_bytes(function), [op for op in function.walk() if isinstance(op, Group)]
    size = scratch_bytes([group for group in groups if cell_of(group) is None and not isinstance(group.parent, Group)])
    return (_rounded_up(start, _PAGE), size) if size else (start, 0)


def scratch_bytes(groups: Sequence[Op]) -> Size:
    """What one thread needs for any of them."""
    return _rounded_up(largest(0, *map(arena_bytes, groups)), _PAGE)


def _rounded_up(size: Size, unit: int) -> Size:
    return ceiling(size, unit) * unit


def lives_of(owner: Op, alignment: int) -> list[Life]:
    """A buffer lives through the whole of each op of its block that uses it, loops included."""
    starts = {op: position for position, op in enumerate(owner.walk())}
    lives = []
    for alloc in temporaries(owner):
        users = [outermost(user, alloc.block) for user in alloc.result.uses] or [alloc]
        size = size_in_bytes(alloc.result)
        size = size if is_symbolic(size) else _rounded_up(size, alignment)
        lives.append(Life(alloc, size, min(starts[user] for user in users), max(starts[_last(user)] for user in users)))
    return lives


def _last(op: Op) -> Op:
    while op.regions and (last := next((r.blocks[-1].last for r in reversed(op.regions) if r.blocks), None)):
        op = last
    return op


def outermost(op: Op, block: Block | None) -> Op:
    """The op of `block` that is `op` or holds it."""
    while op.block is not block and op.parent:
        op = op.parent
    return op


def _slots(lives: list[Life]) -> list[list[Life]]:
    """Buffers take turns in a slot that is as large as the largest of them, so few offsets depend on the sizes."""
    slots: list[tuple[list[int], list[Life]]] = []  # the edges of the times at which each is taken, and by whom
    for life in sorted(lives, key=lambda life: -typical(life.size)):
        free = (
            s for s in slots if (at := bisect_right(s[0], life.first)) % 2 == 0 and at == bisect_right(s[0], life.last)
        )
        if not (slot := next(free, None)):
            slots.append(slot := ([], []))
        _join(slot[0], life.first, life.last + 1)
        slot[1].append(life)
    return [members for _, members in slots]


def _place(lives: list[Life]) -> int:
    """Largest first is best as a rule. A chain of layers does better taking turns at the two ends of the arena."""
    changes = sorted([(life.first, life.size) for life in lives] + [(life.last + 1, -life.size) for life in lives])
    peak = max(accumulate(change for _, change in changes), default=0)
    best = _fit(sorted(lives, key=lambda life: -life.size), 0)
    if _end(best) > peak:
        best = min(best, _fit(sorted(lives, key=lambda life: life.first), peak), key=_end)
    for place, life in best:
        life.alloc.place = place
    return _end(best)


def _end(placed: list[tuple[int, Life]]) -> int:
    return max((place + life.size for place, life in placed), default=0)


def _fit(lives: list[Life], top: int) -> list[tuple[int, Life]]:
    """Each goes in the lowest gap that is free for all its life, or up against `top` if the bottom is taken."""
    placed, occupancy = [], _Occupancy(max((life.last for life in lives), default=0))
    for life in lives:
        taken, place = occupancy.during(life), 0
        for start, end in taken:
            if start - place >= life.size:
                break
            place = max(place, end)
        if place and all(end <= top - life.size for _, end in taken):
            place = top - life.size
        placed.append((place, life))
        occupancy.add(life, place)
    return placed


class _Occupancy:
    """Which bytes are taken when, in a binary tree over time, so that a buffer need not look at all others.

    Two lives overlap if one begins during the other. Each node has the bytes of the buffers that begin in its time,
    and of those that live through all of it, as the sorted edges of disjoint ranges.
    """

    def __init__(self, end: int) -> None:
        self._leaves = 1 << end.bit_length()  # node n has the children 2n and 2n + 1
        self._beginning: defaultdict[int, list[int]] = defaultdict(list)
        self._throughout: defaultdict[int, list[int]] = defaultdict(list)

    def during(self, life: Life) -> list[tuple[int, int]]:
        """The ranges that are taken at some time of a life, sorted. They may overlap."""
        found = [self._throughout[node] for node in self._above(life.first)]
        found += [self._beginning[node] for node in self._covering(life)]
        return sorted(pair for edges in found if edges for pair in zip(edges[::2], edges[1::2]))

    def add(self, life: Life, place: int) -> None:
        for node in self._above(life.first):
            _join(self._beginning[node], place, place + life.size)
        for node in self._covering(life):
            _join(self._throughout[node], place, place + life.size)

    def _above(self, time: int) -> list[int]:
        return [(self._leaves + time) >> level for level in range(self._leaves.bit_length())]

    def _covering(self, life: Life) -> Iterator[int]:
        """The fewest nodes that make up a life."""
        low, high = self._leaves + life.first, self._leaves + life.last + 1
        while low < high:
            if low % 2:
                yield low
            if high % 2:
                yield high - 1
            low, high = (low + 1) // 2, high // 2


def _join(edges: list[int], start: int, end: int) -> None:
    """Add a range. An edge that falls inside another range, and so at an odd position, is dropped."""
    left, right = bisect_left(edges, start), bisect_right(edges, end)
    edges[left:right] = [edge for edge, position in ((start, left), (end, right)) if position % 2 == 0]
