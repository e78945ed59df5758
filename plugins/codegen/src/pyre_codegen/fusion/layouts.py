"""Chooses the order in memory of the dimensions of a tensor that only kernels see.

A convolution or a pooling is fastest with its channels innermost. Where the program has them further out, as
NCHW does, the ops around it follow, so that nothing is transposed between one convolution and the next.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

from pyre.ir import Affine, Block, Op, Value, Variable
from pyre.ir.sizes import is_symbolic, typical
from pyre_codegen.builder import Point, Scope, is_reshape
from pyre_codegen.fusion.generics import axes
from pyre_std.dialects import linalg, tensor

T = TypeVar("T")
_FEWEST_CHANNELS = 16
_PLANE_ROW, _LONG_ROW = 24, 128  # elements


class Layout:
    """Row-major, but for the dimension `minor`, which goes last."""

    def __init__(self, minor: int | None = None) -> None:
        self._minor = minor

    def stored(self, items: Sequence[T]) -> tuple[T, ...]:
        at = self._minor
        return tuple(items) if at is None else (*items[:at], *items[at + 1 :], items[at])

    def logical(self, items: Sequence[T]) -> tuple[T, ...]:
        at = self._minor
        return tuple(items) if at is None else (*items[:at], items[-1], *items[at:-1])


def minor_dims(block: Block) -> dict[Value, int]:
    minors: dict[Value, int] = {}
    windows = {op: loop for op in block if isinstance(op, linalg.Generic) and (loop := _channel_loop(op)) is not None}
    for op in block:
        if isinstance(op, linalg.Generic):
            loop = windows.get(op)
            if (
                loop is not None
                and _is_fine_by_rows(op, loop, is_alone=len(windows) == 1)
                and op.inputs[0] not in minors
            ):
                loop = None
            if loop is not None:
                _pull_pad(op, minors)
            elif minors:
                loop = _inherited_loop(op, minors)
            for result, map in zip(op.results, op.maps[len(op.inputs) :]):
                if loop is not None and Affine.dim(loop) in map.results:
                    minors[result] = map.results.index(Affine.dim(loop))
        elif (source := next((value for value in op.operands if value in minors), None)) and len(op.results) == 1:
            dim = _carried(op, source, op.result, minors[source])
            if dim is not None:
                minors[op.result] = dim
    return minors


def minor_for_reader(op: linalg.Generic, scope: Scope, indices: Point) -> int | None:
    """For a product that only another reads, the dimension that this one sums over, if `op` can write along it."""
    last, result = Variable("d", len(scope.extents) - 1), op.maps[len(op.inputs)].results
    if "reduction" not in op.iterators or scope is scope.draft.scope:
        return None
    contiguous = [map.results[-1] for map in op.maps[: len(op.inputs)] if map.results]
    found = [dim for dim, index in enumerate(indices) if last in index.variables() and result[dim] in contiguous]
    return found[-1] if found and result[-1] not in contiguous else None


def _channel_loop(op: linalg.Generic) -> int | None:
    """For an op whose window slides along its result's last dimension, the loop over its channels."""
    if "reduction" not in op.iterators or not op.maps[-1].results:
        return None
    windows = [index for map in op.maps for index in map.results if len(index.terms) > 1]
    sliding = {variable.position for index in windows for variable in index.variables()}
    loops = [index.variable.position for index in op.maps[-1].results if index.variable]
    channels = [loop for loop in loops[1:] if loop not in sliding and typical(op.extents[loop]) > 1]
    if not channels or loops[-1] not in sliding or typical(op.extents[channels[-1]]) < _FEWEST_CHANNELS:
        return None
    return channels[-1]


def _is_fine_by_rows(op: linalg.Generic, channel: int, *, is_alone: bool) -> bool:
    """Whether the window moves step by step along rows that are long, or fairly long and in planes of their own.

    Rows of symbolic length may be short, and take much code. That is worth it only to save a lone window's transposes.
    """
    row, indices = op.maps[-1].results[-1].variable, op.maps[0].results
    if not row or not indices:
        return False
    summed = [typical(op.extents[dim]) for dim in axes(op, "reduction") if typical(op.extents[dim]) > 1]
    planar = Affine.dim(channel) in indices and max(summed, default=1) < _FEWEST_CHANNELS
    is_line = len(summed) <= 2 and (is_alone or not is_symbolic(op.extents[row.position]))
    shortest = _PLANE_ROW if planar else _LONG_ROW if is_line else math.inf  # Winograd's method needs channels
    return indices[-1].factor(row.position) == 1 and typical(op.extents[row.position]) >= shortest


def _pull_pad(op: linalg.Generic, minors: dict[Value, int]) -> None:
    """A padded image is a copy anyway, and so can have its channels innermost at no cost."""
    indices, image = op.maps[0].results, op.inputs[0]
    channels = [
        i
        for i, index in enumerate(indices)
        if i and index.variable and typical(image.type.sizes[i]) >= _FEWEST_CHANNELS
    ]
    dim: int | None = channels[-1] if channels else None
    while dim is not None and (reshape := image.producer(Op)) and is_reshape(reshape):
        image, dim = reshape.operands[0], _carried(reshape, image, reshape.operands[0], dim)
    if dim is not None and image.producer(tensor.Pad):
        minors.setdefault(image, dim)


def _inherited_loop(op: linalg.Generic, minors: dict[Value, int]) -> int | None:
    for value, map in zip(op.inputs, op.maps):
        if value in minors and typical(value.type.count) >= typical(op.results[0].type.count):
            loops = [variable.position for variable in map.results[minors[value]].variables()]
            if len(loops) == 1:
                return loops[0]
    return None


def _carried(op: Op, known: Value, other: Value, dim: int) -> int | None:
    """The dimension of `other` that `dim` of `known` corresponds to."""
    if is_reshape(op):
        step, sizes = math.prod(known.type.sizes[dim + 1 :]), other.type.sizes
        return next((i for i, size in enumerate(sizes) if size != 1 and math.prod(sizes[i + 1 :]) == step), None)
    keeps = isinstance(op, tensor.Pad | tensor.Concat | tensor.ExtractSlice) and other.type.rank == known.type.rank
    return dim if keeps else None
