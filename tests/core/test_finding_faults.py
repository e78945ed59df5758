"""With passes and a target that are wrong on purpose: `--check-each`, reproducers and `pyre reduce`."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import pyre
from core.programs import DOUBLE, SUBTRACT
from pyre.testing import assert_matches_interpreter, run_command

pytestmark = pytest.mark.usefixtures("toy")


@pytest.mark.parametrize("command", [["opt"], ["run"], ["run", "--target", "toy"]], ids=" ".join)
def test_the_wrong_pass_is_named_with_the_op_and_the_values(command):
    outcome = run_command(*command, "--check-each", "--pipeline", "cse,toy-swap-subtractions,dce", stdin=SUBTRACT)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert (
        "<stdin>:3:8: error: the pass toy-swap-subtractions of toy-plugin changed result 0 of @main" in outcome.stderr
    )
    assert re.search(r"this arith.subf: 4 of 4 elements differ; at \[0\] got \S+, expected \S+", outcome.stderr)


def test_right_passes_and_a_right_target_are_let_through():
    for text in (DOUBLE, DOUBLE.replace("2x2", "?x2")):
        outcome = run_command("run", "--check-each", "--target", "toy", "--input", "2x2xf32=1", stdin=text)
        assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "2x2xf32=2.0 2.0 2.0 2.0\n", "")


def test_inputs_that_do_not_fit_each_other_are_no_fault_of_a_pass():
    inputs = ["--input", "4xf32=1", "--input", "3xf32=1"]
    outcome = run_command("run", "--check-each", "--target", "toy", *inputs, stdin=SUBTRACT.replace("<4x", "<?x"))
    assert outcome.status == 1 and "3:8: error: arith.subf" in outcome.stderr


def test_a_wrong_target_is_named():
    outcome = run_command("run", "--check-each", "--target", "toy", "--option", "fault=result", stdin=SUBTRACT)
    assert outcome.status == 1 and "<stdin>:4:8: error: the target toy changed result 0 of @main" in outcome.stderr
    assert_matches_interpreter(SUBTRACT, target="toy")
    with pytest.raises(AssertionError, match="result 0 of @main on toy"):
        assert_matches_interpreter(SUBTRACT, target="toy", fault="result")


def test_a_program_runs_again_only_after_a_pass_that_changes_it(toy, monkeypatch):
    monkeypatch.setattr(toy.Double, "evaluate", lambda self, x: (toy.log.append("ran"), x + x)[1])
    assert run_command("opt", "--check-each", "--cse", "--dce", "--inline", stdin=DOUBLE).status == 0
    assert toy.log == ["ran"]


def test_the_tolerance_can_be_widened():
    assert run_command("opt", "--check-each", "--toy-swap-subtractions", "--atol", "100", stdin=SUBTRACT).status == 0


def test_what_cannot_be_checked_is_said(caplog):
    opaque = run_command("opt", "--check-each", "--toy-to-opaque", stdin=DOUBLE)
    assert opaque.status == 0 and "toy-to-opaque of toy-plugin is not checked" in caplog.text
    assert run_command("opt", "--check-each", "--cse", stdin=opaque.stdout).status == 0
    assert "@main is not checked, since it does not run" in caplog.text


NOT_FINITE = """\
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %mask = arith.constant dense<0xFF800000> : tensor<2xf32>
  %masked = arith.addf %x, %mask : tensor<2xf32>
  %y = call @ratio(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %z = arith.maximumf %masked, %y : tensor<2xf32>
  return %z : tensor<2xf32>
}
func.func private @ratio(%x: tensor<2xf32>) -> tensor<2xf32> {
  %square = arith.mulf %x, %x : tensor<2xf32>
  %ratio = arith.divf %square, %x : tensor<2xf32>
  return %ratio : tensor<2xf32>
}
"""


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("2", ""),
        ("nan", ""),
        ("0", "<stdin>:10:12: error: arith.divf made a NaN at [1], from 0.0 and 0.0"),
        ("1e30", "<stdin>:9:13: error: arith.mulf made an infinity at [1], from 1e+30 and 1e+30"),
    ],
)
def test_the_first_nan_or_infinity_that_an_op_makes(value, message):
    outcome = run_command("run", "--target", "toy", "--check-finite", f"--input=2xf32=1 {value}", stdin=NOT_FINITE)
    assert (outcome.status, outcome.stderr.partition("\n")[0]) == (bool(message), message)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("opt --cse --toy-crash -o -", "internal error in the pass toy-crash of toy-plugin: ZeroDivisionError: a slip"),
        ("opt - --toy-break-ir", "the pass toy-break-ir of toy-plugin left invalid IR"),
        (
            "run --pipeline toy-never-settle",
            "the pass toy-never-settle of toy-plugin: RuntimeError: the rewrites",
        ),
        ("compile --target toy --option fault=compile -o never.pyre", "internal error in the target toy: KeyError"),
    ],
)
def test_an_internal_error_names_its_step_and_one_command_replays_it(command, message):
    outcome = run_command(*command.split(), stdin=SUBTRACT)
    assert outcome.status == 70 and message in outcome.stderr and "Traceback" not in outcome.stderr
    again = run_command(*shlex.split(re.search(r"to see it again, run: pyre (.*)", outcome.stderr)[1]))
    assert again.status == 70 and message in again.stderr


@pytest.mark.parametrize("command", ["run", "bench", "view -o -", "compile -o -"])
def test_without_the_cache_no_program_is_saved(command, tmp_path):
    words = [*command.split(), "--target", "toy", "--option", "fault=compile", "--option", "cache=no"]
    outcome = run_command(*words, stdin=SUBTRACT)
    assert outcome.status == 70 or command.startswith("view")
    assert "KeyError" in outcome.stderr and not (tmp_path / "cache").exists()


def test_without_the_cache_the_command_names_the_programs_own_file(tmp_path):
    (path := tmp_path / "model.mlir").write_text(SUBTRACT)
    outcome = run_command("run", str(path), "--target", "toy", "--option", "fault=run", "--option", "cache=no")
    words = shlex.split(re.search(r"to see it again, run: pyre (.*)", outcome.stderr)[1])
    assert words[1] == str(path) and not (tmp_path / "cache").exists()
    assert "internal error in the target toy: AttributeError" in run_command(*words).stderr


def test_a_crash_of_the_parser_saves_nothing_without_the_cache(monkeypatch, tmp_path):
    monkeypatch.setattr("pyre.api.parse_module", None)
    with pytest.raises(pyre.InternalError, match="the cache is off") as caught:
        pyre.compile(SUBTRACT, cache=False)
    assert caught.value.reproducer is None and not (tmp_path / "cache").exists()


@pytest.mark.posix
def test_the_python_api_saves_a_reproducer_too():
    with pytest.raises(pyre.InternalError) as caught:
        pyre.compile(pyre.parse(SUBTRACT), "toy", fault="compile", sizes=(1, 2))
    assert isinstance(caught.value.__cause__, KeyError)
    assert Path(shlex.split(caught.value.reproducer)[2]).stat().st_mode & 0o777 == 0o600
    assert "KeyError" in run_command(*shlex.split(caught.value.reproducer)[1:]).stderr


def model(special):
    """Three hundred ops, with `special` in a function that is called halfway."""
    type, lines = "tensor<4xf32>", []
    for i in range(100):
        last = (
            f"call @special(%v{i}, %m{i}) : ({type}, {type}) -> {type}" if i == 60 else f"arith.addf %m{i}, %x : {type}"
        )
        lines += [f"%c{i} = arith.constant dense<{0.5 + i / 400}> : {type}"]
        lines += [f"%m{i} = arith.mulf %v{i}, %c{i} : {type}", f"%v{i + 1} = {last}"]
    body = "\n".join(lines)
    return f"""
func.func @main(%v0: {type} {{other.note}}, %x: {type}) -> ({type}, {type}) {{
  {body}
  return %v100, %v62 : {type}, {type}
}}
func.func private @special(%a: {type}, %b: {type}) -> {type} {{
  %0 = {special} %a, %b : {type}
  return %0 : {type}
}}"""


def op_names(text):
    return [op.name for op in pyre.parse(text).functions[0].body.block]


@pytest.mark.linux  # only a fork has the plugin that the test registers
@pytest.mark.parametrize(
    ("flags", "failure"),
    [
        ("--pipeline cse,toy-swap-subtractions", "toy-swap-subtractions of toy-plugin changes what it computes"),
        ("--pipeline toy-crash", "toy-crash of toy-plugin: ZeroDivisionError"),
        ("--pipeline toy-die", "kills the process, with status -9"),
        ("--target toy --option fault=result", "the target toy changes what it computes"),
    ],
)
def test_a_large_program_comes_down_to_the_op_at_fault(flags, failure):
    outcome = run_command("reduce", *flags.split(), stdin=model("arith.subf"))
    assert outcome.status == 0 and failure in outcome.stderr and "303 ops came down to 2" in outcome.stderr
    assert op_names(outcome.stdout) == ["arith.subf", "func.return"]


@pytest.mark.linux
def test_inputs_are_saved_where_the_fault_needs_them(tmp_path):
    text = """
    func.func @f(%a: f32, %b: f32) -> f32 {
      %c = arith.negf %b : f32
      %0 = arith.minimumf %a, %c : f32
      return %0 : f32
    }"""
    path, flags = tmp_path / "small.mlir", ["--pipeline", "toy-drop-minimum"]
    outcome = run_command("reduce", *flags, "--input", "f32=9", "--input", "f32=-7", "-o", path, stdin=text)
    assert f"--input {path}.npz" in outcome.stderr and op_names(path) == ["arith.minimumf", "func.return"]
    assert list(np.load(f"{path}.npz").values()) == [9, 7]
    replay = run_command("run", path, *flags, "--target", "toy", "--check-each", "--input", f"{path}.npz")
    assert "toy-drop-minimum of toy-plugin changed result 0" in replay.stderr


@pytest.mark.linux
def test_a_function_with_tuples_is_reduced_with_the_values_of_their_members(tmp_path):
    text = """
    !x = tensor<f32>
    func.func @f(%unused: !x, %pair: tuple<!x, tuple<!x>>) -> tuple<!x> {
      %a = stablehlo.get_tuple_element %pair[0] : (tuple<!x, tuple<!x>>) -> !x
      %rest = stablehlo.get_tuple_element %pair[1] : (tuple<!x, tuple<!x>>) -> tuple<!x>
      %b = stablehlo.get_tuple_element %rest[0] : (tuple<!x>) -> !x
      %0 = arith.minimumf %b, %a : !x
      %1 = stablehlo.tuple %0 : tuple<!x>
      return %1 : tuple<!x>
    }"""
    path, inputs = tmp_path / "small.mlir", [f"--input=f32={n}" for n in (0, 7, 9)]
    outcome = run_command("reduce", "--pipeline", "toy-drop-minimum", *inputs, "-o", path, stdin=text)
    assert outcome.status == 0 and op_names(path) == ["arith.minimumf", "func.return"]
    assert sorted(np.load(f"{path}.npz").values()) == [7, 9]


@pytest.mark.posix
def test_a_script_shrinks_a_large_program():
    outcome = run_command("reduce", "--test", "grep -q subf", stdin=model("arith.subf"))
    assert "303 ops came down to 2" in outcome.stderr and op_names(outcome.stdout) == ["arith.subf", "func.return"]


@pytest.mark.posix
def test_a_script_decides_and_regions_are_reduced_too():
    text = """
    func.func @f(%c: i1, %x: i32) -> i32 {
      %0 = "other.op"(%x) : (i32) -> !other.type
      %1 = scf.if %c -> i32 {
        %2 = arith.addi %x, %x : i32
        %3 = arith.muli %2, %x : i32
        %4 = arith.subi %3, %x : i32
        scf.yield %4 : i32
      } else {
        scf.yield %x : i32
      }
      return %1 : i32
    }"""
    script = shlex.join([sys.executable, "-Sc", "import sys; sys.exit('muli' not in open(sys.argv[1]).read())"])
    outcome = run_command("reduce", "--test", script, stdin=text)
    assert re.findall(r"(?:arith|other)\.\w+", outcome.stdout) == ["arith.muli"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--pipeline", "cse"], "it does not fail"), (["--test", "./absent"], "cannot run ./absent")],
)
def test_nothing_to_reduce(flags, message):
    outcome = run_command("reduce", *flags, stdin=SUBTRACT)
    assert (outcome.status, outcome.stdout) == (1, "") and message in outcome.stderr
