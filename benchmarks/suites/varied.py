"""Other architectures, prime sizes, batches, NCHW layouts and a training step. IREE's flags here are a guess."""

from __future__ import annotations

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.harness.workloads import Workload, kernel, normal


class Parameters:
    """Seeded weights, scaled so that activations keep their size. Each trace draws the same ones."""

    def __init__(self) -> None:
        self._seeds = itertools.count(100)

    def __call__(self, *shape: int, fan_in: int = 1) -> np.ndarray:
        return normal(*shape, seed=next(self._seeds), scale=fan_in**-0.5)

    def dense(self, x: Array, size: int) -> Array:
        return x @ self(x.shape[-1], size, fan_in=x.shape[-1]) + 0.1 * self(size)

    def conv(self, x: Array, size: int, window: int, stride: int = 1, groups: int = 1, layout: str = "NHWC") -> Array:
        depth = x.shape[layout.index("C")] // groups
        shape, order = (
            ((window, window, depth, size), "HWIO") if layout == "NHWC" else ((size, depth, window, window), "OIHW")
        )
        filters, padding = self(*shape, fan_in=window * window * depth), [(window // 2, window // 2)] * 2
        y = lax.conv_general_dilated(
            x, filters, (stride, stride), padding, dimension_numbers=(layout, order, layout), feature_group_count=groups
        )
        return y + 0.1 * self(*(size if axis == "C" else 1 for axis in layout))


def rms_norm(x: Array) -> Array:
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def attend(q: Array, k: Array, v: Array, heads: int, mask: np.ndarray | float = 0.0) -> Array:
    q, k, v = (t.reshape(*t.shape[:2], heads, -1) for t in (q, k, v))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5 + mask
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(*q.shape[:2], -1)


def mobilenet(image: Array) -> Array:
    p = Parameters()
    x = jnp.clip(p.conv(image, 32, 3, 2), 0, 6)
    for size, stride in [(16, 1), (24, 2), (24, 1), (32, 2), (32, 1), (64, 2), (64, 1), (96, 1), (160, 2), (160, 1)]:
        wide = 6 * x.shape[-1]
        y = jnp.clip(p.conv(x, wide, 1), 0, 6)
        y = p.conv(jnp.clip(p.conv(y, wide, 3, stride, wide), 0, 6), size, 1)
        x = y + x if y.shape == x.shape else y
    return p.dense(jnp.mean(x, (1, 2)), 100)


def resnet_nchw(images: Array) -> Array:
    p = Parameters()
    x = jax.nn.relu(p.conv(images, 32, 5, 2, layout="NCHW"))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    for size, stride in [(32, 1), (64, 2), (64, 1), (128, 2), (128, 1)]:
        y = p.conv(jax.nn.relu(p.conv(x, size, 3, stride, layout="NCHW")), size, 3, layout="NCHW")
        x = jax.nn.relu(y + (x if stride == 1 else p.conv(x, size, 1, stride, layout="NCHW")))
    return p.dense(jnp.mean(x, (2, 3)), 10)


def vision_transformer(patches: Array) -> Array:
    p = Parameters()
    x = p.dense(patches, 192)
    for _ in range(3):
        q, k, v = jnp.split(p.dense(rms_norm(x), 576), 3, -1)
        x += p.dense(attend(q, k, v, 3), 192)
        x += p.dense(jax.nn.gelu(p.dense(rms_norm(x), 768)), 192)
    return p.dense(x[:, 0], 100)


def gated_decoder(x: Array) -> Array:
    """Two blocks with rotary positions, a causal mask and a gated feed-forward layer."""
    p, length = Parameters(), x.shape[1]
    angles = (np.arange(length)[:, None, None] * 1e4 ** (-np.arange(32) / 32)).astype(np.float32)
    mask = np.triu(np.full((length, length), -1e9, np.float32), 1)

    def rotated(t: Array) -> Array:
        a, b = jnp.split(t.reshape(1, length, 8, 64), 2, -1)
        return jnp.concatenate([a * np.cos(angles) - b * np.sin(angles), a * np.sin(angles) + b * np.cos(angles)], -1)

    for _ in range(2):
        h = rms_norm(x)
        x += p.dense(attend(rotated(p.dense(h, 512)), rotated(p.dense(h, 512)), p.dense(h, 512), 8, mask), 512)
        h = rms_norm(x)
        x += p.dense(jax.nn.silu(p.dense(h, 1376)) * p.dense(h, 1376), 512)
    return x


def lstm(steps: Array) -> Array:
    weights = Parameters()(100 + 200, 800, fan_in=300)

    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        i, f, g, o = jnp.split(jnp.concatenate([x, h], -1) @ weights, 4, -1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    return lax.scan(step, (jnp.zeros((steps.shape[1], 200)),) * 2, steps)[1]


def training_step(x: Array, labels: Array, *weights: Array) -> list[Array]:
    def loss(weights: tuple[Array, ...]) -> Array:
        h = x
        for w in weights[:-1]:
            h = jnp.tanh(h @ w * w.shape[0] ** -0.5)
        return -jnp.mean(jnp.sum(jax.nn.log_softmax(h @ weights[-1] / 16) * jax.nn.softmax(labels), -1))

    return [w - 0.1 * gradient for w, gradient in zip(weights, jax.grad(loss)(weights))]


def conv_nchw(x: Array, w: Array) -> Array:
    return lax.conv_general_dilated(x, w, (1, 1), "SAME")


def distances(a: Array, b: Array) -> Array:
    return jnp.min(jnp.sum((a[:, None] - b[None]) ** 2, -1), 1)


def standardize(x: Array) -> Array:
    return (x - jnp.mean(x, 0)) / jnp.std(x, 0)


WORKLOADS = [
    Workload("matmul_prime", "tiled", kernel(lambda a, b: a @ b, (509, 383), (383, 761)), blas=True),
    Workload("matmul_tall", "tiled", kernel(lambda a, b: a @ b, (20011, 37), (37, 19)), blas=True),
    Workload("matmul_skinny", "tiled", kernel(lambda a, b: a @ b, (5, 2048), (2048, 2053)), blas=True),
    Workload("matmul_batched", "tiled", kernel(lambda a, b: a @ b.swapaxes(1, 2), (96, 49, 33), (96, 49, 33))),
    Workload("conv_nchw", "o3", kernel(conv_nchw, (3, 48, 29, 29), (80, 48, 3, 3))),
    Workload("softmax_short_rows", "o3", kernel(lambda x: jax.nn.softmax(x), (20000, 21))),
    Workload("standardize_columns", "o3", kernel(standardize, (4099, 257))),
    Workload("distances", "o3", kernel(distances, (1021, 24), (509, 24))),
    Workload("permute", "o3", kernel(lambda x: x.transpose(0, 3, 1, 2), (7, 61, 67, 43)), tolerance=0),
    Workload("sum_of_squares", "o3", kernel(lambda x: jnp.sum(x * x), (3000017,))),
    Workload("model_mobilenet", "o3", kernel(mobilenet, (1, 160, 160, 3))),
    Workload("model_resnet_nchw", "o3", kernel(resnet_nchw, (4, 3, 112, 112))),
    Workload("model_vision_transformer", "tiled", kernel(vision_transformer, (2, 197, 768))),
    Workload("model_gated_decoder", "tiled", kernel(gated_decoder, (1, 77, 512))),
    Workload("model_lstm", "o3", kernel(lstm, (50, 4, 100))),
    Workload(
        "model_training_step", "tiled", kernel(training_step, (96, 784), (96, 10), (784, 300), (300, 300), (300, 10))
    ),
]
