"""Operators that combine or rank the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pyre import Error
from pyre.ir.sizes import natural
from pyre_onnx.operands import Ints, check, entries, for_axes, sizes
from pyre_onnx.precision import rounded
from pyre_onnx.rules import rule, rules
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import Tensor, arange, argmax, argmin, axis_of, broadcast_to, cumulative, flip, pad, where

Reduction = Callable[[Tensor, list[int]], Tensor]


def _real(x: Tensor) -> Tensor:
    return x if x.type.is_float else x.astype(np.float64)


def _log_sum_exp(x: Tensor, axes: list[int]) -> Tensor:
    peak = (x := _real(x)).max(axes)
    peak = where(peak.isfinite(), peak, 0)
    return (x - peak.unsqueeze(axes)).exp().sum(axes).log() + peak


def _reduce(
    function: Reduction, x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    def over(chosen: list[int]) -> Tensor:
        total = function(x.widened(), chosen)
        return rounded(total.unsqueeze(chosen) if keepdims else total, x.element)

    if axes is None or not entries(axes):
        axes = range(0 if noop_with_empty_axes else x.ndim)
    return for_axes(axes, x.ndim, over)


_REDUCTIONS: dict[str, Reduction] = {
    "Sum": Tensor.sum,
    "Prod": Tensor.prod,
    "Max": Tensor.max,
    "Min": Tensor.min,
    "Mean": lambda x, axes: (x.astype(np.int64) if x.type.is_integer and x.type.bits < 64 else x).mean(axes),
    "L1": lambda x, axes: abs(x).sum(axes),
    "L2": lambda x, axes: (_real(x) * _real(x)).sum(axes).sqrt(),
    "SumSquare": lambda x, axes: (x * x).sum(axes),
    "LogSum": lambda x, axes: _real(x).sum(axes).log(),
    "LogSumExp": _log_sum_exp,
}
rules({f"Reduce{name}": partial(_reduce, function) for name, function in _REDUCTIONS.items()})


def _search(
    find: Callable[..., Tensor], x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    size = x.shape[axis_of(axis, x.ndim)]
    found = find(flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims)).astype(np.int64)
    check(x, 1 - natural(-size) * natural(found.size - 1), "an empty dimension has no extreme")
    return size - 1 - found if select_last_index else found


def _running(kind: str, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    def along(axes: list[int]) -> Tensor:
        shifted = [(-1, 1) if reverse else (1, -1), *[(0, 0)] * (x.ndim - 1 - axes[0])]
        terms = pad(x, shifted, int(kind == "prod")) if exclusive else x
        return cumulative(terms.widened(), kind, axes[0], reverse=bool(reverse)).astype(x.element)

    return for_axes(axis.reshape([1]), x.ndim, along)


rules({"ArgMax": partial(_search, argmax), "ArgMin": partial(_search, argmin)})
rules({"CumSum": partial(_running, "sum"), "CumProd": partial(_running, "prod")})


@rule("TopK")
def top_k(x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, Tensor]:
    size, count = x.shape[axis_of(axis, x.ndim)], sizes(k.reshape([1]))[0] if isinstance(k, Tensor) else k
    check(x, natural(count) * natural(size - count), "cannot take {0} of {1} elements", count, size)
    values, indices = tensors.top_k(x, count, axis, largest=bool(largest))
    return values, indices.astype(np.int64)


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    """The 1 of the greatest element stays out of the sum, where it would swallow a small rest."""
    x -= x.max(axis, keepdims=True)
    ties = (x == 0).astype(x.element).sum(axis, keepdims=True) - 1
    return x - (where(x == 0, 0, x.exp()).sum(axis, keepdims=True) + ties).log1p()


def hardmax(x: Tensor, axis: int = -1) -> Tensor:
    counts = broadcast_to(arange(x.shape[axis], like=x), x.shape, [axis])
    return counts == argmax(x, axis, keepdims=True)


def _along_axis(function: Callable[[Tensor, int], Tensor], x: Tensor, *, axis: int = -1) -> Tensor:
    if not x.type.is_float:
        raise Error(f"needs floats, but has {x.type}")
    return function(x.widened(), axis_of(axis, x.ndim)).astype(x.element)


def _from_axis_on(function: Callable[[Tensor, int], Tensor], x: Tensor, *, axis: int = 1) -> Tensor:
    """Before operator set 13, all dimensions from `axis` on count as one."""
    axis = axis_of(axis, x.ndim)
    return _along_axis(function, x.reshape([*x.shape[:axis], math.prod(x.shape[axis:])])).reshape(x.shape)


_ROWS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "Softmax": tensors.softmax,
    "LogSoftmax": log_softmax,
    "Hardmax": hardmax,
}
for _name, _function in _ROWS.items():
    rule(_name)(partial(_from_axis_on, _function))
    rule(_name, since=13)(partial(_along_axis, _function))
