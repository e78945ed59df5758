"""The loops of a reduction, in blocks after each of which its float sums move on to totals in memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from pyre.ir import Size, f32, i1
from pyre.ir.sizes import at_most, ceiling, is_symbolic, natural
from pyre_codegen.analysis import BLOCK, float_sums
from pyre_codegen.kernel import Reduce
from pyre_codegen.schedule.emitter import Emitter, Register, Registers

K = TypeVar("K", bound=Hashable)
Totals = dict[K, Registers]
_PLAIN_BLOCKS = 32  # with more, what an addition of a block loses goes into the next block


class Blocks(Generic[K]):
    """For one tile, whose `totals` take `terms` terms each."""

    def __init__(self, emitter: Emitter, reduction: Reduce, totals: Totals[K], terms: Size) -> None:
        self._emitter, self._terms, self._are_many = emitter, terms, natural(terms - BLOCK - 1)
        positions = float_sums(reduction) if self._are_many else []
        sums = {(key, i): registers[i].lanes for key, registers in totals.items() for i in positions}
        self._places = {key: emitter.stack(4 * (lanes or 1)) for key, lanes in sums.items()}

        def clear(part: Register, place: Register) -> Register:
            emitter.store(place, self._zero(part.lanes))
            return part

        self._if_many(totals, lambda: self._each(totals, clear))

    def carry(
        self,
        count: Size,
        each: Size,
        totals: Totals[K],
        turn: Callable[[Register, Totals[K]], Totals[K]],
        *,
        outermost: bool,
    ) -> Totals[K]:
        """`Emitter.carry`, for a loop that adds `each` terms to a total in a turn."""
        emitter = self._emitter
        if not self._places or is_symbolic(each) or each > BLOCK or (not is_symbolic(count) and count * each <= BLOCK):
            return emitter.carry(count, totals, turn)
        size = BLOCK // each if is_symbolic(count) else ceiling(count, ceiling(count, BLOCK // each))
        group, flat = emitter.grouping(totals)

        def block(values: Registers) -> tuple[Register, Registers]:
            start, *carried = values
            stop = emitter.compute("arith.addi", start, emitter.index(size))
            stop = emitter.compute("arith.minui", stop, emitter.index(count))
            carried = list(emitter.loop(start, stop, carried, lambda i, now: flat(turn(i, group(now)))))
            return emitter.compute("arith.cmpi", stop, emitter.index(count), type=i1, predicate="ne"), [stop, *carried]

        def between(values: Registers) -> Registers:
            return [values[0], *flat(self._move(group(values[1:])))]

        def blocks() -> Registers:
            return emitter.repeat([emitter.index(0), *flat(totals)], block, between)[1:]

        parts = group(emitter.when(natural(count - 1), blocks, lambda: flat(totals)))
        return parts if outermost else self._if_many(parts, lambda: self._move(parts))

    def finish(self, totals: Totals[K]) -> Totals[K]:
        def whole(part: Register, place: Register) -> Register:
            return self._add(self._emitter.load(place, f32, part.lanes), part)

        return self._if_many(totals, lambda: self._each(totals, whole))

    def _if_many(self, totals: Totals[K], change: Callable[[], Totals[K]]) -> Totals[K]:
        group, flat = self._emitter.grouping(totals)
        test = self._are_many if self._places else 0
        return group(self._emitter.when(test, lambda: flat(change()), lambda: flat(totals)))

    def _move(self, totals: Totals[K]) -> Totals[K]:
        emitter = self._emitter

        def move(part: Register, place: Register) -> Register:
            before, zero = emitter.load(place, f32, part.lanes), self._zero(part.lanes)
            emitter.store(place, after := self._add(before, part))
            if at_most(self._terms, _PLAIN_BLOCKS * BLOCK):
                return zero
            lost = emitter.compute("arith.subf", part, emitter.compute("arith.subf", after, before))
            size, infinity = emitter.compute("math.absf", lost), emitter.constant(float("inf"), f32)
            is_finite = emitter.compute("arith.cmpf", size, infinity, type=i1, predicate="olt")
            return emitter.compute("arith.select", is_finite, lost, zero)

        return self._each(totals, move)

    def _each(self, totals: Totals[K], change: Callable[[Register, Register], Register]) -> Totals[K]:
        return {
            key: [change(x, self._places[key, i]) if (key, i) in self._places else x for i, x in enumerate(registers)]
            for key, registers in totals.items()
        }

    def _add(self, a: Register, b: Register) -> Register:
        return self._emitter.compute("arith.addf", a, b)

    def _zero(self, lanes: int) -> Register:
        return self._emitter.splat(self._emitter.constant(-0.0, f32), lanes)
