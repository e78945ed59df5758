"""The vector extensions, under qemu: results, costs and the stack."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pyre
from fuzz.trials import assert_right, draw_trial
from pyre.debug.check import run_checked
from pyre.driver.stages import prepare
from pyre.runtime.arrays import random_inputs
from pyre.target import create_target
from pyre.testing import assert_matches_interpreter, run_command
from riscv.networks import Network

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.posix]
SAME = 1, 1, 1, 1


@pytest.fixture(autouse=True)
def qemu(tool):
    return tool("qemu-riscv32")


def measure(source, features, inputs=None):
    """The instructions, the arena and the stack of a call whose results are the interpreter's."""
    executable = pyre.compile(source, "riscv32", features=features, count_instructions=True)
    inputs = inputs or random_inputs(executable.signature("main").inputs)
    np.testing.assert_array_equal(executable(*inputs), pyre.compile(source, "interpreter")(*inputs))
    return executable.program.instructions, *executable.program.store().metadata["entries"]["main"][1:]


@pytest.mark.parametrize(("features", "most"), [("+m,+zve32x", 0.8), ("+m,+v", 0.5)])
def test_a_separable_network_meets_its_budgets(features, most):
    network = Network(1, 14, 6, 8).convolve(48, 3, pad=SAME).convolve(size=3, pad=SAME).convolve(48).convolve(10)
    instructions, arena, stack = measure(str(network), features)
    assert instructions <= most * network.multiplies
    assert arena == 2 * 14 * 6 * 48 and stack < 1024


def test_the_pieces_of_a_window_share_one_transposed_weight():
    network = Network(1, 9, 9, 3).convolve(40, shifts=(20, 31)).convolve(12, 3, pad=SAME, shifts=(30, 44))
    assert measure(str(network), "+m,+zve32x")[0] < network.multiplies
    module = pyre.parse(str(network))
    prepare(module, create_target("riscv32", features="+m,+zve32x"))
    assert str(module).count("kernel.reduce") == 10
    assert re.findall(r"arith.constant .* : tensor<(12x3x3x40|360x12)xi8>", str(module)) == ["360x12"]


def test_each_pass_keeps_the_result():
    module = pyre.parse(str(Network(1, 4, 3, 8).convolve(20).convolve(size=3, pad=SAME, shifts=(28, 36))))
    inputs = random_inputs(module.entry_points[0].function_type.inputs)
    (result,) = run_checked(module, "main", inputs, "", create_target("riscv32", features="+m,+zve32x"), None, None)
    assert len(np.unique(result)) > 1


def test_64_bit_arithmetic_takes_pairs_of_lanes():
    words, longs = "tensor<64xi32>", "tensor<64xi64>"
    steps = [f"%a = arith.extsi %x : {words} to {longs}", f"%b = arith.extui %y : {words} to {longs}"]
    steps += [f"%table = arith.constant dense<{list(range(64))}> : {longs}"]
    steps += [f"%large = arith.constant dense<{[i * 7**20 for i in range(-32, 32)]}> : {longs}"]
    steps += [f"%{name} = arith.constant dense<{n}> : {longs}" for name, n in (("few", 7), ("half", 32), ("two", 2))]
    lines = "c muli a b, d shli c table, e subi d large, f shrsi e table, g shrui e table, h xori f d, i addi h g,"
    lines += "j muli a a, k maxsi i j, l minui i c, m shrsi l few, n muli k two, o xori m n, p shrui o half, q addi p o"
    for line in lines.split(","):
        steps.append("%{} = arith.{} %{}, %{} : ".format(*line.split()) + longs)
    steps.append(f"%r = arith.trunci %q : {longs} to {words}")
    source = "\n".join([f"func.func @main(%x: {words}, %y: {words}) -> {words} {{", *steps, f"return %r : {words} }}"])
    inputs = list(np.random.default_rng(0).integers(-(2**31), 2**31, (2, 64), "i4"))
    assert measure(source, "+m,+zve32x,+zvl128b", inputs)[0] < 15 * 64


SMOOTH = """func.func @main(%x: tensor<70xf32>) -> tensor<70xf32> {
  %0 = math.tanh %x : tensor<70xf32>
  %1 = math.log %x : tensor<70xf32>
  %2 = math.exp %0 : tensor<70xf32>
  %3 = arith.mulf %1, %2 : tensor<70xf32>
  return %3 : tensor<70xf32>
}"""


@pytest.mark.parametrize(("features", "has_floats"), [("+m,+zve32f", True), ("+m,+f,+zve32x", False)])
def test_floats_take_vectors_where_those_have_them(features, has_floats):
    assert_matches_interpreter(SMOOTH, target="riscv32", features=features)
    module = pyre.parse(SMOOTH)
    prepare(module, create_target("riscv32", features=features))
    assert ("lanes = 8" in str(module)) == has_floats


def test_the_reported_stack_counts_spilled_vectors(tool, qemu, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    type = "tensor<70xf32>"  # twelve powers are live at once, and then divide in turn
    steps = [f"%x{i + 1} = arith.mulf %x{i}, %x0 : {type}" for i in range(12)]
    steps += [f"%x{i + 13} = arith.divf %x{i + 12}, %x{11 - i} : {type}" for i in range(12)]
    source = "\n".join([f"func.func @main(%x0: {type}) -> {type} {{", *steps, f"return %x24 : {type} }}"])
    for name in ("model.s", "model.o"):
        assert run_command("compile", "--target", "riscv32", "--features=+m,+v", "-o", name, stdin=source).status == 0
    assert "vlenb" in Path("model.s").read_text()
    Path("main.c").write_text("""
        #include "model.h"
        float x[70], y[70];
        void _start(void) {
          volatile int *top, *at;
          __asm__("mv %0, sp" : "=r"(top));
          for (at = top - 1000; at < top; at++) *at = 0x5a5a5a5a;
          model_main(x, y, 0);
          for (at = top - 1000; *at == 0x5a5a5a5a;) at++;
          register int status __asm__("a0") = (top - at + 3) / 4, call __asm__("a7") = 93;
          __asm__ volatile("ecall" :: "r"(status), "r"(call));
        }""")
    flags = "-march=rv32im -mabi=ilp32 -O1 -ffreestanding -nostdlib -mno-relax main.c model.o -o main"
    subprocess.run([tool("riscv64-unknown-elf-gcc"), *flags.split()], check=True)
    used = 16 * subprocess.run([qemu, "-cpu", "rv32,v=true,vlen=128", "main"], check=False).returncode
    assert used <= int(re.search(r"stack (\d+) bytes", caplog.text)[1]) < 1.5 * used


def test_qemu_counts_as_unicorn_does():
    executable = pyre.compile(str(Network(1, 4, 4, 4).convolve(8)), "riscv32", features="+m,+c", cache=False)
    counts, signature = [], executable.signature("main")
    for more in ([], ["zbb"]):  # which only qemu has
        executable.program.store().metadata["requires"] += more
        emulator = executable.program.emulator("main", signature)
        emulator.start_counting()
        emulator([np.ones((1, 4, 4, 4), "i1")])
        counts.append((type(emulator), emulator.instructions))
    assert counts[0][0] is not counts[1][0] and counts[0][1] == counts[1][1] > 1000


def test_only_running_needs_qemu(monkeypatch):
    executable = pyre.compile(SMOOTH, "riscv32", features="+m,+v")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(pyre.Error, match="needs qemu-riscv32 on the PATH"):
        executable(np.ones(70, "f"))


@pytest.mark.parametrize("seed", range(5, 9))
def test_a_random_program_agrees_with_the_interpreter(seed):
    *trial, setup = draw_trial(seed, "riscv32")
    assert_right(*trial, setup._replace(options={"features": "+m,+zve32f,+zvl128b"}))
