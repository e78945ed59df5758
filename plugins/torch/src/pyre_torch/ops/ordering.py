"""Sorting, selecting by rank, searching and counting."""

from __future__ import annotations

import operator
from functools import partial

from pyre.ir import Size
from pyre.ir.sizes import is_symbolic, largest
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    argmax,
    as_size,
    broadcast_to,
    concatenate,
    constant,
    cumulative,
    full_like,
    nonzero,
    pad,
    positions,
    repeat,
    require,
    scatter,
    sort,
    take,
    take_along_axis,
    top_k,
    where,
)
from pyre_torch.ops.operands import counts, ranked
from pyre_torch.rules import Node, Scalar, rule, rules

rules(
    {
        "sort sort.stable": lambda x, dim, descending, stable=True: sort(ranked(x), dim, descending=descending),
        "topk": lambda x, k, dim, largest, _: top_k(ranked(x), k, dim, largest=largest),
    }
)


def _ranking(x: Tensor, dim: int, rank: Tensor) -> list[Tensor]:
    return [take_along_axis(each, rank, dim) for each in sort(x, dim)]


@rule("kthvalue")
def kth_value(x: Tensor, k: Size, dim: int, keepdim: bool) -> list[Tensor]:
    return [each.moveaxis(dim, 0)[k - 1] for each in sort(ranked(x), dim)]


def _median(x: Tensor, dim: int, keepdim: bool = False, *, skips_nans: bool) -> list[Tensor]:
    x = ranked(x)
    numbers = (~x.isnan()).astype("i4").sum(dim, keepdims=True)  # the NaNs follow these in the order
    middle = (numbers - 1).maximum(0) / 2
    return _ranking(x, dim, middle if skips_nans else where(numbers < x.shape[dim], numbers, middle))


def _median_of_all(x: Tensor, *, skips_nans: bool, node: Node) -> Tensor:
    return _median(x.reshape([x.size]), 0, skips_nans=skips_nans)[0] if x.size else node.tensor(float("nan"))


for _name, _skips in (("median", False), ("nanmedian", True)):
    rule(_name)(partial(_median_of_all, skips_nans=_skips))
    rule(f"{_name}.dim")(partial(_median, skips_nans=_skips))


@rule("mode")
def mode(x: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
    ordered, sources = sort(ranked(x).moveaxis(dim, -1))
    at = counts(ordered, -1)
    starts = cumulative(where(ordered != pad(ordered[..., :-1], [(1, 0)]), at, 0), "max", -1)
    end = argmax(at - starts, -1, keepdims=True)
    return [take_along_axis(each, end, -1) for each in (ordered, sources)]


def search(ordered: Tensor, values: Tensor, right: bool) -> Tensor:
    """For each value, how many elements of its row come before it. One row may serve all values."""
    size = ordered.shape[-1]

    def halve(_: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
        middle = low + (high - low) / 2
        found = take(ordered, middle) if ordered.ndim == 1 else take_along_axis(ordered, middle, -1)
        is_after = ~(found > values if right else found >= values) & (low < high)
        return [where(is_after, middle + 1, low), where(is_after, high, middle)]

    low, high = (constant(values.build, edge, "i4", values.shape) for edge in (0, size))
    if is_symbolic(size):
        return repeat((constant(values.build, size, "f8") + 1).log2().astype("i4") + 1, halve, low, high)[0]
    return repeat(size.bit_length(), halve, low, high)[0]


@rule("searchsorted.*")
def search_sorted(
    ordered: Tensor,
    values: Scalar,
    *,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Tensor | None,
    node: Node,
) -> Tensor:
    if sorter is not None:
        ordered = take_along_axis(ordered, positions(sorter, ordered.shape[-1], negative=False), -1)
    return search(
        node.tensor(ordered, common := node.promoted()), node.tensor(values, common), right or side == "right"
    )


@rule("bucketize.*")
def bucketize(values: Scalar, edges: Tensor, *, out_int32: bool, right: bool, node: Node) -> Tensor:
    return search(node.tensor(edges, common := node.promoted()), node.tensor(values, common), right)


def _tally(bins: Tensor, count: Size, weights: Tensor) -> Tensor:
    return scatter(constant(bins.build, 0, weights.element, [count]), [bins], [0], weights, combine=operator.add)


@rule("bincount")
def bincount(x: Tensor, weights: Tensor | None, least: Size, *, node: Node) -> Tensor:
    require(x >= 0, "bincount needs numbers that are not negative")
    count = as_size((x.astype("i8").max(initial=-1) + 1).maximum(least))
    return _tally(x, count, node.tensor(1 if weights is None else weights))


@rule("histc")
def histogram(x: Tensor, bins: int, low: Scalar, high: Scalar, *, node: Node) -> Tensor:
    x = x.widened().reshape([x.size])
    start, end = (x.min(), x.max()) if low == high and x.size else (node.tensor(edge, x.dtype) for edge in (low, high))
    margin = (start == end).astype(x.element)
    start, end = start - margin, end + margin
    require(start.isfinite() & end.isfinite(), "the range of a histogram must be finite")
    at = ((x - start) * bins / (end - start)).astype("i4").minimum(bins - 1)
    return _tally(where((x >= start) & (x <= end), at, -1), bins, node.tensor(1, "i4"))


def _unique(x: Tensor, dim: int | None, *, is_sorted: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The slices that differ from the one before, which of those each slice is, and how often each occurs."""
    slices = x.reshape([x.size]) if dim is None else x.moveaxis(dim, 0)
    count, width = slices.shape[0], slices.size // largest(slices.shape[0], 1) if dim is not None else 1
    rows, order = slices.reshape([count, width]), arange(count, like=x)
    if is_sorted:
        (order,) = repeat(width, lambda k, now: [take(now, sort(take(rows[:, width - 1 - k], now))[1])], order)
        rows = take(rows, order)
    is_new = concatenate([constant(x.build, True, bool, [1]), (rows[1:] != rows[:-1]).any(1)])[:count]
    (firsts,), groups = nonzero(is_new), cumulative(is_new.astype("i4"), "sum", 0) - 1
    found, inverse = take(slices, take(order, firsts)), scatter(full_like(groups, 0), [order], [0], groups)
    sizes = _tally(groups, firsts.size, full_like(groups, 1))
    return (found, inverse.reshape(x.shape), sizes) if dim is None else (found.moveaxis(0, dim), inverse, sizes)


def _asked(results: tuple[Tensor, ...], *wanted: bool) -> list[Tensor | None]:
    return [x if is_wanted else broadcast_to(constant(x.build, 0, "i8"), [0]) for x, is_wanted in zip(results, wanted)]


rules(
    {
        "_unique _unique2": lambda x, *wanted: _asked(_unique(x, None, is_sorted=True), True, *wanted[1:]),
        "unique_dim": lambda x, dim, *_: _unique(x, dim, is_sorted=True),
        "unique_dim_consecutive": lambda x, dim, *_: _unique(x, dim, is_sorted=False),
        "unique_consecutive": lambda x, inverse, sizes, dim: _asked(
            _unique(x, dim, is_sorted=False), True, inverse or dim is not None, sizes or dim is not None
        ),
    }
)
