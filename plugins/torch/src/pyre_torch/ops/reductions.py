"""Sums, extremes and statistics over some dimensions, and running totals."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from pyre_stablehlo.tensors import Tensor, argmax, argmin, constant, cumulative, full_like, scan, where
from pyre_torch.arrays import converted
from pyre_torch.ops.operands import Dims, axes, counts, ranked
from pyre_torch.rules import Node, Scalar, rule, rules


def _total(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, dims=None, keepdim=False, *, node, dtype: reduce(node.tensor(x).widened(), axes(x, dims))


def _truth(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, dims=None, keepdim=False: reduce(converted(x, bool), [] if dims == [] else axes(x, dims))


def _position(search: Callable[..., Tensor], x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    return search(x.reshape([x.size]), 0) if dim is None else search(ranked(x), dim)


def _running(kind: str, x: Tensor, dim: int, *, dtype: Any, node: Node) -> Tensor:
    return cumulative(ranked(node.tensor(x).widened()), kind, dim)


def _running_extreme(kind: str, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    x = ranked(x)
    best = cumulative(x, kind, dim)
    return best, cumulative(where((x == best) | x.isnan(), counts(x, dim), 0), "max", dim)


rules(
    {
        "sum sum.dim_IntList": _total(Tensor.sum),
        "prod prod.dim_int": _total(Tensor.prod),
        "mean mean.dim": _total(Tensor.mean),
        "any any.dim any.dims _is_any_true": _truth(Tensor.any),
        "all all.dim all.dims _is_all_true": _truth(Tensor.all),
        "amax max": lambda x, dims=None, keepdim=False: x.max(axes(x, dims)),
        "amin min": lambda x, dims=None, keepdim=False: x.min(axes(x, dims)),
        "max.dim": lambda x, dim, keepdim: (ranked(x).max(dim), argmax(ranked(x), dim)),
        "min.dim": lambda x, dim, keepdim: (ranked(x).min(dim), argmin(ranked(x), dim)),
        "argmax": partial(_position, argmax),
        "argmin": partial(_position, argmin),
        "cumsum": partial(_running, "sum"),
        "cumprod": partial(_running, "prod"),
        "cummax": partial(_running_extreme, "max"),
        "cummin": partial(_running_extreme, "min"),
    }
)


def _squared(x: Tensor) -> Tensor:
    return x.real * x.real + x.imag * x.imag if x.type.is_complex else x * x


@rule("var_mean.correction")
def variance_and_mean(x: Tensor, dims: Dims, *, correction: Scalar, keepdim: bool, node: Node) -> tuple[Tensor, Tensor]:
    x, over = x.widened(), axes(x, dims)
    mean = x.mean(over, keepdims=True)
    total = _squared(x - mean).sum(over)
    count, lost = math.prod(x.shape[axis] for axis in over), 1 if correction is None else correction
    return total / (node.tensor(count, total.dtype) - node.tensor(lost, total.dtype)).maximum(0), mean


rule("var.correction")(lambda *arguments, node, **keywords: variance_and_mean(*arguments, node=node, **keywords)[0])


def norm(x: Tensor, p: float, over: list[int]) -> Tensor:
    if p == 2:
        return _squared(x).sum(over).sqrt()
    size = abs(x)
    if math.isinf(p):
        return size.max(over) if p > 0 else size.min(over)
    if p == 0:
        return where(size == 0, 0, full_like(size, 1)).sum(over)
    return size.sum(over) if p == 1 else (size**p).sum(over) ** (1 / p)


@rule("linalg_vector_norm")
def vector_norm(x: Tensor, p: float, dims: Dims, keepdim: bool, *, dtype: Any, node: Node) -> Tensor:
    return norm((x if x.type.is_complex else node.tensor(x)).widened(), p, axes(x, dims))


rule("linalg__powsum")(lambda x, p, dims, keepdim, *, dtype: (abs(x.widened()) ** p).sum(axes(x, dims)))


@rule("logcumsumexp", "_logcumsumexp")
def running_logsumexp(x: Tensor, dim: int) -> Tensor:
    def step(state: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        high, low = state[0].maximum(slices[0]), state[0].minimum(slices[0])
        total = where(high.isinf(), high, high + (low - high).exp().log1p())
        return [total], [total]

    x = ranked(x).widened().moveaxis(dim, 0)
    return scan(step, [constant(x.build, -math.inf, x.element, x.shape[1:])], [x])[1][0].moveaxis(0, dim)
