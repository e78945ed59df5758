"""Twelve kernels at fixed shapes."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.harness.workloads import Program, Workload, kernel, normal
from benchmarks.programs.layers import attention, conv, layer_norm


def dense_gelu() -> Program:
    weight, bias = normal(384, 1536, scale=0.05), normal(1536)
    return lambda x: jax.nn.gelu(x @ weight + bias), [normal(384, 384)]


def chain(x: Array, y: Array) -> Array:
    return jnp.tanh(x * 0.5 + y) * jnp.exp(-jnp.abs(y)) + x


def pow_f16() -> Program:
    base, exponent = np.abs(normal(1 << 20)) + 0.25, normal(1 << 20, seed=1, scale=0.5)
    return lambda x, y: x**y, [base.astype(np.float16), exponent.astype(np.float16)]


LAYER_NORM = """(float[2048, 768] x, float[768] scale, float[768] bias) => (float[2048, 768] y)
    { y = LayerNormalization(x, scale, bias) }"""

WORKLOADS = [
    Workload("matmul_1024", "tiled", kernel(lambda a, b: a @ b, (1024, 1024), (1024, 1024)), blas=True),
    Workload("dense_gelu", "tiled", dense_gelu),
    Workload("matvec_4096", "o3", kernel(lambda a, x: a @ x, (4096, 4096), (4096,)), blas=True),
    Workload("attention", "o3", kernel(attention, *[(1, 12, 256, 64)] * 3)),
    Workload("conv3x3", "o3", kernel(conv, (1, 56, 56, 64), (3, 3, 64, 64))),
    Workload("depthwise", "o3", kernel(lambda x, w: conv(x, w, groups=32), (1, 112, 112, 32), (3, 3, 1, 32))),
    Workload("softmax", "o3", kernel(lambda x: jax.nn.softmax(x), (1024, 1024))),
    Workload("layernorm", "o3", kernel(layer_norm, (2048, 768), (768,), (768,)), onnx=LAYER_NORM),
    Workload("elementwise", "o3", kernel(chain, (1 << 22,), (1 << 22,))),
    Workload("transpose", "o3", kernel(lambda x: x.T, (2048, 2048)), tolerance=0),
    Workload("pow_f16", "o3", pow_f16, tolerance=2e-3),
    Workload("tiny_add", "o3", kernel(lambda a, b: a + b, (16,), (16,)), tolerance=0),
]
