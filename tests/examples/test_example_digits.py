"""The example."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import pyre

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("target", ["interpreter", "host"])
def test_the_model_reads_each_held_out_digit(target):
    model = pyre.compile(ROOT / "examples/digits.mlir", target)
    images = np.loadtxt(ROOT / "examples/digits.txt", np.float32).reshape(10, 8, 8)
    assert [model(image).argmax() for image in images] == list(range(10))


def test_the_script_prints_its_prediction(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["digits.py", "7"])
    runpy.run_path(str(ROOT / "examples/digits.py"))
    assert "prediction: 7 " in capsys.readouterr().out


def test_the_onnx_file_is_the_same_model():
    images = np.loadtxt(ROOT / "examples/digits.txt", np.float32).reshape(10, 8, 8)
    single, batched = (pyre.compile(ROOT / f"examples/digits.{suffix}") for suffix in ("mlir", "onnx"))
    np.testing.assert_allclose(batched(images=images), [single(image) for image in images], atol=1e-5)
