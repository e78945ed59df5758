"""Ops with drawn attributes: the interpreter agrees with XLA, and the lowering and the host with the interpreter."""

import os

import numpy as np
import pytest

import pyre
from pyre.passes import PassManager
from pyre.testing import assert_matches_interpreter
from pyre.text import print_op
from stablehlo.drawn import DRAWERS, drawn

pytestmark = pytest.mark.parametrize("name", DRAWERS)


def assert_same(got, want, text):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(a, b, text, strict=True)


def test_lowering_keeps_the_result(name):
    for seed in range(15):
        text, inputs = drawn(name, seed)
        module = pyre.parse(text)
        want = pyre.compile(module, "interpreter").run("main", inputs)
        PassManager().run(module, "stablehlo-to-linalg")
        assert "stablehlo." not in str(module)
        assert_same(pyre.compile(module, "interpreter").run("main", inputs), want, text)


def test_both_forms_read_back(name):
    for seed in range(4):
        module = pyre.parse(drawn(name, seed)[0])
        assert str(pyre.parse(str(module))) == str(pyre.parse(print_op(module, generic=True))) == str(module)


def test_host_agrees(name):
    for seed in range(15, 19):
        assert_matches_interpreter(*drawn(name, seed), rtol=0, atol=0)


def test_xla_agrees(name):
    if not os.environ.get("CI"):
        pytest.importorskip("jax")
    import jax
    from jax.extend.backend import get_backend, get_compile_options

    client = get_backend("cpu")
    for seed in range(4):
        text, inputs = drawn(name, seed)
        got = pyre.compile(text, "interpreter").run("main", inputs)
        if all(array.size for array in (*inputs, *got)):
            with jax.enable_x64(True):
                compiled = client.compile_and_load(text, client.devices()[:1], get_compile_options(1, 1))
                want = [np.asarray(result) for result in compiled.execute([jax.device_put(a) for a in inputs])]
            assert_same(got, want, text)
