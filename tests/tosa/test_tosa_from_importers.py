"""What MLIR takes beyond TOSA 1.0, and what strict validation still refuses."""

import ml_dtypes
import numpy as np
import pytest

import pyre
from common import transformed
from tosa.programs import I0, program, rescale_attrs, zp

HALF = zp(2**30, "i32"), zp(31, "i8")
MIXED = program("matmul", ["1x1x2xf8E4M3FN", "1x2x1xf8E5M2", zp(0.0, "f8E4M3FN"), zp(0.0, "f8E5M2")], "1x1x1xf16")
CASES = {
    "from unsigned": (
        program("rescale", ["3xui8", *HALF, zp(-56, "i8"), I0], "3xi8", rescale_attrs(input_unsigned=True)),
        [np.uint8([0, 200, 254])],
        [-100, 0, 27],
    ),
    "to unsigned": (
        program("rescale", ["3xi8", *HALF, I0, zp(-56, "i8")], "3xui8", rescale_attrs(output_unsigned=True)),
        [np.int8([-128, 0, 126])],
        [136, 200, 255],
    ),
    "booleans": (program("clamp", ["2xi1"], "2xi1", "{min_val = false, max_val = true}"), [np.bool_([0, 1])], [0, 1]),
    "all true": (program("clamp", ["2xi1"], "2xi1", "{min_val = true, max_val = true}"), [np.bool_([0, 1])], [1, 1]),
    "mixed": (
        MIXED,
        [np.array([[[1.125, 3]]], ml_dtypes.float8_e4m3fn), np.array([[[1024], [-0.5]]], ml_dtypes.float8_e5m2)],
        [[[np.float16(1150.5)]]],
    ),
}


@pytest.mark.parametrize("target", ["interpreter", "host"])
@pytest.mark.parametrize(("text", "inputs", "expected"), CASES.values(), ids=CASES)
def test_results(text, inputs, expected, target):
    np.testing.assert_array_equal(pyre.compile(text, target)(*inputs), expected)


def test_two_kinds_of_fp8_need_the_next_version():
    target = "tosa-attach-target{specification_version=1.1.draft profiles=pro_fp extensions=fp8e4m3%s},tosa-validate"
    transformed(MIXED, target % ",fp8e5m2")
    with pytest.raises(pyre.Error, match="requires the extension fp8e5m2"):
        transformed(MIXED, target % "")
    with pytest.raises(pyre.Error, match="does not mix them"):
        transformed(MIXED, "tosa-validate")


CAPTURES = """func.func @main(%c: tensor<i1>, %x: tensor<2xi32>) -> tensor<2xi32> {
  %0 = tosa.cond_if %c : tensor<i1> -> tensor<2xi32> { tosa.yield %x : tensor<2xi32> }
    else { tosa.yield %x : tensor<2xi32> }
  return %0 : tensor<2xi32>
}"""


def scatter(indices, rows=3):
    return program("scatter", [f"2x{rows}x1xi8", (indices, "2x2xi32"), "2x2x1xi8"], f"2x{rows}x1xi8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CAPTURES, "a value from outside its regions"),
        (scatter([[0, 1], [2, 2]]), "the index 2 twice"),
        (CASES["to unsigned"][0], "are signless"),
    ],
    ids=["captures", "indices", "unsigned"],
)
def test_strict_validation(text, message):
    transformed(text, "tosa-validate")
    with pytest.raises(pyre.Error, match=message):
        transformed(text, "tosa-validate{strict-op-spec-alignment}")


def test_a_scatter_writes_no_more_rows_than_there_are():
    transformed(scatter([[0, 1], [1, 0]], 2), "tosa-validate{strict-op-spec-alignment}")
    with pytest.raises(pyre.Error, match="writes 2 rows to a tensor that has 1"):
        pyre.parse(scatter(0, 1))


def test_a_shape_from_outside_needs_the_extension_dynamic():
    text = """func.func @main(%x: tensor<4xi8>, %s: !tosa.shape<1>) -> tensor<8xi8> {
      %0 = tosa.tile %x, %s : (tensor<4xi8>, !tosa.shape<1>) -> tensor<8xi8>
      return %0 : tensor<8xi8>
    }"""
    with pytest.raises(pyre.Error, match="requires the extension dynamic"):
        transformed(text, "tosa-validate{profile=pro_int}")


@pytest.mark.parametrize(
    "lowering",
    ["tosa-to-arith{include-apply-rescale use-32-bit}", "tosa-to-linalg-named{prefer-conv2d-kernel-layout-hwcf}"],
)
def test_the_lowerings_take_mlirs_options(lowering):
    assert str(transformed(MIXED, lowering)) == str(transformed(MIXED, "tosa-to-linalg"))
