"""Operators that keep some of their input, so that the size of the result comes from data."""

from __future__ import annotations

import math

import numpy as np

from pyre import Error
from pyre.ir.sizes import at_most, is_symbolic, largest, smallest
from pyre_onnx.rules import Node, rule
from pyre_onnx.values import described
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    as_size,
    axis_of,
    concatenate,
    constant,
    nonzero,
    sort,
    stack,
    take,
    where,
    while_loop,
)

_SAMPLE = 64  # scores, from which the edges of the bands are chosen
_FIRST_BAND = 192  # boxes, roughly


@rule("NonZero")
def non_zero(x: Tensor) -> Tensor:
    if not x.ndim:
        return stack(nonzero(x[None])).astype(np.int64)[:0]
    return stack(nonzero(x)).astype(np.int64)


@rule("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    if condition.ndim != 1:
        raise Error(f"its condition must have rank 1, not be {described(condition)}")
    x, axis = (x.reshape([x.size]), 0) if axis is None else (x, axis_of(axis, x.ndim))
    return take(x, nonzero(condition[: x.shape[axis]])[0], axis)


@rule("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    x, axis = (x.reshape([x.size]), 0) if axis is None else (x, axis_of(axis, x.ndim))
    items = x.moveaxis(axis, 0)
    count, width = items.shape[0], np.prod(items.shape[1:], dtype=object)
    rows, order = items.reshape([count, width]), arange(count, like=x)

    def by_column(k: Tensor, order: Tensor) -> list[Tensor]:
        """Stable sorts from the last column to the first put the rows in order."""
        return [take(order, sort(take(rows[:, width - 1 - k], order))[1])]

    (order,) = [sort(rows[:, 0])[1]] if width == 1 else tensors.repeat(width, by_column, order)
    a, b = take(rows, order), take(rows, take(order, arange(count, like=x) - 1))
    is_new = ((a != b) & ~(a.isnan() & b.isnan())).any(1) | (arange(count, like=x) == 0)
    (starts,) = nonzero(is_new)
    firsts, counts = take(order, starts), concatenate([starts, constant(x.build, [count], starts.element)])[1:] - starts
    groups = tensors.cumulative(is_new.astype(order.element), "sum", 0) - 1
    if not sorted:
        firsts, earliest = sort(firsts)
        counts, groups = take(counts, earliest), take(_placed(arange(firsts.size, like=x), earliest), groups)
    return take(x, firsts, axis), *(each.astype(np.int64) for each in (firsts, _placed(groups, order), counts))


def _placed(x: Tensor, places: Tensor) -> Tensor:
    return tensors.scatter(tensors.full_like(x, 0), [places], [0], x)


@rule("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
    *,
    center_point_box: int = 0,
    node: Node,
) -> Tensor:
    pairs = zip((*boxes.shape[:2], *boxes.shape[2:]), (*scores.shape[::2], 4))
    if (boxes.ndim, scores.ndim) != (3, 3) or any(a != b and not is_symbolic(a, b) for a, b in pairs):
        raise Error(f"the boxes {described(boxes)} do not fit the scores {described(scores)}")
    most, overlap, least_score = (
        None if x is None or x.size == 0 else x.reshape(()) for x in (most, overlap, least_score)
    )
    images, classes, count = scores.shape
    if most is None or scores.size == 0:
        return constant(node.build, 0, np.int64, [0, 3])
    limit = constant(node.build, 0, boxes.element) if overlap is None else overlap
    tensors.require((limit >= 0) & (limit <= 1), "iou_threshold must be from 0 to 1")
    is_open = most.known is None or at_most(1 << 31, most.known.item())
    room = count if is_open else smallest(largest(as_size(most), 0), count)
    if room == 0:
        return constant(node.build, 0, np.int64, [0, 3])
    a, b = tensors.split(boxes.reshape([images, count, 4]).transposed, [2, 2], 1)
    corners = concatenate([a - b / 2, a + b / 2] if center_point_box else [a.minimum(b), a.maximum(b)], 1)

    def of_class(row: Tensor, kept: Tensor) -> list[Tensor]:
        own = scores.reshape([images * classes, count])[row]
        passed = arange(count, like=own) if least_score is None else nonzero(own > least_score)[0]
        edges = take(corners[row / largest(classes, 1)], passed, 1)
        best = _best_apart(edges, take(own, passed), limit, most)
        return [kept.put_box([row, 0], take(passed, best).astype(np.int32)[None])]

    (kept,) = tensors.repeat(images * classes, of_class, constant(node.build, -1, np.int32, [images * classes, room]))
    rows, slots = nonzero(kept >= 0)
    found = [rows / largest(classes, 1), rows.fmod(largest(classes, 1)), tensors.gather(kept, [rows, slots], [0, 1])]
    return stack(found, 1).astype(np.int64)


def _best_apart(boxes: Tensor, scores: Tensor, limit: Tensor, most: Tensor) -> Tensor:
    """The boxes that are kept. The best usually suffice, so they are searched one band of scores at a time."""
    build, count = scores.build, scores.size

    def of_band(taken: Tensor, rank: Tensor, is_open: Tensor, kept: Tensor) -> list[Tensor]:
        sample = take(scores, arange(_SAMPLE, like=build, dtype=np.int64) * count / _SAMPLE)
        is_later = scores < where((sample[:, None] < sample).astype(np.int32).sum(1) >= rank, sample, -math.inf).max()
        (band,) = nonzero(is_open & ~is_later)
        edges, own = take(boxes, band, 1), take(scores, band)

        def suppress(k: Tensor, is_left: Tensor) -> list[Tensor]:
            return [is_left & ~_overlaps(edges, boxes[:, kept[k], None], limit)]

        def keep_best(taken: Tensor, is_left: Tensor, kept: Tensor) -> list[Tensor]:
            best = tensors.argmax(is_left & ((own == where(is_left, own, -math.inf).max()) | own.isnan()), 0)
            is_left &= ~_overlaps(edges, edges[:, best, None], limit) & (arange(band.size, like=best) != best)
            return [taken + 1, is_left, kept.put(taken, band[best])]

        (is_left,) = tensors.repeat(taken, suppress, constant(build, True, bool, band.shape))
        taken, _, kept = while_loop(lambda n, is_left, _: (n < most) & is_left.any(), keep_best, taken, is_left, kept)
        return [taken, 2 * rank, is_open & is_later, kept]

    first_rank = constant(build, _SAMPLE * _FIRST_BAND // (count + 1) + 1, np.int32)
    start = first_rank, constant(build, True, bool, [count]), constant(build, 0, np.int32, [count])
    taken, *_, kept = while_loop(
        lambda n, _, is_open, __: (n < most) & is_open.any(), of_band, constant(build, 0, np.int64), *start
    )
    return kept.box([0], [as_size(taken)])


def _overlaps(a: Tensor, b: Tensor, limit: Tensor) -> Tensor:
    """Of boxes whose rows are the two low edges and the two high ones."""
    height, width = (a[i + 2].minimum(b[i + 2]) - a[i].maximum(b[i]) for i in (0, 1))
    first, second = ((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b))
    return (height > 0) & (width > 0) & (height * width / (first + second - height * width) > limit)
