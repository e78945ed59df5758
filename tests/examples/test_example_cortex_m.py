"""The example of a target."""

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
    assert "void model_main(const float *" in (tmp_path / "model.h").read_text()


def test_it_is_short(example):
    texts = [path.read_text() for path in example.glob("src/**/*.py")]
    assert sum(bool(line.strip()) for text in texts for line in text.splitlines()) <= 300
