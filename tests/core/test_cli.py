"""`pyre run` and `pyre compile`."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyre
from core.programs import DOUBLE, SUBTRACT, identity
from pyre.testing import run_command

INPUTS = ["--input", "4xf32=1 2 3 4", "--input", "4xf32=0.5"]
RESULT = "4xf32=1.5 5.5 11.5 19.5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.mlir").write_text(SUBTRACT)


def interpret(text, *arguments):
    return run_command("run", "--target", "interpreter", *arguments, stdin=text)


def assert_refused(outcome, message, status=1):
    assert outcome.status == status and message in outcome.stderr, outcome


@pytest.mark.parametrize("file", [["model.mlir"], ["-"], []])
def test_results_go_to_standard_output(file):
    outcome = interpret(SUBTRACT, *file, *INPUTS)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, RESULT + "\n", "")


def test_without_inputs_seeded_ones_are_used_with_a_notice():
    silent, named = interpret(SUBTRACT), interpret(SUBTRACT, "--input", "random", "--input", "random")
    assert silent.stdout == named.stdout and "seeded random" in silent.stderr and not named.stderr


@pytest.mark.parametrize(
    "literal",
    [
        "f32=-0.0",
        "3xf16=inf -inf nan",
        "2x2xi8=1 -2 3 -128",
        "2xi1=true false",
        "2xui64=0 18446744073709551615",
        "2xbf16=0.5 3",
        "2xi4=-8 7",
        "2xcomplex<f32>=(1.0,2.0) (0.1,-4.0)",
        "0x3xf32=",
    ],
)
def test_a_result_prints_as_the_literal_that_gives_it(literal):
    outcome = interpret(identity(f"tensor<{literal.partition('=')[0]}>"), "--input", literal, "--expect", literal)
    assert (outcome.status, outcome.stdout) == (0, literal + "\n")


def test_a_long_result_is_cut_short():
    assert interpret(identity("tensor<1000xi8>"), "--input", "1000xi8=1").stdout == f"1000xi8={'1 ' * 64}...\n"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("4xf32=1 2", "it has 2 numbers, and needs 1 or 4"),
        ("4xf32=one", "not a number: 'one'"),
        ("4xi8=300", "300 does not fit in i8"),
        ("?xf32=1", "static shape"),
        ("4xfloat=1", "expected a type"),
        ("1.5", "must be an .npy or .npz file, a literal"),
        ("absent.npy", "cannot read absent.npy: No such file"),
        ("5xf32=1", "input 0 of @main must be tensor<4xf32>, but is 5xf32"),
        (f"{10**15}xf32=1", f"must be tensor<4xf32>, but is {10**15}xf32"),
        ("f32=", "it has 0 numbers, and needs 1\n"),
        ("4xf32> //=1", "is not a shape and a numeric type"),
        ("4xsi8=200", "200 does not fit in si8"),
    ],
)
def test_bad_values(value, message):
    assert_refused(interpret(identity("tensor<4xf32>"), "--input", value), message)


def test_a_splat_of_the_right_type_that_no_machine_holds():
    assert_refused(interpret(identity("tensor<?xf32>"), "--input", f"{10**15}xf32=1"), "memory")


@given(st.lists(st.sampled_from([*"x=?*-.,()<> ", "2", "0x", "f32", "i4", "complex<f32>", "nan", "true", "!a.b"])))
def test_any_literal_is_read_or_refused(pieces):
    for value in ("".join(pieces), "2xf32=" + "".join(pieces)):
        assert interpret(identity("tensor<2xf32>"), f"--input={value}").status in (0, 1)


def test_numpy_files_of_any_byte_and_memory_order():
    plain = np.arange(6, dtype=np.int32).reshape(2, 3)
    np.save("big.npy", np.asfortranarray(plain).astype(">i4"))
    outcome = interpret(identity("tensor<2x3xi32>"), "--input", "big.npy", "--expect", "big.npy", "--output", "y.npy")
    assert (outcome.status, outcome.stdout) == (0, "")
    np.testing.assert_array_equal(np.load("y.npy"), plain, strict=True)


def test_an_npz_file_gives_all_inputs():
    np.savez("inputs.npz", np.float32([1, 2, 3, 4]), np.full(4, 0.5, np.float32))
    assert interpret(SUBTRACT, "--input", "inputs.npz").stdout == RESULT + "\n"


@pytest.mark.parametrize("element", ["bf16", "f8E5M2", "i4"])
def test_types_that_numpy_lacks_go_through_files(element):
    text = identity(f"tensor<2x{element}>")
    assert interpret(text, "--input", f"2x{element}=1 2", "--output", "y.npy").status == 0
    assert interpret(text, "--input", "y.npy").stdout == f"2x{element}=1 2\n"


def test_a_file_that_numpy_saved_from_bfloat16():
    np.save("x.npy", np.array([1.5], ml_dtypes.bfloat16))
    assert interpret(identity("tensor<1xbf16>"), "--input", "x.npy").stdout == "1xbf16=1.5\n"


def test_pickled_and_cut_numpy_files_are_refused():
    np.save("pickled.npy", np.array([{}], object))
    np.savez_compressed("whole.npz", np.arange(1000))
    Path("cut.npz").write_bytes(Path("whole.npz").read_bytes()[:200])
    Path("empty.npy").touch()
    for name in ("pickled.npy", "cut.npz", "empty.npy"):
        assert_refused(interpret(SUBTRACT, "--input", name), f"{name} is not a whole numpy file")


def test_expectations_have_tolerances_for_floats_only():
    near, far = RESULT.replace("5.5", "5.5001"), RESULT.replace("5.5", "5.6")
    assert interpret(SUBTRACT, *INPUTS, "--expect", near).status == 0
    assert interpret(SUBTRACT, *INPUTS, "--expect", far, "--atol", "0.2").status == 0
    assert interpret(SUBTRACT, *INPUTS, "--expect", near, "--rtol", "0", "--atol", "0").status == 1
    assert_refused(
        interpret(SUBTRACT, *INPUTS, "--expect", far), "1 of 4 elements differ; at [1] got 5.5, expected 5.6"
    )
    assert_refused(interpret(SUBTRACT, *INPUTS, "--expect", "4xf32=nan"), "4 of 4 elements differ")
    assert_refused(interpret(SUBTRACT, *INPUTS, "--expect", "f32=1"), "got 4xf32, expected f32")
    assert_refused(
        interpret(SUBTRACT, *INPUTS, "--expect", near, "--expect", near), "has 1 result, but --expect gives 2"
    )
    assert interpret(identity("tensor<i32>"), "--input", "i32=5", "--expect", "i32=6", "--atol", "9").status == 1


def test_a_pipeline_alone_prints_the_program_and_with_more_it_runs(toy):
    assert "arith.addf" in run_command("run", "--pipeline", "toy-to-arith", stdin=DOUBLE).stdout
    assert interpret(DOUBLE, "--pipeline", "toy-to-arith", "--input", "2x2xf32=2").stdout == "2x2xf32=4.0 4.0 4.0 4.0\n"


def test_choosing_the_function():
    text = identity("tensor<i8>").replace("main", "a") + identity("tensor<i1>").replace("main", "b")
    assert interpret(text, "--function", "b", "--input", "i1=true").stdout == "i1=true\n"
    assert_refused(interpret(text), "name one of @a, @b")


@pytest.mark.parametrize("name", ["model.pyre", "model.bin"])
def test_compile_then_run(name):
    assert run_command("compile", "model.mlir", "--threads", "1", "-o", name).status == 0
    assert run_command("run", name, *INPUTS, "--expect", RESULT).status == 0
    assert_refused(run_command("run", name, "--target", "interpreter"), "is compiled already")
    assert_refused(run_command("opt", name), "is a compiled program")


def test_a_target_emits_its_own_files_for_fixed_shapes(toy):
    command, dynamic = ["compile", "--target", "toy", "--name", "net", "-o", "net.o"], DOUBLE.replace("2x2", "?x2")
    assert_refused(run_command(*command, stdin=dynamic), "give its shape with --shape 0=SIZES")
    assert_refused(run_command(*command, "--shape", "0=3x3", stdin=dynamic), "cannot take tensor<3x3xf32>")
    assert_refused(run_command(*command, "--shape", "1=3x2", stdin=dynamic), "names argument 1")
    assert_refused(run_command(*command, "--emit", "spv", stdin=DOUBLE), "cannot emit 'spv'")
    assert_refused(run_command(*command[:-1], "net.h", "--emit", "obj", stdin=DOUBLE), "net.h needs another suffix")
    assert not Path("net.o").exists()
    assert run_command(*command, "--shape", "arg0=3x2", stdin=dynamic).status == 0
    assert "arith.addf %arg0, %arg0 : tensor<3x2xf32>" in Path("net.o").read_text()
    assert Path("net.h").read_text() == "net"


@pytest.mark.parametrize("argument", ["1", "arg1", "%arg1", "image", "%image"])
def test_a_shape_is_given_by_position_or_by_name(toy, argument):
    program = """func.func @other() { return }
    func.func @main(%n: tensor<f32> {my.note = "%a: b"},  // %c: d
                    %image: tensor<?x2xf32>) -> tensor<?x2xf32> { return %image : tensor<?x2xf32> }"""
    command = ["compile", "--target", "toy", "--emit", "obj", "-o", "-", "--shape"]
    assert "-> tensor<5x2xf32>" in run_command(*command, f"{argument}=5x2", stdin=program).stdout
    assert_refused(run_command(*command, "imag=5x2", stdin=program), "did you mean 'image'?")


def test_a_shape_leaves_the_static_arguments_of_other_functions(toy):
    other = "func.func @other(%x: tensor<7xf32>) { return }"
    command = ["compile", "--target", "toy", "--emit", "obj", "-o", "-", "--shape", "0=3x2"]
    text = run_command(*command, stdin=DOUBLE.replace("2x2", "?x2") + other).stdout
    assert "-> tensor<3x2xf32>" in text and "tensor<7xf32>" in text
    assert_refused(run_command(*command, stdin=other), "cannot take tensor<3x2xf32>")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("run absent.mlir", 1, "cannot read absent.mlir"),
        ("run absent.pyre", 1, "cannot read absent.pyre"),
        ("run model.mlir --target interpreter --cpu skylake", 1, "unknown option 'cpu'"),
        (
            "compile model.mlir --target interpreter -o absent/model.pyre",
            1,
            f"cannot write {Path('absent/model.pyre')}",
        ),
        ("opt model.mlir -o .", 1, "cannot write ."),
        ("run model.mlir --option threads", 2, "has no '='"),
        ("run model.mlir --threads many", 2, "--threads"),
        ("run model.mlir --inptu 1", 2, "--input"),
        ("compile model.mlir", 2, "-o"),
        ("compile model.mlir --shape 0=big -o x", 2, "is not like 0=1x224x224x3"),
        ("launch", 2, "launch"),
    ],
)
def test_statuses(command, status, message):
    assert_refused(run_command(*command.split()), message, status)


def test_the_version():
    assert run_command("--version").stdout == f"pyre {pyre.__version__}\n"


def test_a_closed_pipe_ends_the_command_quietly():
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-m", "pyre", "opt"], stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdout.close()
        process.stdin.write(SUBTRACT.encode())
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


@pytest.mark.parametrize("target", ["interpreter", "host"])
@pytest.mark.posix
def test_an_interrupt_ends_a_run_that_loops_for_ever(target):
    text = """
    func.func @main(%x: i32) -> i32 {
      %one = arith.constant 1 : i32
      %even = arith.addi %x, %x : i32
      %0 = scf.while (%i = %even) : (i32) -> i32 {
        %go = arith.cmpi ne, %i, %one : i32
        scf.condition(%go) %i : i32
      } do {
      ^bb0(%i: i32):
        %next = arith.addi %i, %even : i32
        scf.yield %next : i32
      }
      return %0 : i32
    }"""
    Path("model.mlir").write_text(text)
    command = [sys.executable, "-m", "pyre", "run", "model.mlir", "--target", target]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "seeded random" in process.stderr.readline()  # the last thing before it runs
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()
