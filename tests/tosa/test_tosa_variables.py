"""Variables keep their values between calls, on every target."""

import numpy as np
import pytest

import pyre
from common import transformed
from pyre.testing import run_command

# @main adds its input to the total twice, in a loop, and counts in the loop's condition how often that is tested.
COUNTER = """
tosa.variable @total = dense<[1.0, 2.0]> : tensor<2xf32>
tosa.variable @tests : tensor<i32>
func.func private @add(%x: tensor<2xf32>) {
  %old = tosa.variable_read @total : tensor<2xf32>
  %new = tosa.add %old, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  tosa.variable_write @total, %new : tensor<2xf32>
  return
}
func.func @main(%x: tensor<2xf32> {tosa.tensor_name = "x"}, %really: tensor<i1>) -> tensor<2xf32> {
  %one = tosa.const values(dense<1> : tensor<i32>) : () -> tensor<i32>
  %two = tosa.const values(dense<2> : tensor<i32>) : () -> tensor<i32>
  %end = tosa.while_loop (%left = %two) : (tensor<i32>) -> tensor<i32> {
    %old = tosa.variable_read @tests : tensor<i32>
    %new = tosa.add %old, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    tosa.variable_write @tests, %new : tensor<i32>
    %more = tosa.greater_equal %left, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tosa.yield %more : tensor<i1>
  } do {
  ^bb0(%left: tensor<i32>):
    tosa.cond_if %really : tensor<i1> {
      func.call @add(%x) : (tensor<2xf32>) -> ()
    } else {
    }
    %next = tosa.sub %left, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    tosa.yield %next : tensor<i32>
  }
  %total = tosa.variable_read @total : tensor<2xf32>
  return %total : tensor<2xf32>
}
func.func @tests_so_far() -> tensor<i32> {
  %tests = tosa.variable_read @tests : tensor<i32>
  return %tests : tensor<i32>
}
"""
X = np.array([1, 10], np.float32)


def assert_counts(run):
    first = run(X, np.array(True))
    assert first.tolist() == [3, 22]
    first[:] = 0
    assert run(X, np.array(False)).tolist() == [3, 22]
    assert run(X, np.array(True)).tolist() == [5, 42]
    assert run.run("tests_so_far", [])[0] == 9


@pytest.mark.parametrize(
    ("pipeline", "target"), [("", "interpreter"), ("tosa-to-linalg,lower-ml-program", "interpreter"), ("", "host")]
)
def test_values_last_from_call_to_call_and_a_saved_program_starts_afresh(pipeline, target, tmp_path):
    run = pyre.compile(str(transformed(COUNTER, pipeline)), target, cache=False)
    assert_counts(run)
    run.save(tmp_path / "counter.pyre")
    assert_counts(pyre.load(tmp_path / "counter.pyre"))


@pytest.mark.parametrize("target", ["interpreter", "host"])
def test_all_specializations_of_a_program_share_the_variables(target):
    text = """
    tosa.variable @sum : tensor<1xf32>
    func.func @main(%x: tensor<?xf32>) -> tensor<1xf32> {
      %old = tosa.variable_read @sum : tensor<1xf32>
      %part = tosa.reduce_sum %x axis(0) : (tensor<?xf32>) -> tensor<1xf32>
      %new = tosa.add %old, %part : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
      tosa.variable_write @sum, %new : tensor<1xf32>
      return %new : tensor<1xf32>
    }
    func.func @peek() -> tensor<1xf32> {
      %sum = tosa.variable_read @sum : tensor<1xf32>
      return %sum : tensor<1xf32>
    }"""
    run = pyre.compile(text, target, cache=False)
    assert [run(np.ones(size, np.float32)).item() for size in (2, 3, 2)] == [2, 5, 7]
    assert run.run("peek", [])[0] == 7


def test_check_each_follows_the_variables_through_the_lowering():
    outcome = run_command("opt", "--canonicalize", "--cse", "--tosa-to-linalg", "--check-each", stdin=COUNTER)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert "ml_program.global private mutable @tests(dense<0> : tensor<i32>)" in outcome.stdout


@pytest.mark.parametrize("pipeline", ["", "tosa-to-linalg"])
def test_mlir_reads_them(mlir_opt, pipeline):
    text = str(transformed(COUNTER, pipeline))
    assert_counts(pyre.compile(mlir_opt(text), "interpreter"))
