"""Tensors of any strides as the contiguous arrays that a program takes and gives, in the same memory."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint

from pyre.ir import Array, Size
from pyre_stablehlo.tensors import FunctionBuilder, Tensor, broadcast_to
from pyre_torch.arrays import DTYPES

# All memory from address 1 on. `Tensor.numpy` is slower, takes no bf16, and forbids the tensor to grow for ever.
_MEMORY = memoryview((ctypes.c_char * (sys.maxsize - 1)).from_address(1))


def array_at(address: int, shape: Sequence[int], dtype: Any, strides: Sequence[int] | None = None) -> Array:
    """The caller keeps the memory alive."""
    return np.ndarray(shape, dtype, _MEMORY, address - 1, strides) if address else np.empty(shape, dtype)


def view_of(x: torch.Tensor) -> Array:
    return array_at(x.const_data_ptr(), x.shape, DTYPES[x.dtype], [step * x.itemsize for step in x.stride()])


def tensor_of(array: Array, dtype: torch.dtype) -> torch.Tensor:
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype).detach()


def memory_order(fake: torch.Tensor) -> list[int]:
    """Its dimensions from the outermost to the innermost."""
    steps = [optimization_hint(step) for step in fake.stride()]
    long = [axis for axis, size in enumerate(fake.shape) if not (isinstance(size, int) and size == 1)]
    ordered = iter(sorted(long, key=lambda axis: -steps[axis]))
    return [next(ordered) if axis in long else axis for axis in range(fake.ndim)]


class Layout(NamedTuple):
    """How a tensor lies in a contiguous array. A program is compiled for one layout of each input."""

    axes: tuple[int, ...]  # the tensor's dimensions in the array's order. It repeats itself along the others.
    box: tuple[int | None, ...] = ()  # if it has gaps, the array's other sizes, with one more for the innermost step

    def declare(self, build: FunctionBuilder, name: str, dtype: Any, shape: Sequence[Size]) -> Tensor:
        """The tensor, from the arguments that `lay_out` gives."""
        sizes = [shape[axis] for axis in self.axes]
        x = build.argument(name, dtype, [sizes[0], *self.box] if self.box else sizes)
        if self.box:
            starts = build.argument(None, "i8", [len(self.box)])
            x = x.box([0, *(starts[i] for i in range(len(self.box)))], [*sizes, 1]).reshape(sizes)
        if self.box or len(sizes) < len(shape):
            build.argument(None, "u1", [0, *shape])  # a call reads each symbol off some dimension
        ordered = x.transpose(*np.argsort(self.axes).tolist())
        return broadcast_to(ordered, shape, sorted(self.axes)) if len(sizes) < len(shape) else ordered


def lay_out(x: torch.Tensor, address: int, has_fixed_strides: bool) -> tuple[Layout, list[Array]] | None:
    """None if its elements overlap, or no array around them fits into its storage."""
    shape, strides, dtype = x.shape, x.stride(), DTYPES[x.dtype]
    axes = sorted((axis for axis in range(x.ndim) if strides[axis] and shape[axis] > 1), key=lambda i: -strides[i])
    sizes, steps = [shape[axis] for axis in axes], [*(strides[axis] for axis in axes), 1]
    box, carrier = [outer // inner for outer, inner in pairwise(steps)], np.empty((0, *shape), np.uint8)
    if any(outer % inner for outer, inner in pairwise(steps)):
        return None
    if box == [*sizes[1:], 1][: len(box)]:
        return Layout(tuple(axes)), [array_at(address, sizes, dtype), *[carrier] * (len(axes) < x.ndim)]
    offset = int(x.storage_offset())
    lead = offset % steps[0]
    starts = [lead % outer // inner for outer, inner in pairwise(steps)]
    fits = (offset - lead + sizes[0] * steps[0]) * x.itemsize <= x.untyped_storage().nbytes()
    if not fits or any(start + size > room for start, size, room in zip(starts, sizes[1:], box)):
        return None
    known = tuple(room if has_fixed_strides or room == 1 else None for room in box)
    array = array_at(address - lead * x.itemsize, [sizes[0], *box], dtype)
    return Layout(tuple(axes), known), [array, np.array(starts, np.int64), carrier]
