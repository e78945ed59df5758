"""Emits the ops of a kernel and their control flow, for each vector of a tile."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from pyre.ir import Block, CallLike, Op, Size, index
from pyre.ir.sizes import ceiling, is_symbolic, largest, typical
from pyre_codegen.kernel import Dot, DotPairs, Index, Load, Lookup, Map, Store, domain
from pyre_codegen.schedule.accesses import Accesses
from pyre_codegen.schedule.emitter import Register, Registers
from pyre_codegen.schedule.places import Vector
from pyre_std.defining import ScalarOp
from pyre_std.dialects import arith, scf
from pyre_std.dialects.size import Bind, SizeValue, known_size

_CYCLES_PER_TURN = 16
_BRIEF_TURNS = 1 << 21


def _trips(loop: scf.For) -> Size | None:
    """How many turns it takes, if sizes alone tell that."""
    start, stop, step = map(known_size, loop.operands[:3])
    if start is None or stop is None or step is None or loop.unsigned or is_symbolic(step):
        return None
    is_plain = step > 0 and all(abs(typical(bound)) < 1 << 30 for bound in (start, stop))
    return largest(ceiling(stop - start, step), 0) if is_plain else None


def _brief_turns(loop: Op) -> int | None:
    """Those of a plain loop that ends as soon as a kernel does, and so need not poll."""
    trips = _trips(loop) if isinstance(loop, scf.For) else None
    most = _BRIEF_TURNS // max(typical(math.prod(domain(loop))), 1) if trips is not None else 0
    if trips is None or typical(trips) > most or any(op.regions and _repeats(op) for op in loop.walk()[1:]):
        return None
    return typical(trips)


def _repeats(op: Op) -> bool:
    return not isinstance(op, scf.If) and not (isinstance(op, Map) and not op.all_extents)


class Body(Accesses):
    """Emits ops at one place. A value stays a scalar until it meets one that differs between lanes."""

    def run(self, ops: Iterable[Op], vectors: Sequence[Vector]) -> None:
        """Op by op, so that the vectors' chains of dependent instructions overlap."""
        for op in ops:
            for vector in vectors:
                vector.values.update(zip(op.results, self.emit(op, vector), strict=True))

    def block(self, block: Block, arguments: Registers, vector: Vector) -> Registers:
        loop = block.parent
        if isinstance(loop, scf.For | scf.While) and block is loop.regions[-1].block and _brief_turns(loop) is None:
            self.emitter.poll(self.turn_cycles(loop))  # it may run for ever, so each turn gives Ctrl-C a chance
        *ops, terminator = block
        vector.values.update(zip(block.arguments, arguments, strict=True))
        self.run(ops, [vector])
        return [vector.values[value] for value in terminator.operands]

    def turn_cycles(self, loop: Op) -> int:
        """A guess at how long one turn of a loop takes."""
        return _CYCLES_PER_TURN * (1 + sum(_brief_turns(op) or 0 for op in loop.walk()))

    def emit(self, op: Op, vector: Vector) -> Registers:
        emitter, operands = self.emitter, [vector.values[value] for value in op.operands]
        match op:
            case ScalarOp() if len(op.results) == 1:
                pass
            case Load() if op.result in vector.values and isinstance(op.parent, Map):
                return [vector.values[op.result]]
            case Load():
                offset = self.offset(op)
                row, first = (at if not offset.linear or v in offset.terms else 0 for v, at in vector.position)
                return [
                    self._once(op, (row, first, vector.lanes, vector.mask, *operands), lambda: self._load(op, vector))
                ]
            case Store():
                self._store(op, vector)
                return []
            case Index():
                return [self.evaluate(self.offset(op), op, vector)]
            case arith.Constant():
                return [self._once(op, (), lambda: emitter.constant(op.value.array, op.result.type))]
            case SizeValue():
                return [emitter.index(op.values[0])]
            case Bind():
                emitter.bind(op.symbol, operands[0])
                return []
            case Lookup():
                table = self._once(op, (), lambda: emitter.constant(op.table.array, op.result.type))
                return [emitter.lookup(table, operands[0])]
            case DotPairs():
                return [emitter.dot_pairs(op.factors, *operands)]
            case Dot():
                return [emitter.dot(op.factors, *operands)]
            case CallLike():
                return emitter.call(op.callee, operands, op.result_types)
            case scf.If():
                return self._if(op, operands[0], vector)
            case scf.For():
                return self._for(op, operands, vector)
            case scf.While():
                return self.loop(op, operands, lambda block, values: self.block(block, values, vector))
        if len(op.results) != 1 or op.regions:
            raise op.error("cannot be compiled for this target")
        return [emitter.compute(op.name, *operands, type=op.result.type, predicate=op.attrs.get("predicate", ""))]

    # Control flow

    def widened(self, values: Registers, vector: Vector) -> Registers:
        return [self.emitter.splat(value, vector.lanes) for value in values]

    def _if(self, op: scf.If, condition: Register, vector: Vector) -> Registers:
        emitter = self.emitter

        def side(position: int) -> Registers:
            blocks = op.regions[position].blocks
            return self.widened(self.block(blocks[0], (), vector), vector) if blocks else ()

        if not condition.lanes:
            return emitter.branch(condition, lambda: side(0), lambda: side(1))
        others = side(1)  # where lanes disagree, all run both sides
        return emitter.branch(
            emitter.any(condition),
            lambda: [emitter.compute("arith.select", condition, a, b) for a, b in zip(side(0), others)],
            lambda: others,
        )

    def _for(self, op: scf.For, operands: Registers, vector: Vector) -> Registers:
        emitter, (start, stop, step, *inits) = self.emitter, operands

        def turn(i: Register, carried: Registers) -> Registers:
            return self.widened(self.block(op.body.block, [i, *carried], vector), vector)

        if start.type is index and (trips := _trips(op)) is not None:

            def counted(i: Register, carried: dict[int, Registers]) -> dict[int, Registers]:
                return {
                    0: turn(emitter.compute("arith.addi", start, emitter.compute("arith.muli", i, step)), carried[0])
                }

            return emitter.carry(trips, {0: self.widened(inits, vector)}, counted)[0]

        inits = [start, stop, step, *self.widened(inits, vector)]
        return self.loop(op, inits, lambda _, values: turn(values[0], values[1:]))
