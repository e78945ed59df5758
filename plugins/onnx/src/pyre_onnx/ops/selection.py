"""Operators that keep some of their input, so that the size of the result comes from data."""

from __future__ import annotations

import numpy as np

from pyre import Error
from pyre.ir.sizes import at_most, is_symbolic, largest, smallest
from pyre_onnx.operands import axis_of
from pyre_onnx.rules import Node, rule
from pyre_onnx.values import described
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import Tensor, arange, as_size, concatenate, constant, nonzero, sort, stack, take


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
    """Each class of each image takes only its boxes that score enough, which are few."""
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
        candidates = arange(count, like=own) if least_score is None else nonzero(own > least_score)[0]
        ranked = take(candidates, sort(take(own, candidates), descending=True)[1])
        edges = take(corners[row / largest(classes, 1)], ranked, 1)

        def keep_best(taken: Tensor, is_left: Tensor, kept: Tensor) -> list[Tensor]:
            best = tensors.argmax(is_left, 0)
            is_left &= ~_overlaps(edges, edges[:, best, None], limit) & (arange(ranked.size, like=best) > best)
            return [taken + 1, is_left, kept.put((row, taken), ranked[best])]

        start = constant(node.build, 0, np.int64), constant(node.build, True, bool, ranked.shape), kept
        return tensors.while_loop(lambda taken, is_left, _: (taken < most) & is_left.any(), keep_best, *start)[2:]

    (kept,) = tensors.repeat(images * classes, of_class, constant(node.build, -1, np.int32, [images * classes, room]))
    rows, slots = nonzero(kept >= 0)
    found = [rows / largest(classes, 1), rows.fmod(largest(classes, 1)), tensors.gather(kept, [rows, slots], [0, 1])]
    return stack(found, 1).astype(np.int64)


def _overlaps(a: Tensor, b: Tensor, limit: Tensor) -> Tensor:
    """Of boxes whose rows are the two low edges and the two high ones."""
    height, width = (a[i + 2].minimum(b[i + 2]) - a[i].maximum(b[i]) for i in (0, 1))
    first, second = ((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b))
    return (height > 0) & (width > 0) & (height * width / (first + second - height * width) > limit)
