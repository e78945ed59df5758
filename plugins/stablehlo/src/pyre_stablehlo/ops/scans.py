"""Cumulative ops: the sliding windows that all reach one end of a dimension, and so need only one pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import Array, Op, Region, f64
from pyre.ir.sizes import at_most
from pyre_stablehlo.ops.attributes import Axes
from pyre_stablehlo.ops.regions import accumulator, apply, combiners, computes, doubled, is_float_sum, is_pointwise
from pyre_stablehlo.ops.slicing import pad
from pyre_stablehlo.ops.windows import Window
from pyre_std.numerics import convert

_LONG = 16  # up to this length, vector code over the whole window is faster than one pass of scalar code

Arrays = Sequence[Array]
Combine = Callable[[Arrays, Arrays], Arrays]  # of totals and the elements that come next


def is_log_sum(region: Region) -> bool:
    """Whether it is `log(exp(a) + exp(b))` of real numbers, in the form that does not overflow."""
    if len(region.arguments) != 2 or not region.arguments[0].type.is_float:
        return False
    for a, b in (region.arguments, region.arguments[::-1]):
        gap = "subtract", a, b
        total = "add", ("maximum", a, b), ("log_plus_one", ("exponential", ("negate", ("abs", gap))))
        if computes(region.yielded[0], ("select", ("NE", gap, gap), ("add", a, b), total)):
            return True
    return False


@dataclass(frozen=True)
class Scan:
    """Once the input is padded by `low` and `high`, each result combines one more element of it along `axis`.

    The rest of a window of `size` is padding. That matters only if the init value changes when combined with itself.
    """

    axis: int
    reverse: bool
    size: int
    low: Axes
    high: Axes

    @staticmethod
    def of(window: Window, sizes: Sequence[int], shape: Sequence[int]) -> Scan | None:
        size = math.prod(sizes)
        plain = set(window.strides + window.dilations + window.base_dilations) == {1}
        if at_most(size, _LONG) or size not in sizes or not plain:
            return None
        axis, places = sizes.index(size), window.count(tuple(shape), tuple(sizes))
        if not all(places) or not at_most(places[axis] or 0, size):
            return None
        for reverse in (False, True):
            low, high = edges = [list(edge) for edge in window.pads[:2]]
            edges[reverse][axis] -= size - 1
            if at_most(0, edges[reverse][axis]):
                return Scan(axis, reverse, size, tuple(low), tuple(high))
        return None

    def run(self, frame: Frame, body: Region, inputs: Arrays, inits: Arrays) -> list[Array]:
        order, none = slice(None, None, -1 if self.reverse else 1), (0,) * len(self.low)
        padded = (pad(input, init, self.low, self.high, none) for input, init in zip(inputs, inits))
        rows = [np.moveaxis(array, self.axis, 0)[order] for array in padded]

        def combine(totals: Arrays, elements: Arrays) -> Arrays:
            arrays = [*elements, *totals] if self.reverse else [*totals, *elements]
            return apply(frame, body, np.broadcast_arrays(*arrays))

        def running(rows: Arrays) -> Arrays:
            if ops := combiners(body):
                return list(map(_running_op, ops, rows))
            if is_log_sum(body):
                return [convert(np.logaddexp.accumulate(convert(rows[0], f64)), body.yielded[0].type.element)]
            return _running_body(combine, rows, at_once=is_pointwise(body))

        if all(map(np.array_equal, combine(inits, inits), inits)):
            for array, first in zip(rows, combine(inits, [array[:1] for array in rows])):
                array[:1] = first.copy()
            totals = running(rows)
        else:
            repeated = running([np.broadcast_to(init, (self.size, *(1 for _ in none[1:]))) for init in inits])
            totals = combine([array[::-1][: len(rows[0])] for array in repeated], running(rows))
        return [np.moveaxis(total[order], 0, self.axis) for total in totals]


def _running_op(op: Op, rows: Array) -> Array:
    type = op.result.type.element
    if is_float_sum(op):
        return convert(np.add.accumulate(convert(rows, doubled(type))), type)
    if op.name == "stablehlo.multiply" and not type.is_integer:  # in pairs, a part could overflow and meet a zero
        return convert(np.multiply.accumulate(convert(rows, accumulator(op))), type)
    return _in_pairs(lambda totals, elements: [op.evaluate(*totals, *elements)], [rows])[0]


def _running_body(combine: Combine, rows: Arrays, *, at_once: bool) -> Arrays:
    """Row after row. Pairs are far quicker where the body takes whole arrays, and serve if they give the same."""
    if at_once:
        totals = _in_pairs(combine, rows)
        stepped = combine([total[:-1] for total in totals], [array[1:] for array in rows])
        if all(step.tobytes() == total[1:].tobytes() for step, total in zip(stepped, totals)):
            return totals
    totals = [np.array(array) for array in rows]
    for i in range(1, len(rows[0])):
        for total, row in zip(totals, combine([t[i - 1, ...] for t in totals], [array[i, ...] for array in rows])):
            total[i] = row
    return totals


def _in_pairs(combine: Combine, rows: Arrays) -> Arrays:
    """The running totals of an associative function. Those of the pairs of rows are every other one."""
    totals = [np.array(array) for array in rows]
    if len(rows[0]) > 1:
        odd = _in_pairs(combine, combine([array[:-1:2] for array in rows], [array[1::2] for array in rows]))
        even = combine([array[: (len(rows[0]) - 1) // 2] for array in odd], [array[2::2] for array in rows])
        for total, *halves in zip(totals, odd, even):
            total[1::2], total[2::2] = halves
    return totals
