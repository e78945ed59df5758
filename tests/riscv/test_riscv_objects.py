"""Objects, libraries and headers as a C toolchain sees them, and the target's options."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import pyre
from pyre.testing import run_command

ROOT = Path(__file__).parents[2]
SQUARE = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = arith.mulf %x, %x : tensor<3xf32>
  return %0 : tensor<3xf32>
}"""
# Ten pointers, so that some are passed on the stack.
MANY = f"""func.func @main({", ".join(f"%x{i}: f64" for i in range(7))}) -> (f64, f64) {{
  %0 = arith.divf %x0, %x6 : f64
  %1 = math.exp %x5 : f64
  return %0, %1 : f64, f64
}}"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(source, *flags):
    outcome = run_command("compile", "--target", "riscv32", *flags, stdin=source)
    assert outcome.status == 0, outcome.stderr


def output(*command, stdin=""):
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


def test_the_example_as_the_manual_builds_it(tool, tmp_path, caplog):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/riscv.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    compiling, linking = (shlex.split(line) for line in commands.replace("\\\n", "").splitlines()[:2])
    assert run_command(*compiling[1:]).status == 0
    assert re.search(r"flash: [\d,]+ bytes.*\n.*digits_main: arena [\d,]+ bytes, stack \d+ bytes", caplog.text)
    output(tool(linking[0]), *linking[1:], "-Wall", "-Werror")
    images = Path("examples/digits.txt").read_text().splitlines()[2:]
    assert [int(output(tool("qemu-riscv32"), "digits", stdin=image)) for image in images] == list(range(10))


@pytest.mark.parametrize(
    ("features", "isa", "abi"),
    [("", "rv32i", "ilp32"), ("+m,+c", "rv32imc", "ilp32"), ("+m,+f,+c", "rv32imfc", "ilp32f")],
)
def test_two_models_link_beside_libgcc(tool, features, isa, abi):
    build(SQUARE, f"--features={features}", "--abi", abi, "--name", "first", "-o", "first.o")
    build(MANY, f"--features={features}", "--abi", abi, "--name", "second", "-o", "libsecond.a")
    Path("main.c").write_text("""
        #include "first.h"
        #include "libsecond.h"
        volatile double three = 3;
        void _start(void) {
          float x[] = {three, three / 2, -three}, y[3];
          double a = three * 4, b = three, zero = 0, quotient, one;
          first_main(x, y, 0);
          second_main(&a, &a, &a, &a, &a, &zero, &b, &quotient, &one, 0);
          register int status __asm__("a0") = y[0] * y[1] * quotient + y[2] + one, call __asm__("a7") = 93;
          __asm__ volatile("ecall" :: "r"(status), "r"(call));
        }""")
    flags = f"-march={isa} -mabi={abi} -O1 -ffreestanding -nostdlib -mno-relax main.c first.o -L. -lsecond -lgcc"
    output(tool("riscv64-unknown-elf-gcc"), *flags.split(), "-o", "both")
    assert subprocess.run([tool("qemu-riscv32"), "both"], check=False).returncode == 9 * 2.25 * 4 + 9 + 1


def test_an_embedded_core_takes_six_arguments_in_registers(tool):
    build(MANY, "--abi", "ilp32e", "--features=+c", "-o", "model.o")
    Path("main.c").write_text("""
        #include "model.h"
        double a = 12, b = 3, zero, quotient, one;
        int run(void) { return model_main(&a, &a, &a, &a, &a, &zero, &b, &quotient, &one, 0) + quotient + one; }
        __asm__(".globl _start; _start: call run; li t0, 93; ecall");
        """)
    flags = "-march=rv32ec -mabi=ilp32e -O1 -ffreestanding -nostdlib -mno-relax main.c model.o -lgcc -o main"
    output(tool("riscv64-unknown-elf-gcc"), *flags.split())
    assert (
        subprocess.run([tool("qemu-riscv32"), "-cpu", "rv32,e=true,i=false,h=false", "main"], check=False).returncode
        == 5
    )
    inputs = [np.float64(x) for x in (12, 0, 0, 0, 0, 0, 3)]
    assert pyre.compile(MANY, "riscv32", abi="ilp32e")(*inputs) == (4, 1)


def test_an_object_exports_its_functions_and_needs_nothing(tool):
    build(MANY, "--triple", "riscv32-pc-linux-elf", "--features=-m", "-o", "model.o")
    assert output(tool("riscv64-unknown-elf-nm"), "-gj", "model.o").split() == ["model_main"]


def test_the_reported_stack_is_enough_and_little_more():
    executable = pyre.compile(ROOT / "examples/digits.mlir", "riscv32")
    emulator = executable.program.emulator("main", executable.signature("main"))
    _, _, stack = executable.program.store().metadata["entries"]["main"]
    bottom = sorted(emulator.cpu.mem_regions())[1][0]
    emulator.cpu.mem_write(bottom, b"\xa5" * stack)
    emulator([np.ones((8, 8), "f")])
    assert stack / 2 < len(emulator.cpu.mem_read(bottom, stack).lstrip(b"\xa5")) <= stack < 4096


def test_a_saved_program_runs_and_counts(caplog):
    pyre.compile(MANY, "riscv32", features="+m,+c").save("many.pyre")
    compressed, plain = (
        pyre.load("many.pyre", count_instructions=True),
        pyre.compile(MANY, "riscv32", count_instructions=1),
    )
    inputs = [np.float64(x) for x in (12, 0, 0, 0, 0, 1, 3)]
    assert compressed(*inputs) == plain(*inputs) == (4, pytest.approx(np.e, 1e-15))
    assert compressed.program.instructions == pytest.approx(plain.program.instructions, 0.05)
    assert f"@main took {plain.program.instructions:,} instructions" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cpu": "sifive-e2"}, "unknown CPU 'sifive-e2'.*did you mean"),
        ({"features": "+q"}, "unknown feature 'q'"),
        ({"features": "+zvl128b"}, "zvl128b is the length of vector registers"),
        ({"features": "+e"}, "rv32e has 16 registers, so it needs the ABI ilp32e"),
        ({"abi": "ilp32e", "features": "+d"}, "too few for the extension d"),
        ({"optimize": "fast"}, "speed"),
        ({"features": "m"}, "needs a \\+ or a -"),
        ({"abi": "lp64"}, "unknown ABI 'lp64'"),
        ({"abi": "ilp32f"}, "ilp32f needs float registers, which rv32im lacks"),
        ({"abi": "ilp32d", "features": "+d,-f"}, "which rv32i lacks"),
        ({"triple": "riscv64-unknown-elf"}, "is not one for riscv32"),
        ({"instruction_limit": 2}, "raise the option instruction-limit"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(pyre.Error, match=message) as raised:
        pyre.compile(SQUARE, "riscv32", **options)(np.ones(3, "f"))
    assert not isinstance(raised.value, pyre.InternalError)


def test_a_program_too_large_for_the_addresses():
    with pytest.raises(pyre.Error, match="needs 2,400,000,000 bytes of RAM"):
        pyre.compile(SQUARE.replace("3x", "300000000x"), "riscv32")


def test_only_running_needs_the_emulator(monkeypatch):
    monkeypatch.setitem(sys.modules, "unicorn", None)
    executable = pyre.compile(SQUARE, "riscv32")
    with pytest.raises(pyre.Error, match=r"pip install .*\[emulator\]"):
        executable(np.ones(3, "f"))


@pytest.mark.posix
def test_ctrl_c_stops_an_endless_loop():
    executable = pyre.compile(
        """func.func @main(%step: i32) -> i32 {
          %one = arith.constant 1 : i32
          %0 = scf.while (%n = %one) : (i32) -> i32 {
            %more = arith.cmpi sgt, %n, %step : i32
            scf.condition(%more) %n : i32
          } do {
          ^bb0(%n: i32):
            %less = arith.subi %n, %step : i32
            scf.yield %less : i32
          }
          return %0 : i32
        }""",
        "riscv32",
    )
    assert executable(np.int32(1)) == 1
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        executable(np.int32(0))
    assert executable(np.int32(1)) == 1
