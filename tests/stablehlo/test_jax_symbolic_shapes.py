"""JAX's exports with symbolic shapes: compiled once, and compared with XLA at several shapes."""

import os

import numpy as np
import pytest

import pyre
from common import symbolic_executable
from pyre.passes import PassManager, name_sizes
from stablehlo.compound import normal

if not os.environ.get("CI"):
    pytest.importorskip("jax")

import jax
import jax.numpy as jnp
from jax import lax, random

KERNEL = normal((3, 3, 2, 4))


def gradient(function):
    return jax.grad(lambda x: jnp.sin(function(x)).sum())


def rows_of(x):
    return (abs(x[:, 0]) * 1000).astype(np.int32) % x.shape[0]


def pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (2, 3), (2, 2), "SAME")


def recur(x):
    return lax.scan(lambda total, row: (jnp.tanh(total + row), total), x[0], x)[1]


def upsample(x):
    return lax.conv_transpose(jnp.stack([x, -x], -1)[None], KERNEL, (2, 3), "SAME")


def draw(x):
    state, threefry = jnp.arange(4, dtype=np.uint32), lax.RandomAlgorithm.RNG_THREE_FRY
    return random.uniform(random.key(1), x.shape), lax.rng_bit_generator(state, x.shape, algorithm=threefry)


PROGRAMS = {
    "cumulative": lambda x: (x.cumsum(1), lax.cummax(x, 0, reverse=True), lax.cumlogsumexp(x, 1), x[:, ::2].cumsum(1)),
    "pool": gradient(pool),
    "upsample": upsample,
    "take": gradient(lambda x: x[rows_of(x)]),
    "search": lambda x: (x.argmax(1), x.argmin(0), lax.top_k(x, jax.core.min_dim(*x.shape))),
    "scan": gradient(recur),
    "random": draw,
    "fft": lambda x: jnp.fft.irfft(jnp.fft.rfft(jnp.tile(x[..., None], 6))),
    "switch": lambda x: lax.switch(rows_of(x)[0], [jnp.sin, jnp.flip], x),
}


def exported(function, **options):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("a, b"), np.float32)
    return jax.export.export(jax.jit(function), **options)(shape).mlir_module()


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_compile_agrees_with_xla(name):
    executable = symbolic_executable(exported(PROGRAMS[name]))
    for x in map(normal, [(1, 1), (7, 3), (6, 41)]):
        xla = jax.jit(PROGRAMS[name]).lower(x).compile({"xla_backend_optimization_level": 0})
        for got, want in zip(executable.run("main", [x]), jax.tree.leaves(xla(x)), strict=True):
            slack = 1e-4 * (want.dtype.kind == "f")
            np.testing.assert_allclose(got, np.asarray(want), slack, slack, strict=True)


def test_an_export_for_several_platforms_takes_the_number_of_one():
    executable = symbolic_executable(exported(lambda x: x.cumsum(1), platforms=["cpu", "tpu"]))
    for platform in (0, 1):
        np.testing.assert_array_equal(executable(platform, np.ones((2, 3), np.float32)), [[1, 2, 3]] * 2)


def after(pipeline, function):
    name_sizes(module := pyre.parse(exported(function)))
    PassManager().run(module, pipeline)
    return {op.name for op in module.walk()}


def test_a_scan_finds_its_row_with_scalars():
    assert not {"stablehlo.real_dynamic_slice", "stablehlo.clamp"} & after("canonicalize", recur)


def test_the_rounds_of_threefry_are_unrolled():
    assert "stablehlo.while" not in after("canonicalize,stablehlo-decompose", draw)


def test_a_cumulative_op_is_one_pass():
    """Each window of this one would take a million steps."""
    ones = np.ones((1, 1 << 20), np.float32)
    assert "scf.for" in after("stablehlo-decompose,stablehlo-to-linalg", lambda x: x.cumsum(1))
    np.testing.assert_array_equal(symbolic_executable(exported(lambda x: x.cumsum(1)))(ones), ones.cumsum(1))
