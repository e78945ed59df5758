"""Lowers the reduce that finds where a row's extreme is, as JAX writes argmax and argmin."""

from __future__ import annotations

import numpy as np

from pyre.ir import Builder, Patterns, Region, Value, i32, i64
from pyre.ir.sizes import is_symbolic, largest, typical
from pyre_stablehlo.lower.scalars import element
from pyre_stablehlo.ops.reductions import Reduce
from pyre_stablehlo.ops.regions import computes
from pyre_stablehlo.ops.shapes import BroadcastInDim, Iota
from pyre_std import structured
from pyre_std.numerics import native
from pyre_std.scalar import Scalar

patterns = Patterns()

_LONG_ROW = 32  # shorter rows are quicker side by side, one in each lane
_EXTREMES = {"GT": Scalar.maximum, "LT": Scalar.minimum}


@patterns(Reduce)
def lower_search(op: Reduce, build: Builder) -> list[Value] | None:
    """Find the extreme, then the least index that holds it. Unlike one pass that tracks both, these vectorise."""
    if len(op.inputs) != 2 or op.results[0].uses:  # which of two equal zeros is kept would differ
        return None
    if not all(input.type.sized and input.type.count for input in op.inputs):
        return None
    x, indices = op.inputs
    shape, axis = x.type.sizes, x.type.rank - 1
    direction = next((d for d in _EXTREMES if _searches(op.body, d)), None)
    if not direction or list(op.dimensions) != [axis] or not _LONG_ROW <= typical(shape[axis]) < 1 << 31:
        return None
    if indices.type.element not in (i32, i64) or not _counts_along_rows(indices):
        return None
    promotes = any(input.type.element is not result.type.element for input, result in zip(op.inputs, op.results))
    if promotes or not _starts_from_nothing(op, direction):
        return None

    def first_match(at: list[Scalar], x: Scalar, best: Scalar, first: Scalar) -> Scalar:
        x = x.widened()
        matches = (x == best) | x.is_nan() if x.type.is_float else x == best
        return first.minimum(matches.select(at[axis].convert(first.type), shape[axis]))

    start, dims = element(build, op.inits[0]).widened(), structured.loops(len(shape))
    (best,) = structured.reduce(build, [x], [axis], [start], lambda x, best: _EXTREMES[direction](best, x.widened()))
    outputs = [(structured.fill(build, largest(shape[axis] - 1, 0), op.results[1].type), dims[:axis])]
    (first,) = structured.generic(build, shape, [(x, dims), (best, dims[:axis])], outputs, first_match, indexed=True)
    return [structured.convert(build, best, x.type.element), first]


def _searches(reducer: Region, direction: str) -> bool:
    """Whether it keeps `a` at `i` against `b` at `j` if `a` wins, or is a NaN, or is equal and comes first."""
    a, i, b, j = reducer.arguments
    wins = "or", (direction, a, b), ("NE", a, a)
    stays = "or", wins, ("and", ("EQ", a, b), ("LT", i, j))
    return all(map(computes, reducer.yielded, [("select", wins, a, b), ("select", stays, i, j)]))


def _counts_along_rows(indices: Value) -> bool:
    """Whether it is an iota along its last dimension, or what folding has made of one."""
    length, last = indices.type.sizes[-1], indices.type.rank - 1
    if (broadcast := indices.producer(BroadcastInDim)) and list(broadcast.dimensions[-1:]) == [last]:
        indices = broadcast.operand
    if iota := indices.producer(Iota):
        return iota.dimension == indices.type.rank - 1 and indices.type.shape[-1] == length
    if indices.constant is None or is_symbolic(length):
        return False
    return bool(np.all(indices.constant == np.arange(length)))


def _starts_from_nothing(op: Reduce, direction: str) -> bool:
    """Whether the inits are a value that beats no element, and the first index."""
    (value, index), type = (init.constant for init in op.inits), op.inputs[0].type.element
    if value is None or index is None or not (type.is_float or (type.is_integer and type.bits >= 8)):
        return False
    least, most = (-np.inf, np.inf) if type.is_float else (np.iinfo(type.dtype).min, np.iinfo(type.dtype).max)
    return bool(native(value) == (least if direction == "GT" else most) and index == 0)
