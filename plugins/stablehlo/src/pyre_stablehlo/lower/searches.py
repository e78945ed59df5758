"""Lowers the reduce that finds where a row's extreme is, however argmax and argmin are spelled.

A reducer that only compares and chooses its arguments treats all numbers alike that are in the same order, so a few
pairs tell all that it does.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from pyre.ir import Array, Builder, Region, Value, i32, i64
from pyre.ir.sizes import typical
from pyre_stablehlo.lower.counters import counts_along
from pyre_stablehlo.ops.constraints import is_quantized
from pyre_stablehlo.ops.elementwise import Compare
from pyre_stablehlo.ops.reductions import Reduce
from pyre_stablehlo.ops.regions import is_pointwise
from pyre_std import structured
from pyre_std.algorithms import first_extreme
from pyre_std.numerics import native

_CHOICES = {f"stablehlo.{name}" for name in ("compare", "select", "maximum", "minimum")}
_LOGIC = {f"stablehlo.{name}" for name in ("and", "or", "xor", "not")}


def lower_search(op: Reduce, build: Builder) -> list[Value] | None:
    """Only where the extreme itself is not used, since which of two equal zeros is kept would differ."""
    if len(op.inputs) != 2 or len(op.dimensions) != 1 or op.results[0].uses:
        return None
    if any(is_quantized(x.type) or not (x.type.sized and x.type.count) for x in op.inputs):
        return None
    (x, indices), (axis,) = op.inputs, op.dimensions
    if indices.type.element not in (i32, i64) or typical(x.type.sizes[axis]) >> 31 or not counts_along(indices, axis):
        return None
    promotes = any(input.type.element is not result.type.element for input, result in zip(op.inputs, op.results))
    if promotes or not _only_chooses(op.body):
        return None
    for greatest in (True, False):
        if _starts_from_nothing(op, greatest) and _searches(op.body, greatest):
            first = first_extreme(build, x, axis, indices.type.element, greatest=greatest)
            return [structured.empty(build, op.results[0].type), first]
    return None


def _only_chooses(reducer: Region) -> bool:
    """Whether it compares elements with elements and positions with positions, and yields one of each."""
    kinds: dict[Value, int | None] = {value: i % 2 for i, value in enumerate(reducer.arguments)}  # None for an answer
    *ops, _ = reducer.block
    for op in ops:
        taken = [kinds.get(value, -1) for value in op.operands]
        if op.name == "stablehlo.select" and taken[0] is None:
            taken = taken[1:]
        if len(set(taken)) != 1 or op.name not in (_CHOICES | _LOGIC if taken[0] is None else _CHOICES) or -1 in taken:
            return False
        if isinstance(op, Compare) and op.compare_type == "TOTALORDER":
            return False
        kinds[op.result] = None if isinstance(op, Compare) else taken[0]
    return is_pointwise(reducer) and [kinds.get(value, -1) for value in reducer.yielded] == [0, 1]


def _searches(reducer: Region, greatest: bool) -> bool:
    """Whether a later element takes over just if it is more extreme, or is the first NaN."""
    types = [argument.type for argument in reducer.arguments]
    numbers = [0, 1, math.nan] if types[0].is_float else [0, 1]
    a, b, j = np.array(list(itertools.product(numbers, numbers, [0, 1]))).T  # the first element has the init's position
    known: dict[Value, Array] = {
        value: x.astype(type.dtype) for value, x, type in zip(reducer.arguments, (a, 0 * j, b, j), types)
    }
    for op in list(reducer.block)[:-1]:
        known[op.result] = np.asarray(op.evaluate(*(known[value] for value in op.operands)))
    best, first = (native(known[value]).astype(float) for value in reducer.yielded)
    wins = (b > a if greatest else b < a) | (np.isnan(b) & ~np.isnan(a))
    return np.array_equal(best, np.where(wins, b, a), equal_nan=True) and np.array_equal(first, wins * j)


def _starts_from_nothing(op: Reduce, greatest: bool) -> bool:
    """Whether the inits are a value that beats no element, and the first index."""
    (value, index), type = (init.constant for init in op.inits), op.inputs[0].type.element
    if value is None or index is None or not (type.is_float or type.is_bool or (type.is_integer and type.bits >= 8)):
        return False
    if type.is_bool:
        return bool(value != greatest and index == 0)
    least, most = (-np.inf, np.inf) if type.is_float else (np.iinfo(type.dtype).min, np.iinfo(type.dtype).max)
    return bool(native(value) == (least if greatest else most) and index == 0)
