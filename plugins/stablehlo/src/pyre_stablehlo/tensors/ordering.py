"""Sorting and searching. A NaN counts as the greatest, and of equal elements the earlier comes first."""

from __future__ import annotations

import operator
from collections.abc import Callable

from pyre.ir import Size, i32
from pyre_stablehlo.tensors.element_types import neutral
from pyre_stablehlo.tensors.layout import arange
from pyre_stablehlo.tensors.spans import axis_of
from pyre_stablehlo.tensors.tensor import Tensor, broadcast_to, constant, region, where


def _counts(x: Tensor, axis: int) -> Tensor:
    return broadcast_to(arange(x.shape[axis], like=x), x.shape, [axis])


def _is_less(a: Tensor, b: Tensor) -> Tensor:
    return (a < b) | (b.isnan() & ~a.isnan()) if a.type.is_float else a < b


def sort_by(x: Tensor, axis: int, is_before: Callable[[Tensor, Tensor], Tensor]) -> list[Tensor]:
    operands = [x, _counts(x, axis)]
    types = [each.type.with_shape(()) for each in operands for _ in range(2)]
    comparator = region(x.build, types, lambda a, b, *_: [is_before(a, b)])
    return x.emit_all("stablehlo.sort", operands, dimension=axis, is_stable=True, comparator=comparator)


def sort(x: Tensor, axis: int = -1, *, descending: bool = False) -> list[Tensor]:
    """The elements in order, and the positions that they came from."""
    return sort_by(x, axis_of(axis, x.ndim), (lambda a, b: _is_less(b, a)) if descending else _is_less)


def total_top_k(x: Tensor, k: Size) -> list[Tensor]:
    """The k greatest elements along the last dimension and their positions, in a stable total order."""

    def is_greater(a: Tensor, b: Tensor) -> Tensor:
        return (
            a.emit("stablehlo.compare", a, b, direction="GT", compare_type="TOTALORDER") if x.type.is_float else a > b
        )

    return [each.box([0] * x.ndim, [*x.shape[:-1], k]) for each in sort_by(x, x.ndim - 1, is_greater)]


def top_k(x: Tensor, k: Size, axis: int = -1, *, largest: bool = True) -> list[Tensor]:
    """The first k of what `sort` gives, from the greatest down unless `largest` is false."""
    corner, sizes = [0] * x.ndim, list(x.shape)
    sizes[axis_of(axis, x.ndim)] = k
    return [each.box(corner, sizes) for each in sort(x, axis, descending=largest)]


def _search(x: Tensor, axis: int, keepdims: bool, name: str, beats: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    def better(a: Tensor, i: Tensor, b: Tensor, j: Tensor) -> list[Tensor]:
        wins = beats(a, b) | a.isnan()
        return [where(wins, a, b), where(wins | ((a == b) & (i < j)), i, j)]

    axis = axis_of(axis, x.ndim)
    starts = [constant(x.build, neutral(name, x.element), x.element), constant(x.build, 0, i32)]
    body = region(x.build, [start.type for start in starts] * 2, better)
    found = x.emit_all("stablehlo.reduce", [x, _counts(x, axis)], starts, dimensions=[axis], body=body)[1]
    return found.unsqueeze(axis) if keepdims else found


def argmax(x: Tensor, axis: int, *, keepdims: bool = False) -> Tensor:
    return _search(x, axis, keepdims, "maximum", operator.gt)


def argmin(x: Tensor, axis: int, *, keepdims: bool = False) -> Tensor:
    """As in numpy, it finds the first NaN if there is one."""
    return _search(x, axis, keepdims, "minimum", operator.lt)
