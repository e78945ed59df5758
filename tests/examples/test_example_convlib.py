"""The example of a target that claims part of a program."""

import pickle
import subprocess

import numpy as np
import pytest

import pyre
from pyre.testing import assert_matches_interpreter, run_command

EXAMPLE = "convlib"
X = np.random.default_rng(0).integers(-128, 128, (1, 9, 6, 1), np.int8)


@pytest.fixture
def model(example):
    return example / "tests/spotter.mlir"


def test_both_sides_run_under_qemu(model, tool, tmp_path, caplog):
    assert (
        run_command("compile", model, "--target", "convlib", "--features", "+m,+c", "-o", tmp_path / "model.o").status
        == 0
    )
    assert "convlib takes 6 ops, in 2 regions" in caplog.text
    header = (tmp_path / "model.h").read_text()
    assert "needs: c m" in header and "MODEL_CONVLIB_1_SCRATCH_BYTES 30" in header
    flags = ["-march=rv32imc", "-mabi=ilp32", "-O2", "-ffreestanding", "-nostdlib", "-mno-relax", "-include", "model.h"]
    sources = [model.with_name("main.c"), "model.convlib.c", "model.o"]
    subprocess.run([tool("riscv64-unknown-elf-gcc"), *flags, "-I.", *sources, "-lgcc"], cwd=tmp_path, check=True)
    done = subprocess.run(
        [tool("qemu-riscv32"), tmp_path / "a.out"], input=X.tobytes(), capture_output=True, check=True
    )
    wanted = pyre.compile(model, "interpreter")(X)
    assert done.stdout == wanted.tobytes() and len(np.unique(wanted)) > 10


@pytest.mark.posix
def test_both_sides_run_in_a_process(model, tool, runnable):
    tool("cc"), runnable("riscv32")
    loaded = pickle.loads(pickle.dumps(pyre.compile(model, "convlib")))
    np.testing.assert_array_equal(loaded(X), pyre.compile(model, "interpreter")(X))
    skewed = model.read_text().replace("%w2, %bias, %point, %zero", "%w2, %bias, %point, %point")
    assert_matches_interpreter(skewed, [X], "convlib")


def test_a_c_file_of_the_user_is_kept(model, tmp_path):
    (own := tmp_path / "model.convlib.c").write_text("mine")
    outcome = run_command("compile", model, "--target", "convlib", "-o", tmp_path / "model.o")
    assert "would be replaced" in outcome.stderr and own.read_text() == "mine"


def test_it_is_short(example):
    assert sum(len(path.read_text().splitlines()) for path in example.glob("src/*/*.*")) <= 150
