"""Distances between rows, and their gradients."""

from __future__ import annotations

import math

from pyre_stablehlo.tensors import Tensor, arange, constant, scatter, take, where
from pyre_torch.ops.reductions import norm
from pyre_torch.rules import Node, rule


def _differences(a: Tensor, b: Tensor) -> Tensor:
    return a.widened()[..., :, None, :] - b.widened()[..., None, :, :]


@rule("_cdist_forward")
def distances(a: Tensor, b: Tensor, p: float, compute_mode: int | None = None) -> Tensor:
    return norm(_differences(a, b), p, [-1])


@rule("_cdist_backward")
def distances_backward(grad: Tensor, a: Tensor, b: Tensor, p: float, found: Tensor, *, node: Node) -> Tensor:
    steps, lengths = _differences(a, b), found.widened()[..., None]
    shares = (abs(steps) == lengths).astype(steps.element) if math.isinf(p) else (abs(steps) / lengths) ** (p - 1)
    total = where(steps == 0, 0, steps.sign() * shares * grad.widened()[..., None] * (p != 0)).sum(-2)
    shape = [*[1] * (total.ndim - len(node.shape)), *node.shape]
    return total.sum([axis for axis, size in enumerate(shape) if size == 1])


def _pairs(x: Tensor) -> Tensor:
    """For each two rows, the position of their distance in a list of all. A row and itself have -1."""
    rows = arange(x.shape[0], like=x)
    first, second = rows[:, None].minimum(rows), rows[:, None].maximum(rows)
    return where(first == second, -1, first * (2 * x.shape[0] - 3 - first) / 2 + second - 1)


@rule("_pdist_forward")
def pairwise_distances(x: Tensor, p: float, *, node: Node) -> Tensor:
    table = distances(x, x, p)
    return scatter(constant(x.build, 0, table.element, node.shape), [_pairs(x)], [0], table)


@rule("_pdist_backward")
def pairwise_distances_backward(grad: Tensor, x: Tensor, p: float, found: Tensor, *, node: Node) -> Tensor:
    if not found.size:
        return constant(x.build, 0, x.element, x.shape)
    return distances_backward(take(grad, at := _pairs(x)), x, x, p, take(found, at), node=node)
