"""The wide forms of ops with drawn attributes. They are lowered for the target, and the interpreter runs that."""

import numpy as np
import pytest

import pyre
from pyre.passes import PassManager
from pyre.target import create_target
from stablehlo.drawn import drawn


@pytest.mark.parametrize("name", ["scatter", "select_and_scatter", "sort", "running_total"])
def test_a_wide_form_keeps_the_result(name, monkeypatch):
    for constant, value in ("scattering._FEW", 0), ("scattering._FAN", 2), ("trees._BLOCK", 3):  # the tensors are tiny
        monkeypatch.setattr(f"pyre_stablehlo.lower.wide.{constant}", value)
    differs = False
    for seed in range(12):
        text, inputs = drawn(name, seed)
        PassManager(create_target("spirv")).run(wide := pyre.parse(text), "stablehlo-to-linalg")
        PassManager().run(plain := pyre.parse(text), "stablehlo-to-linalg")
        differs |= str(wide) != str(plain)
        for got, want in zip(*(pyre.compile(each, "interpreter").run("main", inputs) for each in (wide, text))):
            np.testing.assert_array_equal(got, want, text, strict=True)
    assert differs
