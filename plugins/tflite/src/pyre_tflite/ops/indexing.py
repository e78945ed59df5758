"""Slices, and reads and writes at computed places."""

from __future__ import annotations

import math

import numpy as np

from pyre import Error
from pyre.ir import i1, i32
from pyre_tflite.quantized import real
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor, where

_LONGEST = 1 << 24  # of an axis whose positions are listed


def _positions(x: Tensor, count: int) -> Tensor:
    if count > _LONGEST:
        raise Error(f"it cannot index an axis of {count}")
    return x.emitter.constant(np.arange(int(count)), i32)


def _element(vector: Tensor, position: int) -> Tensor:
    return vector.reshape(-1).part(0, position, 1).astype(i32)


@rule("SLICE")
def slice_(node: Node, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    for axis, count in enumerate(size.integers("size", x.ndim)):
        if (start := _element(begin, axis)).known is not None:
            (first,) = start.integers("begin")
            x = x.part(axis, first, x.shape[axis] - first if count == -1 else count)
        elif count not in (-1, x.shape[axis]):
            x = x.take(start + _positions(x, count), axis)
        elif count == -1 and node.out.shape[axis : axis + 1] != x.shape[axis : axis + 1]:
            raise Error("it needs a constant begin to reach to the end of an axis")
    return x


def _every(x: Tensor, axis: int, taken: range) -> Tensor:
    if not taken:
        raise Error("it takes no element, but a tensor cannot be empty")
    first, last = sorted((taken[0], taken[-1]))
    x, step = x.part(axis, first, last - first + 1), abs(taken.step)
    if step > 1 and len(taken) > 1:
        rows = x.pad_axis(axis, 0, step - 1).reshape(*x.shape[:axis], len(taken), step, *x.shape[axis + 1 :])
        x = rows.part(axis + 1, 0, 1).squeeze([axis + 1])
    return x.flip(axis) if taken.step < 0 else x


@rule("STRIDED_SLICE")
def strided_slice(node: Node, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    """Python's indexing, with a mask for each of its other forms. Only a single index may be computed."""
    steps, axis = strides.integers("strides"), 0
    for i, step in enumerate(steps):
        has = {
            name for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis") if node[f"{name}_mask"] >> i & 1
        }
        if "ellipsis" in has:
            axis = x.ndim - sum(not node["new_axis_mask"] >> j & 1 for j in range(i + 1, len(steps)))
        elif "new_axis" in has:
            x, axis = x.unsqueeze(axis), axis + 1
        elif not step or not 0 <= axis < x.ndim:
            raise Error(f"it cannot have the strides {steps} for this tensor")
        elif "shrink_axis" in has:
            at = _element(begin, i) * ("begin" not in has)
            at = where(at < 0, at + int(x.shape[axis]), at)
            x = (x.take(at, axis) if at.known is None else x.part(axis, at.integers("begin")[0], 1)).squeeze([axis])
        else:
            start, stop = (
                None if name in has else _element(y, i).integers(name)[0]
                for name, y in (("begin", begin), ("end", end))
            )
            stop = stop + (start or 0) if node["offset"] and stop is not None else stop
            if (start, stop, step) != (None, None, 1):
                x = _every(x, axis, range(int(x.shape[axis]))[start:stop:step])
            axis += 1
    return x


@rule("GATHER")
def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    batch = node["batch_dims"]
    return x.take(indices, node["axis"], batch + indices.ndim if batch < 0 else batch)


@rule("EMBEDDING_LOOKUP")
def embedding_lookup(node: Node, indices: Tensor, table: Tensor) -> Tensor:
    return (real(table) if node.out.element.is_float else table).take(indices)


@rule("GATHER_ND")
def gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    if (depth := indices.shape[indices.axis(-1)]) > x.ndim:
        raise Error(f"it has {depth} indices for a tensor of rank {x.ndim}")
    strides = [int(math.prod(x.shape[axis + 1 : depth])) for axis in range(depth)]
    rows = (indices.astype(i32) * strides).reduce("sum", [-1]).squeeze([-1])
    return x.reshape(-1, *x.shape[depth:]).take(rows)


@rule("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(node: Node, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    inside = node.emitter.constant(True, i1)
    for axis, (size, length) in enumerate(zip(x.shape, update.ranked(x.ndim))):
        if size != length:
            at = _positions(x, size) - _element(starts, axis).clip(0, int(size - length))
            inside &= ((at >= 0) & (at < length)).reshape(size, *[1] * (x.ndim - 1 - axis))
            update = update.take(at, axis)
    return where(inside, update, x)
