"""One compile for all shapes, as the engine `pyre`, beside a compile for each, as the engine `static`.

A time is the processor time of the calling thread, in the quickest round.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import pyre
from benchmarks.results import Result, Row
from benchmarks.settings import Settings

RANDOM = np.random.default_rng(0)
ROUNDS, ROUND_SECONDS = 15, 0.01


def weight(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[:-1])))


def normalize(x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)


def attend(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.softmax(q @ k.swapaxes(-1, -2) / 8) @ v


def encoder(width: int = 384, heads: int = 12, layers: int = 4) -> Callable[[Array], Array]:
    weights = [
        [*(weight(width, width) for _ in "qkvo"), weight(width, 4 * width), weight(4 * width, width)]
        for _ in range(layers)
    ]

    def run(x: Array) -> Array:
        for *three, out, up, down in weights:
            parts = [(x @ w).reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for w in three]
            x = normalize(x + attend(*parts).swapaxes(1, 2).reshape(x.shape) @ out)
            x = normalize(x + jax.nn.gelu(x @ up) @ down)
        return x

    return run


def convolutions() -> Callable[[Array], Array]:
    filters = [weight(3, 3, 3, 32), weight(3, 3, 32, 64), weight(3, 3, 64, 64), weight(1, 1, 64, 128)]

    def run(x: Array) -> Array:
        for w, stride in zip(filters, (2, 2, 1, 1)):
            x = jax.lax.conv_general_dilated(
                x, w, (stride,) * 2, [(len(w) // 2,) * 2] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = jax.nn.relu(x)
        return x.mean((1, 2))

    return run


def recurrent(width: int = 256) -> Callable[[Array], Array]:
    w = weight(width, width)
    return lambda x: jax.lax.scan(lambda h, row: (jnp.tanh(h @ w + row),) * 2, x[0], x)[1]


DENSE = weight(768, 768)
# A function, its arguments' shapes, and values for `a` and `b`.
PROGRAMS: dict[str, tuple[Callable[..., Array], list[str], list[tuple[int, int]]]] = {
    "encoder": (encoder(), ["a, b, 384"], [(1, 1), (1, 7), (1, 29), (4, 50), (1, 128), (1, 509)]),
    "dense": (lambda x: x @ DENSE, ["a, 768"], [(1, 1), (4, 1), (17, 1), (509, 1), (4096, 1)]),
    "product": (jnp.matmul, ["a, b", "b, b"], [(1, 1024), (37, 101), (256, 256), (1024, 1024), (128, 4096)]),
    "attention": (attend, ["a, 12, b, 64"] * 3, [(1, 19), (2, 128), (1, 509), (1, 2048)]),
    "convolutions": (convolutions(), ["1, a, b, 3"], [(32, 32), (97, 131), (224, 224)]),
    "recurrent": (recurrent(), ["a, b, 256"], [(100, 1), (31, 16)]),
    "softmax": (jax.nn.softmax, ["a, b"], [(4096, 19), (128, 128), (1024, 1024), (4, 50257)]),
    "normalize": (normalize, ["a, 768"], [(17, 1), (128, 1), (2048, 1)]),
    "elementwise": (lambda x, y: jnp.tanh(x) * y + x, ["a, b"] * 2, [(101, 101), (2048, 2048)]),
    "column_sums": (lambda x: x.sum(0), ["a, b"], [(256, 101), (4096, 1024)]),
    "transpose": (lambda x: x.T, ["a, b"], [(101, 211), (2048, 2048)]),
}


def seconds(executable: pyre.Executable, inputs: list[np.ndarray]) -> float:
    start, calls = time.thread_time(), 0
    while (spent := time.thread_time() - start) < ROUND_SECONDS:
        for _ in range(calls + 1):
            executable(*inputs)
        calls += calls + 1
    return spent / calls


def compare(symbolic: pyre.Executable, static: pyre.Executable, inputs: list[np.ndarray], rounds: int) -> Row:
    if not np.allclose(symbolic(*inputs), static(*inputs), rtol=1e-3, atol=1e-3):
        return {"pyre": Result("wrong: the two programs disagree")}
    times = zip(*[(seconds(symbolic, inputs), seconds(static, inputs)) for _ in range(rounds)])
    return {engine: Result(run_s=min(each), rounds_s=[*each]) for engine, each in zip(("pyre", "static"), times)}


def measure(settings: Settings) -> Iterator[tuple[str, Row]]:
    options: dict[str, Any] = {"threads": 1, "cache": False, **settings.options}
    for name in filter(settings.wants, PROGRAMS):
        function, shapes, values = PROGRAMS[name]
        scope, export = jax.export.SymbolicScope(), jax.export.export(jax.jit(function))
        types = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), "f") for shape in shapes]
        symbolic = pyre.compile(export(*types).mlir_module(), **options)
        for a, b in values:
            sizes = [[{"a": a, "b": b}.get(n) or int(n) for n in shape.split(", ")] for shape in shapes]
            inputs = [RANDOM.standard_normal(shape, np.float32) for shape in sizes]
            static = pyre.compile(export(*inputs).mlir_module(), **options)
            yield f"{name} {'x'.join(map(str, sizes[0]))}", compare(symbolic, static, inputs, settings.rounds or ROUNDS)
