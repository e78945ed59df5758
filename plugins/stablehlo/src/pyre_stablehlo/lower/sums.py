"""Totals that loops carry. A long float sum keeps what its roundings have added, and so needs no wider type."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Builder, Op, Region, Value, f32
from pyre.ir.sizes import at_most
from pyre_stablehlo.lower.scalars import call, compute
from pyre_stablehlo.ops.regions import accumulator, doubled, is_float_sum, separate_ops
from pyre_std import structured
from pyre_std.numerics import part_type
from pyre_std.scalar import Scalar

SHORT_SUM = 256  # terms, which f32 adds one after another to within 1e-5 of their sizes' sum


def drifts(op: Op) -> bool:
    """Whether many steps of one of a body's `separate_ops` need compensation."""
    type = accumulator(op)
    return is_float_sum(op) and (part_type(type) if type.is_complex else type) is f32


def excess(a: Scalar, b: Scalar, total: Scalar, *, exact: bool = False) -> Scalar:
    """How much greater the rounded `total` is than `a + b`. Without `exact`, that is rough if `b` is the larger.

    It is +0 beside an infinity or a NaN, and never -0, so that subtracting it keeps all of those.
    """
    if total.type.is_complex:
        real = excess(a.real, b.real, total.real, exact=exact)
        return real.with_imag(excess(a.imag, b.imag, total.imag, exact=exact))
    share = total - a
    error = (total - share - a) + (share - b) if exact else share - b
    return error.is_finite().select(error, 0)


class Totals:
    """Tensors into whose elements a body combines updates, one at a time, and at most `terms` into each.

    Their state is the tensors themselves, followed by the excess of each that is a long sum. With `doubles`,
    such a sum is made in f64 instead.
    """

    def __init__(self, body: Region, terms: int, *, doubles: bool = False) -> None:
        self.body, self._ops = body, separate_ops(body) if not at_most(terms, 1) else []
        self._types = [value.type.element for value in body.yielded]
        long = [i for i, op in enumerate(self._ops) if not at_most(terms, SHORT_SUM) and drifts(op)]
        self.compensated, self._doubled = ([], long) if doubles else (long, [])

    def start(self, build: Builder, inputs: Sequence[Value]) -> list[Value]:
        types = [accumulator(op) if is_float_sum(op) else op.result.type.element for op in self._ops] or self._types
        types = [doubled(type) if i in self._doubled else type for i, type in enumerate(types)]
        totals = [structured.convert(build, input, type) for input, type in zip(inputs, types)]
        return totals + [structured.fill(build, 0, totals[i].type) for i in self.compensated]

    def step(self, state: Sequence[Scalar], updates: Sequence[Scalar]) -> list[Scalar]:
        if not self._ops:
            return call(self.body, [*state, *updates])
        totals, excesses = list[Scalar](), list[Scalar]()
        for i, (op, total, update) in enumerate(zip(self._ops, state, updates)):
            term = update.convert(total.type)
            if i in self.compensated:
                term = (term if op.name == "stablehlo.add" else -term) - state[len(updates) + len(excesses)]
                totals.append(total + term)
                excesses.append(excess(total, term, totals[-1]))
            else:
                totals.append(compute(op, total, term))
        return totals + excesses

    def finish(self, build: Builder, state: Sequence[Value]) -> list[Value]:
        return [structured.convert(build, total, type) for total, type in zip(state, self._types)]
