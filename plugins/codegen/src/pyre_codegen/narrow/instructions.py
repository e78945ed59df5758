"""Chooses the dot instruction that multiplies a weight's integers by rounded activations."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pyre.ir import Builder, Type, i16, i32
from pyre_codegen import machine
from pyre_codegen.kernel import Dot, DotPairs
from pyre_std.scalar import Scalar


class Instruction(NamedTuple):
    """A row of the machine, and whether the weights are its first operand."""

    row: machine.Dot
    weights_lead: bool

    @staticmethod
    def of(described: machine.Machine, bits: int) -> Instruction | None:
        """The deepest one for signed activations. Pairs of products must not saturate."""
        rows = [row for row in described.dots if row.total is i32 and not (row.pairs and bits > 4)]
        ways = [Instruction(row, leads) for row in rows for leads in (True, False)]
        signed = [way for way in ways if not way.types[1].is_unsigned]
        return max(signed, key=lambda way: (way.row.depth, way.types[0].is_unsigned), default=None)

    @property
    def types(self) -> tuple[Type, Type]:
        """That of the weights, and that of the activations."""
        return (self.row.lhs, self.row.rhs) if self.weights_lead else (self.row.rhs, self.row.lhs)

    def spread(self, number: int) -> int:
        """A word with this in each part."""
        return sum(number << at for at in range(0, 32, self.row.lhs.bits))

    def __call__(self, weights: Scalar, activations: Scalar, total: Scalar, kind: type[Dot] = Dot) -> Scalar:
        words = (weights, activations) if self.weights_lead else (activations, weights)
        operands = [each.value for each in (*words, total)]
        return total.like(total.build(kind, *operands, factors=(self.row.lhs, self.row.rhs)))

    def chain(self, build: Builder, words: Iterable[tuple[Scalar, Scalar]]) -> Scalar:
        """The sum of a block. With pairs it stays in halves to the end: 16 products of 4 and 8 bits fit an i16."""
        total = zero = Scalar.constant(build, 0, i32)
        for weights, activations in words:
            total = self(weights, activations, total, DotPairs if self.row.pairs else Dot)
        if not self.row.pairs:
            return total
        return total.like(build(Dot, total.value, total.like(0x10001).value, zero.value, factors=(i16, i16)))
