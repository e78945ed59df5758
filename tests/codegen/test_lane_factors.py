"""Tiles that load a factor for several steps at once. Their code is portable, so any host can run it."""

from dataclasses import replace

import numpy as np
import pytest

import pyre
from common import tensor
from fuzz.trials import Setup, assert_right_each_time
from pyre_codegen.schedule.tile import Tile
from pyre_llvm.host import HostTarget


@pytest.fixture
def runs(monkeypatch):
    """Makes the host such a machine, and lists the loops that are written in that way."""
    start, in_runs, written = HostTarget.__init__, Tile._in_runs, []
    changes = {"vector_bytes": 16, "registers": 32, "lane_factors": True}
    monkeypatch.setattr(HostTarget, "__init__", lambda self, o, machine: start(self, o, replace(machine, **changes)))
    monkeypatch.setattr(Tile, "_in_runs", lambda *arguments: written.append(1) or in_runs(*arguments))
    return written


@pytest.mark.parametrize(
    ("element", "total", "rows", "depth", "sizes"),
    [
        ("f32", "f32", 37, 259, [(37, 259)]),
        ("f32", "f32", 16, 2053, [(16, 2053)]),  # summed in blocks
        ("f64", "f64", 37, 131, [(37, 131)]),
        ("i8", "i32", 77, 428, [(77, 428)]),
        ("f32", "f32", "?", "?", [(1, 0), (7, 3), (23, 4), (40, 1031)]),
    ],
)
def test_steps_that_fill_no_vector_are_taken_and_nothing_more_is_read(runs, element, total, rows, depth, sizes):
    a, b, c = tensor([rows, depth], element), tensor([depth, 48], element), tensor([rows, 48], total)
    text = f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = stablehlo.dot %a, %b : ({a}, {b}) -> {c}
      return %c : {c} }}"""
    rng, dtype = np.random.default_rng(0), {"f32": np.float32, "f64": np.float64, "i8": np.int8}[element]
    calls = [[rng.integers(1, 9, shape).astype(dtype) for shape in ((m, k), (k, 48))] for m, k in sizes]
    assert_right_each_time(text, calls, 1, Setup())
    assert runs


def test_the_words_of_a_block_of_rounded_activations_are_loaded_together(runs):
    rng = np.random.default_rng(0)
    x, weights = (rng.integers(-127, 127, shape).astype(np.float32) for shape in ((11, 512), (512, 512)))
    a, b = tensor(x.shape), tensor(weights.shape)
    text = f"""func.func @main(%a: {a}) -> {a} {{
      %b = stablehlo.constant dense<"0x{weights.tobytes().hex()}"> : {b}
      %c = stablehlo.dot %a, %b : ({a}, {b}) -> {a}
      return %c : {a} }}"""
    got, wanted = pyre.compile(text, weights="int8", cache=False)(x), x @ weights
    assert np.linalg.norm(got - wanted) < 0.02 * np.linalg.norm(wanted)
