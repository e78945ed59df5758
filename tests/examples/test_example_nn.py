"""The example of a dialect and its passes."""

import numpy as np
import pytest

import pyre
from pyre.testing import run_filecheck

EXAMPLE = "nn"


def test_its_own_test(example):
    run_filecheck(example / "tests/hardswish.mlir")


@pytest.mark.parametrize("target", ["interpreter", "host"])
def test_its_op_runs_without_a_pass_being_named(example, target):
    hardswish = pyre.compile(example / "tests/hardswish.mlir", target)
    assert hardswish(np.float32([-4, -1.5, 0, 1.5, 4])).tolist() == pytest.approx([0, -0.375, 0, 1.125, 4])


def test_its_op_refuses_integers(example):
    with pytest.raises(pyre.Error, match="needs floats, not i32"):
        pyre.parse((example / "tests/hardswish.mlir").read_text().replace("f32", "i32"))
