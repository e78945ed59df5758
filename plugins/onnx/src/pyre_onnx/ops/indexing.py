"""Reading and writing at positions that a tensor holds."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir.sizes import is_symbolic, largest, natural, zero
from pyre_onnx.operands import check, is_known, one_of
from pyre_onnx.rules import Node, rule
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import Tensor, arange, as_size, axis_of, broadcast_to, full_like, positions, require, where

_COMBINERS = {
    "none": None,
    "add": operator.add,
    "mul": operator.mul,
    "max": Tensor.maximum,
    "min": Tensor.minimum,
    "mean": operator.add,
}


def _indices(indices: Tensor, size: int, *, negative: bool = True) -> Tensor:
    if not indices.type.is_integer or indices.type.is_bool:
        raise Error(f"its indices must be integers, but are {indices.type}")
    return positions(indices, size, negative=negative)


@rule("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    size = x.shape[axis := axis_of(axis, x.ndim)]
    if (run := _run(indices)) is None:
        return tensors.take(x, _indices(indices, size), axis)
    start = run + size * (1 - natural(run))
    check(x, natural(start) * natural(size - start - indices.size), "an index is out of range for the size {0}", size)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    box = x.box([start if i == axis else 0 for i in range(x.ndim)], [*before, indices.size, *after])
    return box.reshape([*before, *indices.shape, *after])


def _run(indices: Tensor) -> int | None:
    """The first of known indices that count up by one, and so are a slice."""
    if indices.known is None or not indices.size or not indices.type.is_integer:
        return None
    flat = indices.known.reshape(-1)
    if len(flat) == 1 or (is_known(indices) and (np.diff(flat) == 1).all() and (flat[0] < 0) == (flat[-1] < 0)):
        return flat[:1].tolist()[0]
    return None


@rule("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return tensors.take_along_axis(x, _indices(indices, x.shape[axis_of(axis, x.ndim)]), axis)


def _coordinates(x: Tensor, indices: Tensor, batch: int = 0) -> list[Tensor]:
    """For the first dimensions of `x`, the positions that the last dimension of `indices` lists."""
    if not 0 <= batch < indices.ndim or is_symbolic(depth := indices.shape[-1]) or not 0 < depth <= x.ndim - batch:
        raise Error(f"{indices.type} does not hold indices into {x.type}" + f" after {batch} dimensions" * (batch != 0))
    for own, size in zip(indices.shape[:batch], x.shape):
        check(x, zero(own - size), "the indices have a batch of {0}, and the data one of {1}", own, size)
    shape = indices.shape[:-1]
    counts = [broadcast_to(arange(shape[axis], like=x), shape, [axis]) for axis in range(batch)]
    return [*counts, *(_indices(indices[..., i], x.shape[batch + i]) for i in range(depth))]


@rule("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    at = _coordinates(x, indices, batch_dims)
    return tensors.gather(x, at, range(len(at)))


def _scattered(x: Tensor, updates: Tensor, reduction: str, write: Callable[[Tensor, Any, Any], Tensor]) -> Tensor:
    combine = one_of(_COMBINERS, reduction, "reduction")
    if reduction != "mean":
        return write(x, updates, combine)
    wide = x.widened().element if x.type.is_float else np.uint64 if x.type.is_unsigned else np.int64
    totals = write(x.astype(wide), updates.astype(wide), combine)
    counts = write(full_like(totals, 1), 1, combine)
    return (totals / counts if x.type.is_float else totals // counts).astype(x.element)


@rule("Scatter", "ScatterElements")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    at = _indices(indices, x.shape[axis_of(axis, x.ndim)])
    return _scattered(
        x, updates, reduction, lambda old, new, how: tensors.scatter_along_axis(old, at, new, axis, combine=how)
    )


@rule("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    at = _coordinates(x, indices)
    return _scattered(
        x, updates, reduction, lambda old, new, how: tensors.scatter(old, at, range(len(at)), new, combine=how)
    )


@rule("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    wraps = one_of({"linear": False, "circular": True}, mode, "mode")
    if not (axis := axis_of(axis, cache.ndim)) or update.ndim != cache.ndim:
        raise Error(f"cannot write {update.type} into {cache.type} along axis {axis}")
    if starts is None:
        return cache.put_box([0] * cache.ndim, update)
    batch, size = cache.shape[0], cache.shape[axis]
    at = starts.reshape([batch, 1]) + arange(update.shape[axis], like=cache, dtype=starts.element)
    at = at % largest(size, 1) if wraps else _indices(at, size, negative=False)
    return tensors.scatter(cache, [arange(batch, like=cache)[:, None], at], [0, axis], update.moveaxis(axis, 1))


@rule("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1, node: Node) -> Tensor:
    count, at, values = as_size(depth.astype(np.int64)), indices.astype(np.int64), values.reshape([2])
    at = (where(at < 0, at + count, at) if node.version >= 11 else at).unsqueeze(axis)
    classes = arange(count, like=at, dtype=np.int64).reshape([count, *[1] * (at.ndim - 1 - axis_of(axis, at.ndim))])
    return where(at == classes, values[1], values[0])


@rule("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    if {batch_axis, time_axis} != {0, 1} or x.ndim < 2:
        raise Error("the axes of the batch and of time must be the first two")
    batch, steps = x.shape[batch_axis], x.shape[time_axis]
    lengths = lengths.reshape([batch]).unsqueeze(time_axis)
    require((lengths >= 0) & (lengths <= steps), "the length of a sequence is out of range")
    time = arange(steps, like=x, dtype=lengths.element).unsqueeze(batch_axis)
    at = [where(time < lengths, lengths - 1 - time, time), arange(batch, like=x).unsqueeze(time_axis)]
    return tensors.gather(x, at, [time_axis, batch_axis])
