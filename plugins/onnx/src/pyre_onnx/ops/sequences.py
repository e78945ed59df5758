"""Sequences and optionals. A sequence of a known length is a list, and leaves nothing in the program."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import ceiling, is_symbolic, largest, smallest, zero
from pyre_onnx.operands import sizes
from pyre_onnx.rules import Node, rule
from pyre_onnx.values import Items, Ragged, Value, described
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    as_size,
    axis_of,
    concatenate,
    constant,
    positions,
    require,
    stack,
    take,
    where,
)

LONGEST = 256  # list, each of whose items makes the program larger


def known_number(x: Tensor) -> int | None:
    known = x.reshape(()).known
    return None if known is None or is_symbolic(known.item()) else int(known.item())


def length_of(items: Items) -> Size:
    return items.items.shape[0] if isinstance(items, Ragged) else len(items)


def evenly(stacked: Tensor) -> Ragged:
    count, *shape = stacked.shape
    return Ragged(stacked, constant(stacked.build, shape, np.int64, [count, len(shape)]), frozenset())


def ragged(items: Items) -> Ragged:
    """A list must not be empty."""
    return items if isinstance(items, Ragged) else _joined([evenly(x[None]) for x in items])


def _joined(parts: Sequence[Ragged]) -> Ragged:
    stacks = [part.items for part in parts]
    if len({(x.ndim, x.dtype) for x in stacks}) > 1:
        raise Error("the items of a sequence must have one rank and type, if a call decides its length or its order")
    shape, uneven = [], set[int]().union(*(part.uneven for part in parts))
    for axis, along in enumerate(zip(*(x.shape[1:] for x in stacks))):
        if len(set(along)) > 1:
            uneven.add(axis)
            shape.append(largest(*(size * (1 - zero(x.shape[0])) for x, size in zip(stacks, along))))
        else:
            shape.append(along[0])
    padded = [tensors.pad(x, [(0, new - old) for new, old in zip(shape, x.shape[1:])]) for x in stacks]
    return Ragged(concatenate(padded), concatenate([part.shapes for part in parts]), frozenset(uneven))


def _chosen(whole: Ragged, at: Tensor) -> Ragged:
    return Ragged(take(whole.items, at), take(whole.shapes, at), whole.uneven)


def _index(position: Tensor, count: int, beyond: int = 0) -> int | None:
    if (at := known_number(position)) is not None and not -count <= at < count + beyond:
        raise Error(f"a sequence of {count} tensors has no position {at}")
    return at if at is None or at >= 0 else at + count


def _check_types(items: Sequence[Tensor]) -> None:
    if odd := [x for x in items if x.dtype != items[0].dtype]:
        raise Error(f"a sequence cannot hold both {described(items[0])} and {described(odd[0])}")


@rule("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> Items:
    return []


@rule("SequenceConstruct")
def sequence_construct(*items: Tensor) -> Items:
    return list(items)


@rule("SequenceLength")
def sequence_length(items: Items, *, node: Node) -> Tensor:
    return constant(node.build, length_of(items), np.int64)


@rule("SequenceAt")
def sequence_at(items: Items, position: Tensor) -> Tensor:
    if isinstance(items, list) and (index := _index(position, len(items))) is not None:
        return items[index]
    if length_of(items) == 0:
        raise Error("the sequence is empty")
    whole, at = ragged(items), positions(position.reshape(()), length_of(items))
    item, shape = whole.items[at], whole.shapes[at] if whole.uneven else whole.shapes
    return item.box([0] * item.ndim, [as_size(shape[i]) if i in whole.uneven else n for i, n in enumerate(item.shape)])


@rule("SequenceInsert")
def sequence_insert(items: Items, x: Tensor, position: Tensor | None = None) -> Items:
    count = length_of(items)
    if isinstance(items, list):
        _check_types([*items[:1], x])
        if (index := count if position is None else _index(position, count, 1)) is not None:
            return [*items[:index], x, *items[index:]]
    whole = _joined([ragged(items), ragged([x])]) if items else ragged([x])
    if position is None:
        return whole
    at = position.reshape(()).astype(np.int64)
    at, new = positions(where(at < 0, at + count, at), count + 1, negative=False), _counting(count + 1, x)
    return _chosen(whole, where(new == at, count, where(new > at, new - 1, new)))


@rule("SequenceErase")
def sequence_erase(items: Items, position: Tensor | None = None, *, node: Node) -> Items:
    position, count = constant(node.build, -1, np.int64) if position is None else position, length_of(items)
    if isinstance(items, list) and (index := _index(position, count)) is not None:
        return items[:index] + items[index + 1 :]
    if count == 0:
        raise Error("the sequence is empty")
    at, new = positions(position.reshape(()).astype(np.int64), count), _counting(largest(count - 1, 0), position)
    rest = _chosen(ragged(items), where(new < at, new, new + 1))
    shape = [
        as_size(rest.shapes[:, axis].max().maximum(0)) if axis in rest.uneven else size
        for axis, size in enumerate(rest.items.shape[1:])
    ]
    return Ragged(rest.items.box([0] * rest.items.ndim, [length_of(rest), *shape]), rest.shapes, rest.uneven)


def _counting(count: Size, like: Tensor) -> Tensor:
    return arange(count, like=like, dtype=np.int64)


@rule("SplitToSequence")
def split_to_sequence(x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> Items:
    size = x.shape[axis := axis_of(axis, x.ndim)]
    if split is None:
        stacked = (x.unsqueeze(axis + 1) if keepdims else x).moveaxis(axis, 0)
        return [stacked[i] for i in range(size)] if _is_short(size) else evenly(stacked)
    if split.ndim > 1:
        raise Error(f"its split must be a scalar or a list, not {described(split)}")
    if not split.ndim:
        if (step := as_size(split)) == 0 or (not is_symbolic(step) and step < 0):
            raise Error(f"cannot split into pieces of size {step}")
        require(split > 0, "the pieces must not be empty")
        if _is_short(count := ceiling(size, largest(step, 1))):
            return tensors.split(x, [smallest(step, size - i * step) for i in range(count)], axis)
        return _pieces(x, (size - _counting(count, x) * step).minimum(step), axis)
    lengths = split.astype(np.int64)
    require(lengths >= 0, "the size of a piece is negative")
    require(lengths.sum() == size, "the sizes of the pieces do not add up to that of the whole")
    if _is_short(count := split.shape[0]):
        return tensors.split(x, sizes(lengths), axis)
    if (each := _fill_of(split)) is None:
        return _pieces(x, lengths, axis)
    return evenly(x.reshape([*x.shape[:axis], count, each, *x.shape[axis + 1 :]]).moveaxis(axis, 0))


def _fill_of(x: Tensor) -> int | None:
    """The number in all its places. PyTorch splits by a fill of ones, and counts on the pieces' sizes being known."""
    op = x.value.made_by("stablehlo.broadcast_in_dim")
    fill = op.operands[0].constant if op else None
    return fill.item() if fill is not None and fill.size == 1 else None


def _is_short(count: Size) -> bool:
    return not is_symbolic(count) and count <= LONGEST


def _pieces(x: Tensor, lengths: Tensor, axis: int) -> Ragged:
    starts = tensors.cumulative(lengths, "sum", 0) - lengths
    items = take(x, starts[:, None] + _counting(as_size(lengths.max().maximum(0)), x), axis).moveaxis(axis, 0)
    shapes = where(_counting(x.ndim, x) == axis, lengths[:, None], evenly(items).shapes)
    return Ragged(items, shapes, frozenset([axis]))


def stacked(whole: Ragged, but: int | None = None) -> Tensor:
    """Its items, which must have one shape, except along one axis."""
    for axis in sorted(whole.uneven - {but}):
        require(whole.shapes[:, axis] == whole.items.shape[axis + 1], "the tensors to be joined differ in shape")
    return whole.items


@rule("ConcatFromSequence")
def concat_from_sequence(items: Items, *, axis: int, new_axis: int = 0) -> Tensor:
    if length_of(items) == 0:
        raise Error("the sequence is empty")
    if isinstance(items, list):
        join: Callable[[Sequence[Tensor], int], Tensor] = stack if new_axis else concatenate
        return join(items, axis)
    if new_axis:
        return stacked(items).moveaxis(0, axis)
    count, *shape = items.items.shape
    size = shape[axis := axis_of(axis, len(shape))]
    padded = stacked(items, axis).moveaxis(0, axis).reshape([*shape[:axis], count * size, *shape[axis + 1 :]])
    if axis not in items.uneven:
        return padded
    is_filled = _counting(size, padded) < items.shapes[:, axis, None]
    return take(padded, tensors.nonzero(is_filled.reshape([count * size]))[0], axis)


@rule("Optional")
def optional(x: Value = None, *, type: object = None) -> Value:
    return x


@rule("OptionalHasElement")
def optional_has_element(x: Value = None, *, node: Node) -> Tensor:
    return constant(node.build, x is not None, bool)


@rule("OptionalGetElement")
def optional_get_element(x: Value) -> Value:
    if x is None:
        raise Error("the optional is empty")
    return x
