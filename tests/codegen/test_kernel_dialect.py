"""Kernels as text: every stage reads back and runs, and a slip in one is a diagnostic."""

import re

import numpy as np
import pytest

import pyre
from codegen.stages import STAGES, stages
from fuzz.builder import Program
from fuzz.recipes import grow
from fuzz.trials import cramped_machine
from pyre.runtime.arrays import difference
from pyre.testing import run_command

ROW_SUMS = """
func.func @main(%x: tensor<4x24xf32>, %at: tensor<i32>) -> tensor<4xf32> {
  %row = kernel.load %at, affine_map<() -> (0)> [] : (tensor<i32>) -> i32
  %start = arith.index_cast %row : i32 to index
  %empty = tensor.empty() : tensor<4xf32>
  %sums = kernel.map [4] (%empty) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%out: !kernel.buffer<4 x f32>):
    %first = kernel.load %x, affine_map<(d0)[s0] -> (d0 + s0)> [%start] : (tensor<4x24xf32>, index) -> f32
    %sum = kernel.reduce [24] (%first) {combiners = ["arith.addf"]} : (f32) -> f32 {
    ^bb0(%total: f32):
      %term = kernel.load %x, affine_map<(d0, d1) -> (d0 * 24 + d1)> [] : (tensor<4x24xf32>) -> f32
      %more = arith.addf %total, %term : f32
      kernel.yield %more : f32
    }
    kernel.store %sum, %out, affine_map<(d0) -> (d0)> [] : (f32, !kernel.buffer<4 x f32>) -> ()
    kernel.yield
  }
  return %sums : tensor<4xf32>
}
"""
STORE = "kernel.store %term, %out, affine_map<(d0) -> (d0)> [] : (f32, !kernel.buffer<4 x f32>) -> ()"


@pytest.mark.parametrize("seed", range(12))
def test_each_stage_reads_back_and_runs(seed):
    program = Program(seed, room=300)
    grow(program, 3)
    text = program.finish()
    wanted = pyre.compile(text, "interpreter").run("main", program.inputs)
    with cramped_machine():
        for name, stage in zip(STAGES, stages(text)):
            assert str(pyre.parse(stage)) == stage, name
            results = pyre.compile(stage, "interpreter").run("main", program.inputs)
            assert not any(map(difference, results, wanted)), name


def test_the_interpreter_runs_a_written_kernel_and_checks_its_offsets():
    x, run = np.arange(96, dtype=np.float32).reshape(4, 24), pyre.compile(ROW_SUMS, "interpreter")
    assert (run(x, np.int32(10)) == x.sum(1) + x[0, 10:14]).all()
    with pytest.raises(pyre.Error, match="reaches from 93 to 96 in 96 elements"):
        run(x, np.int32(93))


def test_a_native_target_takes_no_written_kernel():
    text = """func.func @main(%x: tensor<4xf32>, %i: index) -> f32 {
      %y = kernel.load %x, affine_map<()[s0] -> (s0)> [%i] : (tensor<4xf32>, index) -> f32
      return %y : f32
    }"""
    with pytest.raises(pyre.Error, match=r"kernel\.load cannot be compiled"):
        pyre.compile(text, "x86")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("d0 * 24 + d1", "d0 * 25 + d1", "kernel.load reaches from 0 to 98 in 96 elements"),
        ("-> (d0)>", "-> (d0 - 1)>", "kernel.store reaches from -1 to 2 in 4 elements"),
        ("(d0) -> (d0)>", "(d0, d1) -> (d1)>", "uses d1, which is not defined here"),
        ("d0 + s0", "d0 mod s0", "may divide only by numbers"),
        ("reduce [24]", "reduce [0]", r"needs positive extents, not \[0\]"),
        ('"arith.addf"', '"arith.subf"', "needs a combiner such as arith.addf for each value"),
        ('"arith.addf"', '"arith.addf", "arith.addf"', "needs a combiner"),
        ("(%empty) :", "(%empty) {tiling = #kernel.tiling<along = 2>} :", "cannot be tiled along dimension 2"),
        ("(%empty) :", "(%empty) {tiling = #kernel.tiling<along = 0, across = 0>} :", "and across 0"),
        ("(%empty) :", "(%empty) {tiling = #kernel.tiling<along = 0, width = 2000>} :", "from 1 to 1024, not 2000"),
        ("(%empty) :", "(%empty) {tiling = #kernel.tiling<height = 2>} :", "from 1 to 1, not 2"),
        ("(%empty) :", "(%empty) {tiling = #kernel.tiling<along = 0, lanes = 4, width = 6>} :", "whole vectors"),
        ("%more =", f"{STORE}\n%more =", "must stand directly in its kernel.map"),
        ("%first =", "%e = tensor.empty() : tensor<2xf32>\n%first =", "tensor.empty cannot stand in a kernel.map"),
        ("4x24xf32", "?x24xf32", "a tensor of known sizes"),
        ("buffer<4 x f32>", "buffer<-4 x f32>", "a buffer cannot hold -4 elements"),
        ("buffer<4 x f32>", "buffer<4 x tensor<f32>>", "a buffer cannot hold 4 elements of type tensor<f32>"),
    ],
)
def test_a_slip_is_named(old, new, message):
    with pytest.raises(pyre.Error, match=message) as caught:
        pyre.parse(ROW_SUMS.replace(old, new))
    assert not isinstance(caught.value, pyre.InternalError)


def mutated(text, rng):
    """With another number, value or type in one place or in all, or with a line dropped or moved."""
    lines = text.split("\n")
    if rng.random() < 0.2:
        line = lines.pop(rng.integers(len(lines)))
        lines.insert(rng.integers(len(lines)), line * (rng.random() < 0.7))
        return "\n".join(lines)
    found = list(re.finditer(rng.choice([r"(?<=[ <(\[d])\d+", r"%\w+", r"\b(f32|i32|index)\b"]), text))
    if not found:
        return text
    chosen = rng.choice(found)
    other = rng.choice([0, 1, 7, 100000, -1]) if chosen[0].isdigit() and rng.random() < 0.6 else rng.choice(found)[0]
    if rng.random() < 0.2:
        return re.sub(rf"(?<![\w%]){chosen[0]}\b", str(other), text)
    return f"{text[: chosen.start()]}{other}{text[chosen.end() :]}"


@pytest.mark.parametrize("seed", range(2))
def test_mutated_kernels_never_crash(seed):
    rng, program = np.random.default_rng(seed), Program(seed, room=60)
    grow(program, 2)
    commands = [
        ["run", "--target", "interpreter"],
        *(["opt", "--target", "x86", "--pipeline", name] for name in STAGES[1:]),
    ]
    for text in (mutated(text, rng) for text in [ROW_SUMS, *stages(program.finish())] for _ in range(8)):
        try:
            pyre.parse(text)
        except pyre.Error as error:
            assert not isinstance(error, pyre.InternalError), text
            continue
        for command in commands[1:] if "scf.while" in text else commands:  # a mutated loop may rightly never end
            outcome = run_command(*command, stdin=text)
            assert outcome.status in (0, 1), outcome.stderr + text
