"""The example, and what the README shows of it."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import pyre
from pyre.testing import run_command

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


def test_the_usage_in_the_readme(tmp_path, monkeypatch):
    readme, names = (ROOT / "README.md").read_text(encoding="utf-8"), {}
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    assert names["probabilities"].sum() == pytest.approx(1)
    for line in re.findall(r"^pyre (.*examples/.*)", readme, re.MULTILINE):
        outcome = run_command(*shlex.split(line, comments=True))
        assert outcome.status == 0, outcome
