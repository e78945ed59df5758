"""Operators that draw anew in each call. It is the option `seed` that makes them repeat, and not their attribute."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyre import Error
from pyre.ir import Builder, Size
from pyre_onnx.protos import dtype_of
from pyre_onnx.rules import Node, rule
from pyre_stablehlo.tensors import Tensor, argmax, cond, constant, normal, random_key, require, uniform, where


def _uniform(build: Builder, shape: Sequence[Size], element: Any, low: float = 0.0, high: float = 1.0) -> Tensor:
    return uniform(random_key(build), shape, constant(build, low, element), high)


def _normal(build: Builder, shape: Sequence[Size], element: Any, mean: float, scale: float) -> Tensor:
    return normal(random_key(build), shape, constant(build, mean, element), scale)


def _element(x: Tensor, dtype: int | None) -> Any:
    return x.element if dtype is None else dtype_of(dtype)


@rule("RandomUniform")
def random_uniform(
    *, node: Node, shape: Sequence[int], dtype: int = 1, low: float = 0.0, high: float = 1.0, seed: float = 0.0
) -> Tensor:
    return _uniform(node.build, shape, dtype_of(dtype), low, high)


@rule("RandomUniformLike")
def random_uniform_like(
    x: Tensor, *, dtype: int | None = None, low: float = 0.0, high: float = 1.0, seed: float = 0.0
) -> Tensor:
    return _uniform(x.build, x.shape, _element(x, dtype), low, high)


@rule("RandomNormal")
def random_normal(
    *, node: Node, shape: Sequence[int], dtype: int = 1, mean: float = 0.0, scale: float = 1.0, seed: float = 0.0
) -> Tensor:
    return _normal(node.build, shape, dtype_of(dtype), mean, scale)


@rule("RandomNormalLike")
def random_normal_like(
    x: Tensor, *, dtype: int | None = None, mean: float = 0.0, scale: float = 1.0, seed: float = 0.0
) -> Tensor:
    return _normal(x.build, x.shape, _element(x, dtype), mean, scale)


@rule("Bernoulli")
def bernoulli(x: Tensor, *, dtype: int | None = None, seed: float = 0.0) -> Tensor:
    chance = x.widened()
    return (_uniform(x.build, x.shape, chance.element) < chance).astype(_element(x, dtype))


@rule("Multinomial")
def multinomial(x: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float = 0.0) -> Tensor:
    """With Gumbel's noise on the logits, each is the largest as often as it should be drawn."""
    if x.ndim != 2:
        raise Error(f"needs a row of logits for each member of a batch, not {x.type}")
    logits = x.widened()[:, None]
    draws = _uniform(x.build, [x.shape[0], sample_size, x.shape[1]], logits.element).maximum(2.0**-64)
    return argmax(logits - (-draws.log()).log(), 2).astype(dtype_of(dtype))


@rule("Dropout")
def dropout(
    x: Tensor, ratio: Tensor | float | None = None, training_mode: Tensor | None = None, *, node: Node, seed: int = 0
) -> tuple[Tensor, ...]:
    def unchanged() -> list[Tensor]:
        return [x, constant(x.build, 1, bool if node.version >= 10 else x.element, x.shape)]

    def thinned() -> list[Tensor]:
        wide = x.widened()
        rate = ratio.astype(wide.element) if isinstance(ratio, Tensor) else constant(x.build, 0.5, wide.element)
        require((rate >= 0) & (rate < 1), "the ratio must be at least 0, and less than 1")
        mask = _uniform(x.build, x.shape, wide.element) >= rate.reshape([])
        return [where(mask, wide / (1 - rate.reshape([])), 0).astype(x.element), mask]

    return tuple(unchanged() if training_mode is None else cond(training_mode, thinned, unchanged))
