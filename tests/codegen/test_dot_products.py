"""Sums of narrow products, with the dot instructions that a machine lists."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import pyre
from common import symbolic_executable, tensor
from pyre.driver.stages import prepare
from pyre.ir import IntegerType, bf16, f32, i8, i16, i32
from pyre.passes import PassManager
from pyre.target import create_target
from pyre_codegen.machine import Dot, Machine
from pyre_llvm.host import HostOptions, HostTarget
from pyre_llvm.ir.definition import Definition
from pyre_x86 import cpus
from pyre_x86 import target as x86

DTYPES = {"i8": np.int8, "ui8": np.uint8, "i16": np.int16, "bf16": ml_dtypes.bfloat16}
NEON = "llvm.aarch64.neon"
ARM_DOTS = (
    Dot(lhs=i8, rhs=i8, depth=4, total=i32, intrinsic=f"{NEON}.sdot.v4i32.v16i8"),
    Dot(lhs=bf16, rhs=bf16, depth=2, total=f32, intrinsic=f"{NEON}.bfdot.v4f32.v8bf16"),
)


class Arm(HostTarget):
    name, architecture = "arm", "aarch64"
    target_machine = {"triple": "aarch64-unknown-linux-gnu", "features": "+dotprod,+bf16"}
    requirements = check = None

    def __init__(self):
        machine = Machine(vector_bytes=16, registers=32, l1_bytes=1 << 16, l2_bytes=1 << 20, dots=ARM_DOTS)
        super().__init__(HostOptions(), machine)


def numbers(shape, element):
    dtype, rng = DTYPES[element], np.random.default_rng(sum(shape))
    least, most = (-9, 9) if element == "bf16" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return rng.integers(least, most, shape, endpoint=True).astype(dtype)


def dense(rows, weights, lhs, rhs, *, constant=True, axis=1):
    """`x @ weights`, or `x.T @ weights` with axis 0."""
    (depth, columns), total = weights.shape, "f32" if lhs == "bf16" else "i32"
    shape = [rows, depth] if axis else [depth, rows]
    x, w, y = tensor(shape, lhs), tensor(weights.shape, rhs), tensor([rows, columns], total)
    line = f'%w = stablehlo.constant dense<"0x{weights.tobytes().hex()}"> : {w}'
    return f"""func.func @main(%x: {x}{"" if constant else f", %w: {w}"}) -> {y} {{
      {line * constant}
      %y = stablehlo.dot_general %x, %w, contracting_dims = [{axis}] x [0] : ({x}, {w}) -> {y}
      return %y : {y} }}"""


@pytest.mark.parametrize(
    ("lhs", "rhs", "name"), [("i8", "i8", "sdot"), ("ui8", "i8", "sdot"), ("bf16", "bf16", "bfdot")]
)
def test_a_new_machine_brings_its_instructions_as_rows(lhs, rhs, name):
    weights, x, target = numbers((40, 24), rhs), numbers((9, 40), lhs), Arm()
    packed, module = (pyre.parse(dense(9, weights, lhs, rhs, constant=lhs != "bf16")) for _ in range(2))
    PassManager(target).run(packed, "stablehlo-to-linalg,linalg-to-kernels,kernel-pack")
    assert f"kernel.dot [{rhs}, {rhs}]" in str(packed)
    got = pyre.compile(str(packed), "interpreter")(x, *[weights] * (lhs == "bf16"))
    np.testing.assert_array_equal(got, x.astype(np.int32) @ weights.astype(np.int32))
    prepare(module, target)
    assert f"\t{name}\t" in target.emit(module, "asm", "model")[""].decode()


@pytest.mark.parametrize("row", [(i8, i8), (IntegerType(8, "u"), i8)], ids=str)
def test_a_row_without_an_intrinsic_runs_anywhere(row, monkeypatch):
    monkeypatch.setattr(x86, "dots_for", lambda _: (Dot(lhs=row[0], rhs=row[1], depth=4, total=i32),))
    weights, x = numbers((43, 21), "i8"), numbers((9, 43), "i8")
    got = pyre.compile(dense(9, weights, "i8", "i8"), cache=False)(x)
    np.testing.assert_array_equal(got, x.astype(np.int32) @ weights)


@pytest.mark.parametrize("change", [{"depth": 2}, {"total": f32}, {"rhs": i16}, {"lhs": bf16, "rhs": bf16, "depth": 2}])
def test_a_row_that_fits_no_word_is_refused(change):
    with pytest.raises(pyre.Error, match="a Dot takes words"):
        replace(ARM_DOTS[0], **change)


@pytest.mark.parametrize(
    ("lhs", "depth", "constant", "axis"),
    [("i8", 64, True, 1), ("i8", 35, True, 1), ("ui8", 3, True, 1), ("i16", 22, True, 0), ("ui8", 36, False, 1)],
)
def test_the_rows_may_be_symbolic(lhs, depth, constant, axis, monkeypatch):
    weights, emitted, dot = numbers((depth, 40), "i8"), [], Definition.dot
    monkeypatch.setattr(Definition, "dot", lambda *arguments: emitted.append(1) or dot(*arguments))
    executable = symbolic_executable(dense("?", weights, lhs, "i8", constant=constant, axis=axis))
    assert emitted
    for rows in (0, 1, 2, 7, 8, 33):
        x = numbers((rows, depth), lhs)
        got = executable(x if axis else x.T.copy(), *[weights] * (not constant))
        np.testing.assert_array_equal(got, x.astype(np.int32) @ weights)


@pytest.mark.parametrize("cpu", ["nehalem", "haswell", "skylake-avx512"])
@pytest.mark.parametrize(("lhs", "most"), [("ui8", 64), ("i8", 64), ("ui8", 65), ("i8", -65)])
def test_pairs_of_bytes_are_taken_only_where_they_cannot_saturate(cpu, lhs, most):
    weights, x = numbers((43, 37), "i8") // 2, numbers((9, 43), lhs)
    weights[:, 5], weights[:, 6], x[3] = most, -64, np.iinfo(x.dtype).max
    program, target = dense(9, weights, lhs, "i8"), create_target("x86", cpu=cpu)
    prepare(module := pyre.parse(program), target)
    assert ("pmaddubsw" in target.emit(module, "asm", "model")[""].decode()) == (most == 64)
    if target.is_host() and cpus.CPUS[cpu].features <= cpus.host().features:
        np.testing.assert_array_equal(pyre.compile(program, cpu=cpu)(x), x.astype(np.int32) @ weights)


def test_products_with_one_operand_share_its_words():
    text = """func.func @main(%x: tensor<9x8xi8>, %v: tensor<8x16xi8>, %w: tensor<8x16xi8>)
        -> (tensor<9x16xi32>, tensor<9x16xi32>) {
      %y = stablehlo.dot %x, %v : (tensor<9x8xi8>, tensor<8x16xi8>) -> tensor<9x16xi32>
      %z = stablehlo.dot %x, %w : (tensor<9x8xi8>, tensor<8x16xi8>) -> tensor<9x16xi32>
      return %y, %z : tensor<9x16xi32>, tensor<9x16xi32> }"""
    PassManager(Arm()).run(packed := pyre.parse(text), "stablehlo-to-linalg,linalg-to-kernels,kernel-pack")
    assert str(packed).count("kernel.load %arg0") == 4
    x, v = numbers((9, 8), "i8"), numbers((8, 16), "i8")
    np.testing.assert_array_equal(pyre.compile(str(packed), "interpreter")(x, v, ~v), x.astype(np.int32) @ [v, ~v])
