"""Where the extreme of each row is."""

from __future__ import annotations

import math

from pyre.ir import Builder, Type, Value, f32, i32
from pyre.ir.sizes import largest, typical
from pyre_std import structured
from pyre_std.scalar import Scalar

_LONG_ROW = 16  # shorter rows are quicker side by side, one in each lane
_MANY_ROWS = 8


def first_extreme(
    build: Builder, x: Value, axis: int, type: Type, *, greatest: bool, skips_nans: bool = False
) -> Value:
    """The first position along `axis` of the greatest element, or of the least, as a `type`.

    A NaN is more extreme than any number. With `skips_nans` it is less so. A row without elements gives 0.
    """
    shape, dims = x.type.sizes, structured.loops(x.type.rank)
    kept, counter = [*dims[:axis], *dims[axis + 1 :]], type if type.bits > 32 else i32
    start = _weakest(build, x.type.element, greatest, skips_nans)

    def filled(value: Scalar) -> tuple[Value, structured.Position]:
        return structured.fill(build, value, value.type.with_shape(shape[:axis] + shape[axis + 1 :])), kept

    def track(at: list[Scalar], x: Scalar, best: Scalar, first: Scalar) -> list[Scalar]:
        x = x.widened()
        wins = x > best if greatest else x < best
        if x.type.is_float:
            wins |= best.is_nan() & ~x.is_nan() if skips_nans else x.is_nan() & ~best.is_nan()
        return [wins.select(x, best), wins.select(at[axis].convert(counter), first)]

    def extreme(x: Scalar, best: Scalar) -> Scalar:
        if x.type.is_float and skips_nans:
            return best.apply("arith.maxnumf" if greatest else "arith.minnumf", x.widened())
        return best.maximum(x.widened()) if greatest else best.minimum(x.widened())

    def match(at: list[Scalar], x: Scalar, best: Scalar, first: Scalar) -> Scalar:
        matches = x.widened() == best
        if x.type.is_float:
            matches |= (best if skips_nans else x.widened()).is_nan()
        return first.minimum(matches.select(at[axis].convert(counter), shape[axis]))

    if typical(shape[axis]) < _LONG_ROW or typical(math.prod(shape[axis + 1 :])) >= _MANY_ROWS:
        outputs = [filled(start), filled(Scalar.constant(build, 0, counter))]
        _, first = structured.generic(build, shape, [(x, dims)], outputs, track, indexed=True)
    else:  # unlike one pass that tracks both, two passes vectorise along a row
        (best,) = structured.generic(build, shape, [(x, dims)], [filled(start)], extreme)
        last = filled(Scalar.constant(build, largest(shape[axis] - 1, 0), counter))
        (first,) = structured.generic(build, shape, [(x, dims), (best, kept)], [last], match, indexed=True)
    return structured.convert(build, first, type)


def _weakest(build: Builder, type: Type, greatest: bool, skips_nans: bool) -> Scalar:
    """What beats no element."""
    if type.is_float:
        return Scalar.constant(
            build, math.nan if skips_nans else -math.inf if greatest else math.inf, f32 if type.bits < 32 else type
        )
    least = 0 if type.is_unsigned or type.is_bool else -1 << type.bits - 1
    return Scalar.constant(build, least if greatest else least + (1 << type.bits) - 1, type)
