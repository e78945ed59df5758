"""Lowers sort. With keys to order by, vector code finds the positions; any other comparator gets a merge sort.

Where only the first few of each row are used, as in a top-k, only those are found.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce
from itertools import dropwhile

from pyre.ir import Builder, Op, Size, Value, i1, i64
from pyre.ir.sizes import at_most, is_symbolic, largest, natural, symbols, typical
from pyre_stablehlo.lower.counters import counts_along
from pyre_stablehlo.lower.scalars import call
from pyre_stablehlo.lower.sorting.keys import Order, order_of
from pyre_stablehlo.lower.sorting.merging import merge_sort
from pyre_stablehlo.lower.sorting.runs import sort_words
from pyre_stablehlo.lower.sorting.selection import Rows, least
from pyre_stablehlo.lower.wide import are_countable
from pyre_stablehlo.lower.wide.merging import merge_at_once
from pyre_stablehlo.ops.constraints import is_quantized
from pyre_stablehlo.ops.regions import is_pointwise
from pyre_stablehlo.ops.slicing import Slice
from pyre_stablehlo.ops.sorting import Sort
from pyre_std import structured
from pyre_std.dialects.size import Bind, Require
from pyre_std.scalar import Scalar

_FEW = 32  # results, up to which a scalar core finds them one by one faster than it merges
_LONGEST = (1 << 31) - (1 << 14)  # of the rows whose positions are i32, with room for padding


def lower_sort(op: Sort, build: Builder, *, is_scalar: bool, is_wide: bool) -> list[Value] | None:
    if any(is_quantized(x.type) or not x.type.sized for x in op.inputs):
        return None
    shape = op.inputs[0].type.sizes
    axis = op.dimension % len(shape)
    if 0 in shape or at_most(shape[axis], 1):
        return list(op.inputs)
    others, keep = shape[:axis] + shape[axis + 1 :], _used(op, axis)
    inward = [*range(axis), *range(axis + 1, len(shape)), axis]
    rows = [
        structured.reshape(build, structured.transpose(build, x, inward), [math.prod(others), shape[axis]])
        for x in op.inputs
    ]
    merged, order = partial(_merged, op, rows, keep), order_of(op)
    if is_wide and are_countable(*rows) and is_pointwise(op.comparator):
        in_turn = None if order and order.allows_nans else merged
        ordered = merge_at_once(build, rows, keep, partial(_is_before, op), in_turn)
    elif not order or (is_scalar and not (at_most(keep, _FEW) and keep != shape[axis] and order.allows_nans)):
        ordered = merged(build)
    elif keep == shape[axis] and order.is_of_integers and not any(result.uses for result in op.results[1:]):
        ordered = [_integers(build, order, rows[0]), *rows[1:]]
    else:
        by_keys = partial(_by_keys, order, rows, [counts_along(x, axis) for x in op.inputs], keep, is_scalar)
        if order.allows_nans:
            ordered = by_keys(build)
        else:
            ordered = structured.if_else(build, _any_nan(build, order, rows), merged, by_keys)
    outward = [inward.index(dim) for dim in range(len(shape))]
    # With `keep`, they are shorter than the op's own results, but the slices that use them stay inside.
    return [structured.transpose(build, structured.reshape(build, x, [*others, keep]), outward) for x in ordered]


def _used(op: Sort, axis: int) -> Size:
    """How many elements of each row."""
    users = [user for result in op.results for user in result.uses]
    ends = [user.limit[axis] for user in users if isinstance(user, Slice)]
    is_known = users and len(ends) == len(users) and not _are_bound_later(ends, op)
    return largest(*ends) or 1 if is_known else op.inputs[0].type.sizes[axis]


def _are_bound_later(sizes: Sequence[Size], op: Op) -> bool:
    """Whether one of them comes from data that is looked at only after the op."""
    names = {symbol.name for symbol in symbols(*sizes)}
    later = dropwhile(lambda each: each is not op, op.parent.walk()) if names and op.parent else ()
    return any(isinstance(each, Bind) and each.symbol in names for each in later)


def _is_before(op: Sort, a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    return call(op.comparator, [x for pair in zip(a, b) for x in pair])[0]


def _merged(op: Sort, rows: list[Value], keep: Size, build: Builder) -> list[Value]:
    ordered = merge_sort(build, rows, op.comparator)
    return [structured.extract_slice(build, x, [0, 0], [x.type.sizes[0], keep]) for x in ordered]


def _any_nan(build: Builder, order: Order, rows: list[Value]) -> Scalar:
    def test(*elements: Scalar) -> Scalar:
        return elements[-1] | reduce(operator.or_, (key.is_nan() for key in order.values(elements[:-1])))

    return structured.extract(
        build, structured.reduce(build, rows, [0, 1], [Scalar.constant(build, False, i1)], test)[0]
    )


def _integers(build: Builder, order: Order, x: Value) -> Value:
    """Equal ones cannot be told apart, so they need no positions."""
    (key,), type = order.keys, order.type
    words = structured.elementwise(build, [x], x.type.with_element(type), lambda x: key.word(x.signed(), type))
    return structured.elementwise(
        build, [sort_words(build, [words], x.type.sizes[1])], x.type, partial(key.integer, x.type)
    )


def _by_keys(
    order: Order, rows: list[Value], are_positions: list[bool], keep: Size, is_scalar: bool, build: Builder
) -> list[Value]:
    count, length = rows[0].type.sizes
    positions = [value for i, value in enumerate(order.block.arguments) if are_positions[i // 2]]
    if order.keys[1:] and order.keys[-1].value in positions and not order.keys[-1].descending:
        order.keys.pop()  # a stable sort ends with it anyway
    type = order.type if typical(length) <= _LONGEST else i64
    if is_symbolic(fits := natural(_LONGEST - length)) and type is not i64:
        build.op(Require, condition=fits, message=f"cannot sort rows of more than {_LONGEST} elements")

    def words(elements: Sequence[Scalar], place: Scalar) -> list[Scalar]:
        return [*order.words(type, elements), place.convert(type)]

    found = least(build, Rows(rows, type, len(order.keys) + 1, words), keep, in_rounds=is_scalar)

    def take(source: Value, at: list[Scalar], position: Scalar) -> Scalar:
        return structured.extract(position.build, source, [at[0], position])

    return [
        structured.convert(build, found, x.type.element)
        if is_position
        else structured.elementwise(build, [found], x.type.with_shape([count, keep]), partial(take, x), indexed=True)
        for x, is_position in zip(rows, are_positions)
    ]
