"""Running totals as a tree: total each block, find the running totals of those, and add them within the blocks."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from pyre.ir import Builder, Type, Value, i32
from pyre_std import structured
from pyre_std.scalar import Scalar

_BLOCK = 16  # each element goes through its block from the start, so that a block needs no communication


@dataclass(frozen=True)
class Tree:
    """`combine` is associative and commutative, on totals of this `type`."""

    combine: Callable[[Scalar, Scalar], Scalar]
    type: Type
    rounds_sums: bool

    def along(
        self, build: Builder, x: Value, axis: int, reverse: bool, begin: Callable[[Scalar], Scalar], element: Type
    ) -> Value:
        """`begin` gives the first total of a line for its first element."""
        shape = x.type.sizes
        lines = structured.reshape(build, x, [math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])])
        totals = structured.flip(build, self._running(build, lines, reverse, begin), [1] * reverse)
        return structured.reshape(build, structured.convert(build, totals, element), shape)

    def _running(
        self, build: Builder, x: Value, reverse: bool = False, begin: Callable[[Scalar], Scalar] | None = None
    ) -> Value:
        outer, length, inner = x.type.sizes

        def within(at: list[Scalar], block: Scalar, last: Scalar) -> Scalar:
            """The total of a block's elements up to the one at `last`."""

            def read(i: Scalar) -> Scalar:
                place = [at[0], length - 1 - i if reverse else i, at[2]]
                return structured.extract(i.build, x, place).convert(self.type)

            def step(_: Builder, j: Scalar, total: Scalar) -> Scalar:
                i = j.convert(i32) + start
                return (i <= last).select(self.combine(total, read(i)), total)

            first = read(start := block * _BLOCK)
            first = (block == 0).select(begin(first), first) if begin else first
            return structured.for_loop(block.build, 1, min(_BLOCK, length), [first], step)[0]

        def whole(inside: Builder, at: list[Scalar]) -> Scalar:
            return within(at, at[1].convert(i32), Scalar.constant(inside, length - 1, i32))

        def running(inside: Builder, at: list[Scalar]) -> Scalar:
            i = at[1].convert(i32)
            part = within(at, block := i.apply("arith.divui", _BLOCK), i)
            if length <= _BLOCK:
                return part
            total = self.combine(structured.extract(inside, ends, [at[0], block - 1, at[2]]), part)
            total = (block == 0).select(part, total)
            if not self.rounds_sums:
                return total
            return _meeting(total, part, *(structured.extract(inside, y, [at[0], block, at[2]]) for y in (sums, ends)))

        if length > _BLOCK:
            sums = structured.generate(build, self.type.with_shape([outer, -(-length // _BLOCK), inner]), whole)
            ends = self._running(build, sums)
        return structured.generate(build, self.type.with_shape(x.type.sizes), running)


def _meeting(total: Scalar, part: Scalar, whole: Scalar, end: Scalar) -> Scalar:
    """The total at a block's `end` was rounded in another order. Meet it, so that sums move only as their terms do."""
    passes = ((part < whole) & (total > end)) | ((part > whole) & (total < end))
    return (((part == whole) | passes) & (part != 0)).select(end, total)
