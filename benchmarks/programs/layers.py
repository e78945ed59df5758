"""Network layers, written the way a JAX user writes them."""

from __future__ import annotations

from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Tensor: TypeAlias = Array | np.ndarray


def layer_norm(x: Array, scale: Tensor, bias: Tensor, eps: float = 1e-5) -> Array:
    centred = x - jnp.mean(x, -1, keepdims=True)
    return centred / jnp.sqrt(jnp.mean(centred**2, -1, keepdims=True) + eps) * scale + bias


def split_heads(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


def merge_heads(x: Array) -> Array:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


def attention(q: Array, k: Array, v: Array, visible: Array | None = None) -> Array:
    """Scaled dot-product attention on [batch, head, position, feature]."""
    scores = q @ k.transpose(0, 1, 3, 2) * q.shape[-1] ** -0.5
    if visible is not None:
        scores = scores + jnp.where(visible, 0.0, -1e9)
    return jax.nn.softmax(scores) @ v


def conv(x: Array, weight: Tensor, stride: int = 1, groups: int = 1) -> Array:
    """NHWC by HWIO, padded by half the window."""
    padding, layout = [(n // 2, n // 2) for n in weight.shape[:2]], ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, jnp.asarray(weight), (stride, stride), padding, dimension_numbers=layout, feature_group_count=groups
    )


def max_pool(x: Array) -> Array:
    """ResNet's 3x3 pool of stride 2, NHWC."""
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0)))
