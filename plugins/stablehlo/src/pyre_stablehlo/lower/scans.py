"""Lowers the cumulative forms of reduce_window to one pass along their dimension."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, ClassVar

from pyre.ir import Builder, Region, Type, Value, f32
from pyre.ir.sizes import at_most
from pyre_stablehlo.lower.nests import nest, unless_empty
from pyre_stablehlo.lower.scalars import call, element
from pyre_stablehlo.lower.sums import SHORT_SUM, drifts, excess
from pyre_stablehlo.ops.reductions import ReduceWindow, applying
from pyre_stablehlo.ops.regions import accumulator, combiners
from pyre_stablehlo.ops.scans import Scan, is_log_sum
from pyre_std import structured
from pyre_std.scalar import Scalar

Scalars = Sequence[Scalar]
Read = Callable[[Builder, Any], Scalars]  # the elements at a step
Place = Callable[[Any], list[Any]]  # where a step is in the tensors


def lower_scan(op: ReduceWindow, scan: Scan, build: Builder) -> list[Value]:
    inputs = [structured.pad(build, x, init, scan.low, scan.high) for x, init in zip(op.inputs, op.inits)]
    types = [type.element for type in op.result_types]
    if not (ops := combiners(op.body)):
        return (_LogSum if is_log_sum(op.body) else _Chain)(scan, op.body).lower(build, inputs, op.inits, types)
    results = []
    for each, input, init, result in zip(ops, inputs, op.inits, types):
        kind = _Sum if drifts(each) and not at_most(scan.size, SHORT_SUM) else _Chain
        results += kind(scan, applying(type(each), accumulator(each), op.loc)).lower(build, [input], [init], [result])
    return results


def _within(build: Builder, scalars: Scalars) -> list[Scalar]:
    return [Scalar(build, x.value) for x in scalars]


def _write(build: Builder, totals: Scalars, results: Sequence[Value], at: list[Any]) -> list[Value]:
    return [structured.insert(build, x.convert(into.type), into, at) for x, into in zip(totals, results)]


class _Chain:
    """Combines the elements one after another, with any body."""

    def __init__(self, scan: Scan, body: Region) -> None:
        self.scan, self.body, self.types = scan, body, [value.type.element for value in body.yielded]

    def combine(self, totals: Scalars, elements: Scalars) -> list[Scalar]:
        return call(self.body, [*elements, *totals] if self.scan.reverse else [*totals, *elements])

    def widened(self, elements: Scalars) -> list[Scalar]:
        return [x.convert(type) for x, type in zip(elements, self.types)]

    def lower(self, build: Builder, inputs: list[Value], inits: Sequence[Value], types: list[Type]) -> list[Value]:
        shape, axis = inputs[0].type.sizes, self.scan.axis
        starts = self.widened([element(build, init) for init in inits])
        is_idle = reduce(operator.and_, map(operator.eq, self.combine(starts, starts), starts))

        def line(build: Builder, others: list[Scalar], *results: Value) -> list[Value]:
            def place(step: Any) -> list[Any]:
                return [*others[:axis], shape[axis] - 1 - step if self.scan.reverse else step, *others[axis:]]

            def read(build: Builder, step: Any) -> Scalars:
                return self.widened([structured.extract(build, input, place(step)) for input in inputs])

            bare = read(build, 0)
            firsts = list(map(bare[0].like(is_idle).select, self.combine(_within(build, starts), bare), bare))
            return self.along(build, shape[axis], firsts, read, place, results)

        empties = [structured.empty(build, type.with_shape(shape)) for type in types]
        lines = partial(structured.for_each, shape=shape[:axis] + shape[axis + 1 :], inits=empties, body=line)
        totals = unless_empty(build, shape[axis], lines, lambda _: empties)
        return structured.if_else(build, is_idle, lambda _: totals, partial(self._with_padding, starts, totals))

    def _with_padding(self, starts: Scalars, totals: list[Value], build: Builder) -> list[Value]:
        """A window has the init value once, and again for each of its places that lies outside."""
        shape, axis, size, count = totals[0].type.sizes, self.scan.axis, self.scan.size, len(totals)
        repeated = [structured.empty(build, total.type.with_shape([size])) for total in totals]
        repeated = self.along(build, size, _within(build, starts), lambda b, _: _within(b, starts), _alone, repeated)
        dims = structured.loops(len(shape))
        outside = size - shape[axis] + dims[axis] if self.scan.reverse else size - 1 - dims[axis]

        def body(*xs: Scalar) -> list[Scalar]:
            combined = self.combine(self.widened(xs[:count]), self.widened(xs[count:]))
            return [x.convert(total.type) for x, total in zip(combined, totals)]

        return nest(build, shape, [(x, [outside]) for x in repeated], [(x, dims) for x in totals], body, self.body)

    def along(
        self, build: Builder, length: int, firsts: Scalars, read: Read, place: Place, results: Sequence[Value]
    ) -> list[Value]:
        """`results` with the running totals of one line, which begin with `firsts`."""
        count = len(firsts)

        def step(build: Builder, i: Scalar, *state: Any) -> list[Any]:
            totals = self.combine(state[:count], read(build, i))
            return [*totals, *_write(build, totals, state[count:], place(i))]

        start: list[Any] = [*firsts, *_write(build, firsts, results, place(0))]
        return structured.for_loop(build, 1, length, start, step)[count:]


def _alone(step: Any) -> list[Any]:
    return [step]


class _Blocks(_Chain):
    """Totals each block from nothing, so that no element is lost beside the large total that the blocks carry.

    A block carries on from the last result of the one before, so the sums of positive terms never fall.
    """

    block: ClassVar[int]
    nothing: ClassVar[complex]

    def carry(self, first: Scalar) -> list[Scalar]:
        return [first]

    def advance(self, carried: Scalars, part: Scalar) -> list[Scalar]:
        """What is carried after a block with the total `part`. The running total comes first."""
        return self.combine([part], carried)

    def along(
        self, build: Builder, length: int, firsts: Scalars, read: Read, place: Place, results: Sequence[Value]
    ) -> list[Value]:
        def block(size: int, build: Builder, start: Any, result: Value, *carried: Scalar) -> list[Any]:
            def step(build: Builder, i: Scalar, part: Scalar, result: Value) -> list[Any]:
                (part,) = self.combine([part], read(build, at := i + start))
                return [part, *_write(build, self.advance(_within(build, carried), part), [result], place(at))]

            part, result = structured.for_loop(build, 0, size, [carried[0].like(self.nothing), result], step)
            return [result, *self.advance(carried, part)]

        # The last block is apart, since a GPU runs a loop far quicker if its length is known.
        rest = (length - 1) % self.block
        state: list[Any] = [*_write(build, firsts, results, place(0)), *self.carry(firsts[0])]
        state = structured.for_loop(build, 1, length - rest, state, partial(block, self.block), self.block)
        return block(rest, build, length - rest, *state)[:1]


class _Sum(_Blocks):
    block, nothing = 32, complex(-0.0, -0.0)

    def carry(self, first: Scalar) -> list[Scalar]:
        return [first, first.like(0)]

    def advance(self, carried: Scalars, part: Scalar) -> list[Scalar]:
        before, term = carried[0], part - carried[1]
        total = before + term
        return [total, excess(before, term, total, exact=True)]


class _LogSum(_Blocks):
    block, nothing = 8192, -math.inf  # each step rounds at the size of the total, so neither loop may be very long

    def __init__(self, scan: Scan, body: Region) -> None:
        super().__init__(scan, body)
        self.types = [f32 if type.bits < 32 else type for type in self.types]

    def combine(self, totals: Scalars, elements: Scalars) -> list[Scalar]:
        (a,), (b,) = totals, elements
        return [(gap := a - b).is_nan().select(a + b, a.maximum(b) + (-abs(gap)).exp().log1p())]
