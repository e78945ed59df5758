"""Lowers the cumulative forms of reduce_window to one pass along their dimension."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, ClassVar

from pyre.ir import Builder, Region, Type, Value, f32
from pyre.ir.sizes import at_most, typical
from pyre_stablehlo.lower.loop_nests import nest, unless_empty
from pyre_stablehlo.lower.scalars import call, element
from pyre_stablehlo.lower.sums import SHORT_SUM, drifts, excess
from pyre_stablehlo.lower.wide import are_countable, regroups
from pyre_stablehlo.lower.wide.trees import Tree
from pyre_stablehlo.ops.reductions import ReduceWindow, applying
from pyre_stablehlo.ops.regions import accumulator, combiners, is_float_sum, is_pointwise
from pyre_stablehlo.ops.scans import Scan, is_log_sum
from pyre_std import structured
from pyre_std.scalar import Scalar

_MANY_LINES = 8
_LONGEST_LANE = 1 << 13  # of the lines that one lane of a wide target takes whole

Scalars = Sequence[Scalar]
Read = Callable[[Builder, Any], Scalars]  # the elements at a step
Place = Callable[[Any], list[Any]]  # where a step is in the tensors


def lower_scan(op: ReduceWindow, scan: Scan, build: Builder, *, is_wide: bool) -> list[Value]:
    inputs = [structured.pad(build, x, init, scan.low, scan.high) for x, init in zip(op.inputs, op.inits)]
    types, is_wide = [type.element for type in op.result_types], is_wide and are_countable(*inputs)
    if not (ops := combiners(op.body)):
        chain = (_LogSum if is_log_sum(op.body) else _Chain)(scan, op.body, is_wide)
        return chain.lower(build, inputs, op.inits, types)
    results = []
    for each, input, init, result in zip(ops, inputs, op.inits, types):
        kind = _Sum if drifts(each) and not at_most(scan.size, SHORT_SUM) else _Chain
        chain = kind(scan, applying(type(each), accumulator(each), op.loc), is_wide)
        results += chain.lower(build, [input], [init], [result])
    return results


def _within(build: Builder, scalars: Scalars) -> list[Scalar]:
    return [Scalar(build, x.value) for x in scalars]


def _write(build: Builder, totals: Scalars, results: Sequence[Value], at: list[Any]) -> list[Value]:
    return [structured.insert(build, x.convert(into.type), into, at) for x, into in zip(totals, results)]


class _Chain:
    """Combines the elements one after another, with any body."""

    goes_abreast = True

    def __init__(self, scan: Scan, body: Region, is_wide: bool) -> None:
        self.scan, self.body, self.types = scan, body, [value.type.element for value in body.yielded]
        self.is_wide = is_wide

    def combine(self, totals: Scalars, elements: Scalars) -> list[Scalar]:
        return call(self.body, [*elements, *totals] if self.scan.reverse else [*totals, *elements])

    @property
    def carried_types(self) -> list[Type]:
        return self.types

    def carry(self, firsts: Scalars) -> list[Scalar]:
        return list(firsts)

    def advance(self, carried: Scalars, elements: Scalars) -> list[Scalar]:
        """What is carried after these elements, or after a block with this total. The running totals come first."""
        return self.combine(carried, elements)

    def widened(self, elements: Scalars) -> list[Scalar]:
        return [x.convert(type) for x, type in zip(elements, self.types)]

    def lower(self, build: Builder, inputs: list[Value], inits: Sequence[Value], types: list[Type]) -> list[Value]:
        shape, axis = inputs[0].type.sizes, self.scan.axis
        starts = self.widened([element(build, init) for init in inits])
        is_idle = reduce(operator.and_, map(operator.eq, self.combine(starts, starts), starts))

        def begin(bare: Scalars) -> list[Scalar]:
            return list(map(bare[0].like(is_idle).select, self.combine(_within(bare[0].build, starts), bare), bare))

        def line(build: Builder, others: list[Scalar], *results: Value) -> list[Value]:
            def place(step: Any) -> list[Any]:
                return [*others[:axis], shape[axis] - 1 - step if self.scan.reverse else step, *others[axis:]]

            def read(build: Builder, step: Any) -> Scalars:
                return self.widened([structured.extract(build, input, place(step)) for input in inputs])

            return self.along(build, shape[axis], begin(read(build, 0)), read, place, results)

        empties = [structured.empty(build, type.with_shape(shape)) for type in types]
        lines = partial(
            structured.for_each, shape=shape[:axis] + shape[axis + 1 :], inits=empties, body=line, independent=True
        )
        has_own_lanes = self.is_wide and shape[axis] <= _LONGEST_LANE
        if (
            self.goes_abreast
            and is_pointwise(self.body)
            and typical(math.prod(shape[axis + 1 :])) >= _MANY_LINES
            and not has_own_lanes
        ):
            lines = partial(self._abreast, inputs, types, begin)
        if self.is_wide and (regroups(self.body) or is_log_sum(self.body)):
            rounds = self.types[0].is_float and any(map(is_float_sum, combiners(self.body)))
            tree = Tree(lambda a, b: self.combine([a], [b])[0], self.types[0], rounds)
            totals = [tree.along(build, inputs[0], axis, self.scan.reverse, lambda x: begin([x])[0], types[0])]
        else:
            totals = unless_empty(build, shape[axis], lines, lambda _: empties)
        return structured.if_else(build, is_idle, lambda _: totals, partial(self._with_padding, starts, totals))

    def _abreast(
        self, inputs: list[Value], types: list[Type], begin: Callable[[Scalars], list[Scalar]], build: Builder
    ) -> list[Value]:
        """Each step is taken in all lines that lie side by side, so that vectors go across them."""
        shape, axis, count = inputs[0].type.sizes, self.scan.axis, len(inputs)
        outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        inputs, box = [structured.reshape(build, x, [outer, length, inner]) for x in inputs], [1, 1, inner]
        carried, dims = self.carried_types, structured.loops(3)

        def step(
            work: Callable[[Scalars, Scalars], Scalars], line: Scalar, build: Builder, i: Any, *state: Value
        ) -> list[Value]:
            def body(*xs: Scalar) -> list[Scalar]:
                totals = work(xs[count:], self.widened(xs[:count]))
                return [*(x.convert(type) for x, type in zip(totals, types)), *totals]

            at = [line, length - 1 - i if self.scan.reverse else i, 0]
            corners = [at] * count + [[0, 0, 0]] * len(carried)
            reads = [
                structured.extract_slice(build, x, corner, box) for x, corner in zip([*inputs, *state[count:]], corners)
            ]
            outputs = [(x.type.with_shape(box), dims) for x in state]
            parts = structured.generic(build, box, [(x, dims) for x in reads], outputs, body)
            return [structured.insert_slice(build, *each) for each in zip(parts, state, corners)]

        def along(build: Builder, line: Scalar, *state: Value) -> list[Value]:
            first = step(lambda _, elements: self.carry(begin(elements)), line, build, 0, *state)
            return structured.for_loop(build, 1, length, first, partial(step, self.advance, line))

        results = [structured.empty(build, type.with_shape([outer, length, inner])) for type in types]
        # They have a spare row, since only a slice of a tensor is updated in place.
        totals = [structured.empty(build, type.with_shape([2, 1, inner])) for type in carried]
        results = structured.for_loop(build, 0, outer, [*results, *totals], along)[:count]
        return [structured.reshape(build, result, shape) for result in results]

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

    def along(
        self, build: Builder, length: int, firsts: Scalars, read: Read, place: Place, results: Sequence[Value]
    ) -> list[Value]:
        def block(size: int, build: Builder, start: Any, result: Value, *carried: Scalar) -> list[Any]:
            def step(build: Builder, i: Scalar, part: Scalar, result: Value) -> list[Any]:
                (part,) = self.combine([part], read(build, at := i + start))
                return [part, *_write(build, self.advance(_within(build, carried), [part]), [result], place(at))]

            part, result = structured.for_loop(build, 0, size, [carried[0].like(self.nothing), result], step)
            return [result, *self.advance(carried, [part])]

        # The last block is apart, since a GPU runs a loop far quicker if its length is known.
        rest = (length - 1) % self.block
        state: list[Any] = [*_write(build, firsts, results, place(0)), *self.carry(firsts)]
        state = structured.for_loop(build, 1, length - rest, state, partial(block, self.block), self.block)
        return block(rest, build, length - rest, *state)[:1]


class _Sum(_Blocks):
    block, nothing = 32, complex(-0.0, -0.0)

    @property
    def carried_types(self) -> list[Type]:
        return self.types * 2

    def carry(self, firsts: Scalars) -> list[Scalar]:
        return [*firsts, firsts[0].like(0)]

    def advance(self, carried: Scalars, elements: Scalars) -> list[Scalar]:
        before, term = carried[0], elements[0] - carried[1]
        total = before + term
        return [total, excess(before, term, total, exact=True)]


class _LogSum(_Blocks):
    block, nothing = 8192, -math.inf  # each step rounds at the size of the total, so neither loop may be very long
    goes_abreast = False

    def __init__(self, scan: Scan, body: Region, is_wide: bool) -> None:
        super().__init__(scan, body, is_wide)
        self.types = [f32 if type.bits < 32 else type for type in self.types]

    def combine(self, totals: Scalars, elements: Scalars) -> list[Scalar]:
        (a,), (b,) = totals, elements
        return [(gap := a - b).is_nan().select(a + b, a.maximum(b) + (-abs(gap)).exp().log1p())]
