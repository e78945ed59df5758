"""Reading and writing at positions that tensors hold. An index out of range ends the call."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations

import numpy as np

from pyre.ir import Size
from pyre.ir.sizes import at_most
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    as_size,
    broadcast,
    broadcast_to,
    constant,
    cumulative,
    full_like,
    gather,
    nonzero,
    positions,
    require,
    scatter,
    scatter_along_axis,
    stack,
    take,
    take_along_axis,
    where,
)
from pyre_torch.arrays import converted
from pyre_torch.ops.elementwise import scaled
from pyre_torch.ops.operands import ranked
from pyre_torch.rules import Node, Scalar, rule, rules

Indices = Sequence[Tensor | None]
Writer = Callable[..., Tensor]  # of a tensor, updates, and the keyword `combine`

_COMBINE = {
    **dict.fromkeys(["sum", "add", "mean"], operator.add),
    **dict.fromkeys(["prod", "multiply"], operator.mul),
    "amax": Tensor.maximum,
    "amin": Tensor.minimum,
}


def _checked(index: Tensor, x: Tensor, dim: int) -> Tensor:
    return positions(ranked(index), ranked(x).shape[dim], negative=False)


rules(
    {
        "embedding": lambda table, ids, *_: take(table, _checked(ids, table, 0)),
        "index_select": lambda x, dim, index: take(ranked(x), _checked(index, x, dim), dim),
        "gather": lambda x, dim, index, **_: take_along_axis(ranked(x), _checked(index, x, dim), dim),
        "take": lambda x, index: take(x.reshape([x.size]), positions(index, x.size)),
    }
)


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and (index.type.is_bool or index.dtype == "u1")


def _advanced(x: Tensor, indices: Indices, *, checks: bool = True) -> tuple[list[Tensor], list[int], int]:
    """The positions, their axes, and where their dimensions stand in the result, as in numpy."""
    found, axes, axis = list[Tensor](), list[int](), 0
    for index in indices:
        if index is None:
            axis += 1
            continue
        if _is_mask(index):
            parts = nonzero(index)
        else:
            parts = [positions(index, x.shape[axis]) if checks else where(index < 0, index + x.shape[axis], index)]
        found += parts
        axes += range(axis, axis := axis + len(parts))
    return found, axes, axes[0] if axes[-1] - axes[0] < len(axes) else 0


def _index(x: Tensor, indices: Indices, *, checks: bool) -> Tensor:
    return gather(x, *_advanced(x, indices, checks=checks))


def _index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool, *, checks: bool) -> Tensor:
    values, given = values.astype(x.element), [(i, index) for i, index in enumerate(indices) if index is not None]
    if len(given) == 1 and _is_mask(mask := given[0][1]) and values.size == 1:  # no size needs to come from data
        chosen = mask.astype(bool).reshape([*mask.shape, *[1] * (x.ndim - given[0][0] - mask.ndim)])
        return where(chosen, x + values.reshape(()) if accumulate else values.reshape(()), x)
    found, axes, at = _advanced(x, indices, checks=checks)
    rank = x.ndim - len(axes) + max(index.ndim for index in found)
    values = values.reshape(values.shape[max(values.ndim - rank, 0) :])
    return scatter(x, found, axes, values, at, combine=operator.add if accumulate else None)


rules(
    {
        "index.Tensor": partial(_index, checks=True),
        "_unsafe_index.Tensor": partial(_index, checks=False),
        "index_put": partial(_index_put, checks=True),
        "_unsafe_index_put": partial(_index_put, checks=False),
    }
)


def _reduced(write: Writer, x: Tensor, updates: Tensor, reduce: str | None, include_self: bool) -> Tensor:
    if reduce is None:
        return write(x, updates)
    x, updates = x.widened(), updates.widened()
    if not include_self:  # a maximum does not mind having one of its elements twice
        x = write(x, updates if reduce in ("amax", "amin") else full_like(updates, reduce == "prod"))
    total = write(x, updates, combine=_COMBINE[reduce])
    if reduce != "mean":
        return total
    count = write(full_like(x, include_self), full_like(updates, 1), combine=operator.add).maximum(1)
    return total // count if x.type.is_integer else total / count


@rule("scatter.*", "scatter_reduce.two")
def scatter_elements(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Scalar,
    reduce: str | None = None,
    *,
    include_self: bool = True,
    node: Node,
) -> Tensor:
    if not index.size:
        return x
    at, updates = _checked(index, x, dim), node.tensor(source)
    updates = updates.box([0] * at.ndim, at.shape) if updates.ndim else broadcast_to(updates, at.shape)

    def write(x: Tensor, updates: Tensor, **keywords: Callable[..., Tensor]) -> Tensor:
        return scatter_along_axis(x, at, updates, dim, **keywords)

    return _reduced(write, ranked(x), updates, reduce, include_self)


rule("scatter_add")(lambda x, dim, index, source, *, node: scatter_elements(x, dim, index, source, "sum", node=node))


@rule("index_copy")
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Consecutive positions, as a cache has them, make one slice, which the source's producer can write in place."""
    may_fit = x.ndim == source.ndim > 0 and not at_most(x.shape[dim] + 1, index.size)
    first = _start_of_range(index) if may_fit else None
    if first is None:
        return index_reduce(x, dim, index, source)
    _checked(index, x, dim)
    return x.put_box([first if axis == dim % x.ndim else 0 for axis in range(x.ndim)], source)


def _start_of_range(index: Tensor) -> Tensor | int | None:
    """The first element of a vector that counts up by one, if it is plain that it does."""
    if index.ndim != 1:
        return None
    if (known := index.value.constant) is not None:
        return int(known[0]) if known.size and 0 <= known[0] < 1 << 31 and (np.diff(known) == 1).all() else None
    add = index.value.made_by("stablehlo.add")
    for steps, shift in permutations(add.operands) if add else ():
        spread, start = shift.made_by("stablehlo.broadcast_in_dim"), _start_of_range(Tensor(index.build, steps))
        if spread and spread.operands[0].type.count == 1 and start is not None:
            scalar = Tensor(index.build, spread.operands[0]).reshape(())
            return scalar + start if isinstance(start, Tensor) or start else scalar
    return 0 if index.value.made_by("stablehlo.iota") else None


@rule("index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str | None = None, *, include_self: bool = True
) -> Tensor:
    at = _checked(index, x, dim)

    def write(x: Tensor, updates: Tensor, **keywords: Callable[..., Tensor]) -> Tensor:
        return scatter(x, [at], [dim], updates, dim % x.ndim, **keywords)

    return _reduced(write, ranked(x), ranked(source), reduce, include_self)


@rule("index_add")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Scalar) -> Tensor:
    return index_reduce(x, dim, index, scaled(source, alpha), "sum")


@rule("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    flat = x.reshape([x.size])
    return _index_put(flat, [index], source.reshape(index.shape), accumulate, checks=True).reshape(x.shape)


@rule("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor, *, node: Node) -> Tensor:
    ones = broadcast_to(mask, node.shape).reshape([-1]).astype("i4")
    require(ones.sum() <= source.size, "the mask has more elements set than the source has")
    if not source.size:
        return broadcast_to(x, node.shape)
    return where(mask, take(source.reshape([source.size]), cumulative(ones, "sum", 0) - 1).reshape(node.shape), x)


@rule("masked_scatter_backward")
def masked_scatter_backward(grad: Tensor, mask: Tensor, shape: Sequence[Size]) -> Tensor:
    chosen = broadcast_to(mask, grad.shape).reshape([grad.size])
    blank = constant(grad.build, 0, grad.element, [math.prod(shape)])
    return scatter(blank, [_slots(chosen)], [0], grad.reshape([grad.size]))


def _slots(chosen: Tensor) -> Tensor:
    """For each element that is true, how many are before it, and for the others -1."""
    return where(chosen, cumulative(chosen.astype("i4"), "sum", 0) - 1, -1)


@rule("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = (each.reshape([each.size]) for each in broadcast(x, mask))
    return take(x, nonzero(mask)[0])


@rule("nonzero")
def nonzero_rows(x: Tensor) -> Tensor:
    return stack(nonzero(converted(ranked(x), bool)), 1)[:, : x.ndim]


@rule("nonzero_static")
def nonzero_static(x: Tensor, *, size: Size, fill_value: int) -> Tensor:
    slots = _slots(converted(x, bool).reshape([x.size]))
    places = [broadcast_to(arange(n, like=x, dtype="i8"), x.shape, [i]) for i, n in enumerate(x.shape)]
    rows = stack(places, -1).reshape([x.size, x.ndim])
    return scatter(constant(x.build, fill_value, "i8", [size, x.ndim]), [slots], [0], rows)


@rule("repeat_interleave.Tensor")
def repeat_interleave(repeats: Tensor, *, output_size: Size | None) -> Tensor:
    require(repeats >= 0, "a number of repeats is negative")
    if output_size is None:
        output_size = as_size(repeats.sum())
    require(repeats.sum() == output_size, "output_size is not the sum of the repeats")
    ends = cumulative(repeats, "sum", 0)
    marks = scatter(constant(repeats.build, 0, repeats.element, [output_size]), [ends], [0], 1, combine=operator.add)
    return cumulative(marks, "sum", 0)
