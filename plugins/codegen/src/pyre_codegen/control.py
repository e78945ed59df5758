"""A kernel's loops and index arithmetic, written once for all back ends in terms of a few instructions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Generic, TypeVar

from pyre.ir import Block, Op, Type, i1

__all__ = ["Control"]

V = TypeVar("V")  # a value in the generated code
Test = Callable[[Sequence[V]], tuple[V, Sequence[V]]]
Step = Callable[[Sequence[V]], Sequence[V]]


class Control(ABC, Generic[V]):
    """The base of what emits a kernel's ops."""

    offset_bits: ClassVar[int]

    @abstractmethod
    def integer(self, name: str, a: V, b: V | int, type: Type | None = None) -> V:
        """The op `arith.<name>` on two integers of a `type`. Without one they are offsets, and `b` is in range."""

    @abstractmethod
    def less(self, a: V | int, b: V, *, unsigned: bool) -> V:
        """Whether one integer is below another."""

    @abstractmethod
    def repeat(self, inits: Sequence[V], test: Test[V], step: Step[V]) -> Sequence[V]:
        """A while loop. `test` gives a condition, and values for `step` if it holds or for the result if not."""

    def compound(self, kind: str, lhs: V, rhs: V, *, natural: bool) -> V:
        """A product, quotient or remainder in an index expression. `natural` tells that `lhs` is not negative."""
        integer = self.integer
        if kind == "*":
            return integer("muli", lhs, rhs)
        if kind == "ceildiv":
            lhs = integer("addi", lhs, integer("subi", rhs, 1))
        if natural:
            return integer("remui" if kind == "mod" else "divui", lhs, rhs)
        sign = integer("shrsi", lhs, self.offset_bits - 1)  # floor(x / c) is ~(~x / c) for x < 0
        quotient = integer("xori", integer("divui", integer("xori", lhs, sign), rhs), sign)
        return integer("subi", lhs, integer("muli", quotient, rhs)) if kind == "mod" else quotient

    def loop(self, op: Op, operands: Sequence[V], run: Callable[[Block, Sequence[V]], Sequence[V]]) -> Sequence[V]:
        """The results of an `scf.while` or an `scf.for`. `run` emits a block for its arguments."""
        first, last = op.regions[0].block, op.regions[-1].block

        def test(values: Sequence[V]) -> tuple[V, Sequence[V]]:
            condition, *passed = run(first, values)
            return condition, passed

        if op.name == "scf.while":
            return self.repeat(operands, test, lambda values: run(last, values))
        (start, stop, step, *inits), type = operands, op.operands[0].type

        def advance(values: Sequence[V]) -> Sequence[V]:
            i, _, *carried = values
            carried = list(run(last, [i, *carried]))
            more = self.less(step, self.integer("subi", stop, i, type), unsigned=True)  # `i + step` may overflow
            return [self.integer("addi", i, step, type), more, *carried]

        unsigned = "unsignedCmp" in op.attrs
        rises = self.less(0, step, unsigned=unsigned)
        enters = self.integer("andi", self.less(start, stop, unsigned=unsigned), rises, i1)
        return self.repeat([start, enters, *inits], lambda values: (values[1], values), advance)[2:]
