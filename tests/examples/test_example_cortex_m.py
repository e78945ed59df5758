"""The example of a target."""

import re
import subprocess

import pytest

from pyre.testing import TargetConformance, assert_matches_interpreter, run_command

EXAMPLE = "cortex-m"
pytestmark = pytest.mark.usefixtures("example")
pytest.importorskip("unicorn")


class TestConformance(TargetConformance):
    target = "cortex-m"


@pytest.mark.parametrize("cpu", ["cortex-m3", "cortex-m7"])
def test_each_cpu_runs_a_model(example, cpu, caplog):
    model = (example.parent / "digits.mlir").read_text()
    assert_matches_interpreter(model, target="cortex-m", cpu=cpu, count_instructions=True)
    assert "instructions" in caplog.text


def test_it_writes_a_header_and_an_object_that_needs_nothing(example, tool, tmp_path):
    run_command("compile", example.parent / "digits.mlir", "--target", "cortex-m", "-o", tmp_path / "model.o")
    facts = subprocess.run([tool("readelf"), "-hs", tmp_path / "model.o"], capture_output=True, text=True).stdout
    assert "ARM" in facts and facts.count(" UND ") == 1  # the null symbol
    assert "int model_main(const float *" in (tmp_path / "model.h").read_text()


def test_it_is_short(example):
    texts = [path.read_text() for path in example.glob("src/**/*.py")]
    assert sum(bool(line.strip()) for text in texts for line in text.splitlines()) <= 300


def test_nothing_outside_it_knows_of_arm(example):
    root = example.parents[1]
    files = [file for pattern in ("core/src/**/*.py", "plugins/*/src/**/*.[pl][yl]") for file in root.glob(pattern)]
    words = re.compile(r"cortex|thumb|aeabi|armv\d|_arm_", re.IGNORECASE)
    assert files and not [file.name for file in files if words.search(file.read_text(encoding="utf-8"))]
