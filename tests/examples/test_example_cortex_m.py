"""The example of a target."""

import re
import subprocess

import numpy as np
import pytest

import pyre
from pyre.testing import TargetConformance, assert_matches_interpreter, run_command
from riscv.networks import Network

EXAMPLE = "cortex-m"
pytestmark = pytest.mark.usefixtures("example")
pytest.importorskip("unicorn")


class TestConformance(TargetConformance):
    target = "cortex-m"


@pytest.mark.parametrize(
    ("cpu", "abi"), [("cortex-m0plus", "soft"), ("cortex-m3", "soft"), ("cortex-m7", "hard"), ("cortex-m33", "hard")]
)
def test_each_cpu_runs_a_model(example, cpu, abi, caplog):
    model = (example.parent / "digits.mlir").read_text()
    assert_matches_interpreter(model, target="cortex-m", cpu=cpu, abi=abi, count_instructions=True)
    assert "instructions" in caplog.text


def test_the_readmes_command(example, tmp_path, monkeypatch):
    monkeypatch.chdir(example.parents[1])
    readme = (example.parents[1] / "README.md").read_text(encoding="utf-8")
    command = re.search(r"(?m)^pyre (.* cortex-m .*) digits\.o$", readme)[1]
    assert run_command(*command.split(), str(tmp_path / "digits.o")).status == 0
    assert "int model_main(" in (tmp_path / "digits.h").read_text()


def test_smlad_saves_a_fifth_of_the_instructions():
    source, counts = str(Network(1, 6, 6, 3).convolve(32).convolve(16, 3)), []
    image = np.random.default_rng(0).integers(-128, 128, (1, 6, 6, 3), "i1")
    for cpu in ("cortex-m3", "cortex-m4"):
        model = pyre.compile(source, "cortex-m", cpu=cpu, count_instructions=True)
        np.testing.assert_array_equal(model(image), pyre.compile(source, "interpreter")(image))
        counts.append(model.program.instructions)
    assert counts[1] < 0.8 * counts[0]


@pytest.mark.parametrize("bits", [32, 64])
def test_the_helpers_of_the_smallest_core(bits):
    names, type = ["muli", "divsi", "divui", "remsi", "remui", "shli", "shrsi", "shrui"], f"tensor<64xi{bits}>"
    steps = [f"%{name} = arith.{name} %x, %{'n' if 'sh' in name else 'y'} : {type}" for name in names]
    results, types = ", ".join(f"%{name}" for name in [*names, "zeros"]), ", ".join([type] * (len(names) + 1))
    head, zeros = (
        f"func.func @main(%x: {type}, %y: {type}, %n: {type}) -> ({types}) {{",
        f"%zeros = math.ctlz %y : {type}",
    )
    source = "\n".join([head, *steps, zeros, f"return {results} : {types} }}"])
    x, y = np.random.default_rng(0).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (2, 64), f"i{bits // 8}")
    inputs = x, y >> (distances := np.arange(64, dtype=x.dtype) % bits), distances
    got = pyre.compile(source, "cortex-m", cpu="cortex-m0plus")(*inputs)
    np.testing.assert_array_equal(got, pyre.compile(source, "interpreter")(*inputs))


def test_the_hard_abi_needs_an_fpu():
    with pytest.raises(pyre.Error, match="needs an FPU, which cortex-m3 lacks"):
        pyre.compile("func.func @main() { return }", "cortex-m", cpu="cortex-m3", abi="hard")


def test_it_writes_a_header_and_an_object_that_needs_nothing(example, tool, tmp_path):
    flags = "--target", "cortex-m", "--abi", "hard"
    run_command("compile", example.parent / "digits.mlir", *flags, "-o", tmp_path / "model.o")
    facts = subprocess.run([tool("readelf"), "-hsA", tmp_path / "model.o"], capture_output=True, text=True).stdout
    assert "Tag_ABI_VFP_args: VFP registers" in facts and facts.count(" UND ") == 1  # the null symbol
    assert "int model_main(const float *" in (tmp_path / "model.h").read_text()


def test_it_is_short(example):
    texts = [path.read_text() for path in example.glob("src/**/*.py")]
    assert sum(bool(line.strip()) for text in texts for line in text.splitlines()) <= 300


def test_nothing_outside_it_knows_of_cortex_m(example):
    root = example.parents[1]
    files = [file for pattern in ("core/src/**/*.py", "plugins/*/src/**/*.[pl][yl]") for file in root.glob(pattern)]
    words = re.compile(r"cortex.m|thumb|aeabi|smlad|uc_arm_", re.IGNORECASE)
    assert files and not [file.name for file in files if words.search(file.read_text(encoding="utf-8"))]
