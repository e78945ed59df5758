"""Workloads on which a peer is ahead of Pyre.

This is a workloads file for the yardstick, which provides `spec`. docs/performance.md has the command.
"""

import jax
import jax.numpy as jnp
from jax import lax
from spec import Workload, kernel


def segment_sum(rows, keys):
    return jax.ops.segment_sum(rows, (abs(keys) * 100).astype(jnp.int32), 512)


WORKLOADS = [
    Workload("exact_gelu", "o3", kernel(lambda x: jax.nn.gelu(x, approximate=False), (512, 1024))),
    Workload("top_k", "o3", kernel(lambda x: lax.top_k(x, 10)[0], (32, 10000))),
    Workload("segment_sum", "o3", kernel(segment_sum, (20000, 64), (20000,))),
    Workload("fft", "o3", kernel(lambda x: abs(jnp.fft.fft(x)), (64, 1024))),
]
