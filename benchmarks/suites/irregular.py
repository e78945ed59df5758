"""Work that is not a dense layer: searches, scatters, transforms, factorizations and training."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.harness.workloads import Program, Workload, kernel, normal
from benchmarks.programs.layers import attention, conv, layer_norm, merge_heads, split_heads


def segment_sum(rows: Array, keys: Array) -> Array:
    return jax.ops.segment_sum(rows, (jnp.abs(keys) * 100).astype(jnp.int32), 512)


def upsample(x: Array, w: Array) -> Array:
    return lax.conv_transpose(x, w, (8,), "SAME")


def positive(a: Array) -> Array:
    return a @ a.T / len(a) + jnp.eye(len(a))


def solve(a: Array, b: Array) -> Array:
    return jnp.linalg.solve(positive(a), b)


def eigenvalues(a: Array) -> Array:
    return jnp.linalg.eigvalsh(positive(a))


def descend(loss: Callable[[list[Array], Array], Array], weights: list[np.ndarray], x: np.ndarray) -> Program:
    def step(x: Array, *weights: Array) -> list[Array]:
        return list(jax.grad(loss)(weights, x))

    return step, [x, *weights]


def transformer_gradients() -> Program:
    def loss(w: list[Array], x: Array) -> Array:
        y = layer_norm(x, 1.0, 0.0)
        x += merge_heads(attention(*(split_heads(y @ m, 4) for m in w[:3]))) @ w[3]
        return jnp.mean((x + jax.nn.gelu(layer_norm(x, 1.0, 0.0) @ w[4]) @ w[5]) ** 2)

    shapes = [*[(256, 256)] * 4, (256, 1024), (1024, 256)]
    return descend(loss, [normal(*shape, seed=i, scale=0.05) for i, shape in enumerate(shapes)], normal(8, 64, 256))


def convnet_gradients() -> Program:
    def loss(w: list[Array], x: Array) -> Array:
        for weight, stride in zip(w, (1, 2, 1)):
            x = jnp.tanh(conv(x, weight, stride))
        return jnp.mean(x**2)

    shapes = [(3, 3, 3, 32), (3, 3, 32, 64), (3, 3, 64, 64)]
    return descend(loss, [normal(*shape, scale=0.05) for shape in shapes], normal(16, 32, 32, 3))


WORKLOADS = [
    Workload("top_k", "o3", kernel(lambda x: lax.top_k(x, 40)[0], (8, 50000))),
    Workload("sort", "o3", kernel(lambda x: jnp.sort(x), (64, 4096))),
    Workload("cumsum", "o3", kernel(lambda x: jnp.cumsum(x, 1), (64, 16384)), tolerance=1e-3, converts=False),
    Workload("segment_sum", "o3", kernel(segment_sum, (20000, 64), (20000,))),
    Workload("fft", "o3", kernel(lambda x: jnp.abs(jnp.fft.rfft(x)), (256, 400)), converts=False),
    Workload("upsample", "o3", kernel(upsample, (1, 400, 256), (16, 256, 128))),
    Workload(
        "solve",
        "o3",
        kernel(solve, (256, 256), (256, 16)),
        tolerance=1e-3,
        converts=False,
    ),
    Workload(
        "eigenvalues",
        "o3",
        kernel(eigenvalues, (128, 128)),
        tolerance=1e-3,
        converts=False,
    ),
    Workload("transformer_gradients", "o3", transformer_gradients, tolerance=1e-3, converts=False),
    Workload("convnet_gradients", "o3", convnet_gradients, tolerance=1e-3, converts=False),
]
