"""Bags of embeddings, and the gradients of embeddings."""

from __future__ import annotations

import math
import operator
from typing import Any

from pyre.ir import Size
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    constant,
    cumulative,
    full_like,
    positions,
    require,
    scatter,
    scatter_along_axis,
    take,
    where,
)
from pyre_torch.ops.reductions import norm
from pyre_torch.ops.shapes import resized
from pyre_torch.rules import Node, example, rule

_SUM, _MEAN, _MAX = range(3)


def _combined(rows: Tensor, at: Tensor, count: Size, start: Any = 0, combine: Any = operator.add) -> Tensor:
    """`count` rows, into which each of these goes at its position. One at -1 is left out."""
    blank = constant(rows.build, start, rows.element, [count, *rows.shape[at.ndim :]])
    return scatter(blank, [at], [0], rows, combine=combine)


@rule("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    ids: Tensor,
    offsets: Tensor,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    has_end: bool,
    padding: int,
    *,
    node: Node,
) -> list[Tensor]:
    count, ids = offsets.size - has_end, positions(ids, table.shape[0], negative=False)
    require(offsets[:1] == 0, "the first offset must be 0")
    require(offsets <= ids.size, "an offset is out of range")
    owners = cumulative(_combined(full_like(offsets, 1), offsets, ids.size), "sum", 0) - 1
    bags, rows = where(ids == padding, -1, owners), take(table, ids).widened()
    sizes = _combined(full_like(bags, 1), bags, count)
    if mode == _MAX:
        best = _combined(rows, bags, count, -math.inf, Tensor.maximum)
        places = where(rows == take(best, bags), arange(ids.size, like=ids)[:, None], ids.size)
        chosen = take(ids, _combined(places, bags, count, ids.size, Tensor.minimum)) if ids.size else full_like(best, 0)
        y, chosen = (where(sizes[:, None] > 0, each, 0) for each in (best, chosen))
    else:
        y = _combined(rows if weights is None else rows * weights.widened()[:, None], bags, count)
        y, chosen = y / sizes.maximum(1).astype(y.element)[:, None] if mode == _MEAN else y, sizes
    # The other results are for the gradient, and PyTorch cuts short those that it needs not.
    shapes = [[*map(node.sizes.get, fake.shape)] for fake in example(node.source)[1:]]
    return [y, *map(resized, (owners, sizes, chosen), shapes)]


@rule("embedding_dense_backward")
def embedding_backward(grad: Tensor, ids: Tensor, count: Size, padding: Size, by_frequency: bool) -> Tensor:
    grad = grad.widened()
    if by_frequency:
        grad /= take(_combined(full_like(ids, 1), ids, count), ids).astype(grad.element)[..., None]
    return _combined(grad, where(ids == padding, -1, ids), count)


@rule("_embedding_bag_backward")
def embedding_bag_backward(
    grad: Tensor,
    ids: Tensor,
    offsets: Tensor,
    _: Tensor,
    sizes: Tensor,
    chosen: Tensor,
    count: Size,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    padding: int,
) -> Tensor:
    grad = grad.widened()
    if mode != _SUM:
        sizes = sizes[: grad.shape[0], None].astype(grad.element)
        grad = where(sizes > 0, grad / sizes if mode == _MEAN else grad, 0)
    if mode == _MAX:
        blank = constant(grad.build, 0, grad.element, [count, grad.shape[1]])
        return scatter_along_axis(blank, chosen, grad, 0, combine=operator.add)
    rows = take(grad, cumulative(_combined(full_like(offsets, 1), offsets, ids.size), "sum", 0) - 1)
    rows = rows if weights is None else rows * weights.widened()[:, None]
    return embedding_backward(rows, ids, count, padding, by_frequency)


@rule("embedding_renorm")
def embedding_renorm(table: Tensor, ids: Tensor, most: float, p: float) -> Tensor:
    rows = take(table, ids := positions(ids, table.shape[0])).widened()
    sizes = norm(rows, p, [-1])[..., None]
    return scatter(table, [ids], [0], where(sizes > most, rows * (most / (sizes + 1e-7)), rows).astype(table.element))
