"""Each operator against TFLite Micro's reference kernels: integers bit for bit, in two calls."""

import os

import numpy as np
import pytest

import pyre
from tflite_cases import CASES, graph_of, inputs_for
from tflite_models import Graph, write


@pytest.fixture(scope="module")
def micro():
    if not os.environ.get("CI"):
        pytest.importorskip("tflite_micro")
    from tflite_micro import runtime

    return runtime


def assert_matches(micro, graph, target):
    data, rng = write(graph), np.random.default_rng(0)
    peer, executable = micro.Interpreter.from_bytes(data, arena_size=1 << 22), pyre.compile(data, target, cache=False)
    for _ in range(2):
        inputs = inputs_for(graph, rng)
        for i, array in enumerate(inputs):
            peer.set_input(array, i)
        peer.invoke()
        for i, got in enumerate(executable.run("main", inputs)):
            tolerances = (1e-4, 1e-5) if got.dtype.kind == "f" else (0, 0)
            np.testing.assert_allclose(got, peer.get_output(i), *tolerances, strict=True, err_msg=f"output {i}")


@pytest.mark.parametrize("name", CASES)
def test_an_operator(micro, name):
    for seed in range(3):
        assert_matches(micro, graph_of(name, seed), "interpreter")


@pytest.mark.parametrize(("target", "first"), [("host", 0), ("host", 1), ("riscv32", 2)])
def test_operators_in_native_code(micro, runnable, target, first):
    """A sample of them, side by side in one model."""
    runnable(target)
    graphs = [graph_of(name, 1) for name in [*CASES][first::11]]
    assert_matches(micro, Graph(*([x for g in graphs for x in getattr(g, part)] for part in vars(graphs[0]))), target)
