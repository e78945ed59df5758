"""Random numbers. They have PyTorch's distributions, but are not the numbers that it would draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pyre.ir import Size
from pyre_stablehlo.tensors import Tensor, cumulative, full_like, normal, require, sort, top_k, uniform, where
from pyre_torch.ops.operands import wide
from pyre_torch.ops.ordering import search
from pyre_torch.rules import Node, Scalar, rule, rules


def _uniform(node: Node, low: Scalar = 0, high: Scalar = 1, dtype: Any = None) -> Tensor:
    return uniform(node.key(), node.shape, node.tensor(low, dtype), node.tensor(high, dtype))


def _normal(node: Node, mean: Scalar = 0, deviation: Scalar = 1) -> Tensor:
    if node.dtype.kind == "c":
        real, imag = (normal(node.key(), node.shape, node.tensor(0, "f8"), 0.5**0.5).astype(node.dtype) for _ in "ri")
        return (real + imag * 1j) * node.tensor(deviation) + node.tensor(mean)
    draws = normal(node.key(), node.shape, node.tensor(0, wide(node.dtype)), 1)
    return draws * node.tensor(deviation, draws.dtype) + node.tensor(mean, draws.dtype)


def _fractions(node: Node) -> Tensor:
    return _uniform(node, dtype="f8" if node.dtype == "f8" else "f4")


def _bernoulli(chance: Scalar, node: Node) -> Tensor:
    return (draws := _fractions(node)) < node.tensor(chance, draws.dtype)


def _integers(bounds: Sequence[Scalar], node: Node) -> Tensor:
    low, high = [0, *bounds][-2:]
    return _uniform(node, low, high, "i8")


rules(
    {
        "rand.* rand_like.*": lambda *_, node, **__: _uniform(node),
        "uniform": lambda x, low, high, *, node: _uniform(node, low, high),
        "randn.* randn_like.*": lambda *_, node, **__: _normal(node),
        "normal.*": lambda mean, deviation, *_, node, **__: _normal(node, mean, deviation),
        "normal_functional": lambda x, mean, deviation, *, node: _normal(node, mean, deviation),
        "randint.*": lambda *arguments, dtype, node: _integers(arguments[:-1], node),
        "randint_like.*": lambda x, *bounds, dtype, node: _integers(bounds, node),
        "randperm.*": lambda count, *, dtype, node: sort(_uniform(node, dtype="f8"))[1],
        "bernoulli": lambda chance, *, node: _bernoulli(chance, node),
        "bernoulli.p bernoulli.Tensor": lambda x, chance, *, node: _bernoulli(chance, node),
        "exponential": lambda x, rate, *, node: -(-_fractions(node)).log1p() / rate,
        "geometric": lambda x, p, *, node: ((-_fractions(node)).log1p() / math.log1p(-p)).floor() + 1,
        "cauchy": lambda x, median, scale, *, node: ((_fractions(node) - 0.5) * math.pi).tan() * scale + median,
        "log_normal": lambda x, mean, deviation, *, node: _normal(node, mean, deviation).exp(),
    }
)


def thinned(x: Tensor, p: float, node: Node) -> tuple[Tensor, Tensor]:
    """`x` after a dropout, and which elements that has kept."""
    kept = uniform(node.key(), x.shape, node.tensor(0, "f4"), 1) >= p
    return x * kept.astype(x.element) * (1 / (1 - p) if p < 1 else 0), kept


@rule("native_dropout")
def dropout(x: Tensor, p: float, train: bool | None, *, node: Node) -> tuple[Tensor, Tensor]:
    return (x, full_like(x, 1)) if train is False else thinned(x.widened(), p, node)


@rule("multinomial")
def multinomial(x: Tensor, count: Size, replacement: bool, *, node: Node) -> Tensor:
    x = x.astype("f8")
    require((x >= 0) & x.isfinite() & (x.sum(-1, keepdims=True) > 0), "these weights are no distribution")
    if replacement:
        ends = cumulative(x, "sum", -1)
        return search(ends, _uniform(node, dtype="f8") * ends[..., -1:], True)
    waits = -(-uniform(node.key(), x.shape, node.tensor(0, "f8"), 1)).log1p()  # a race, at these rates
    return top_k(where(x > 0, x / waits, 0), count)[1]
