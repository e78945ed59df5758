"""Each ERROR_IF of the specification is a diagnostic that gives the numbers at fault."""

import random
import re

import numpy as np
import pytest

import pyre
from common import transformed
from tosa.programs import F0, I0, PROGRAMS, inputs_for, interpret, program, rescale_attrs, zp


def conv(x="1x5x5x2xf32", w="3x2x2x2xf32", bias="3xf32", result="1x4x4x3xf32", point=F0, **changes):
    attrs = {"pad": [0, 0, 0, 0], "stride": [1, 1], "dilation": [1, 1], "acc_type": "f32"} | changes
    return "conv2d", [x, w, bias, point, F0], result, " ".join(f"{key}({value})" for key, value in attrs.items())


def transposed(out_pad, result="1x4x4x1xf32"):
    operands = ["1x3x3x1xf32", "1x2x2x1xf32", "1xf32", F0, F0]
    return "transpose_conv2d", operands, result, f"out_pad({out_pad}) stride([1, 1]) acc_type(f32)"


def rescale(source, result, points=(0, 0), shape="4x", length=1, multiplier="i32", **flags):
    scale = [(1, f"{length}x{multiplier}"), (30, f"{length}xi8")]
    operands = [shape + source, *scale, zp(points[0], source), zp(points[1], result)]
    return "rescale", operands, shape + result, rescale_attrs(**flags)


def resize(scale, offset=0, border=0, x="1x3x3x1xf32"):
    return "resize", [x, [*scale, 1, 1], [offset, 0], [border, 0]], "1x?x3x1xf32", "mode<BILINEAR>"


INVALID = [
    (("add", ["2x3xf32", "3xf32"], "2x3xf32"), "needs operands of one rank, not 2 and 1"),
    (("add", ["2x3xf32", "2x2xf32"], "2x3xf32"), "cannot broadcast the shapes 2x3 and 2x2"),
    (("add", ["1xf32", "1xf32"], "5xf32"), "declares its result as tensor<5xf32>, but its operands give tensor<1xf32>"),
    (("add", ["2xf32", "2xf16"], "2xf32"), "'input1' and 'input2' to have one element type, not f32 and f16"),
    (("abs", ["0x3xf32"], "0x3xf32"), "no dimension of a TOSA tensor is 0"),
    (("exp", ["2xi32"], "2xi32"), "needs 'input' to be a tensor of floats, not tensor<2xi32>"),
    (("equal", ["2xf32", "2xf32"], "2xf32"), "needs its result to be a tensor of booleans"),
    (("mul", ["2xf32", "2xf32", zp(1, "i8")], "2xf32"), "has the shift 1, but for f32 it must be 0"),
    (("mul", ["2xi32", "2xi32", (0, "2xi8")], "2xi32"), "needs 'shift' to have 1 element, not 2"),
    (("negate", ["2xi16", zp(3, "i16"), zp(0, "i16")], "2xi16"), "has input_zp 3, but the zero point of i16 must be 0"),
    (("clamp", ["2xi8"], "2xi8", "min_val(3 : i8) max_val(2 : i8)"), "min_val <= max_val, but has 3 and 2"),
    (("clamp", ["2xf32"], "2xf32", "min_val(0x7FC00000 : f32) max_val(2.0 : f32)"), "but has nan and 2.0"),
    (("clamp", ["2xf16"], "2xf16", "min_val(0.0 : f32) max_val(2.0 : f32)"), "a number of type f16, not f32"),
    (("table", ["2xi16", "512xi16"], "2xi32"), "needs a table of 513 entries, not 512"),
    (("argmax", ["2x3xf32"], "2xi32", "axis(2)"), "has the axis 2, but its input has rank 2"),
    (("reduce_sum", ["*xf32"], "*xf32", "axis(-1)"), "has the negative axis -1"),
    (("reduce_sum", ["2x3xf32"], "2xf32", "axis(1)"), "its operands give tensor<2x1xf32>"),
    (conv(x="5x5x2xf32"), "needs 'input' to be a rank-4 tensor"),
    (conv(w="3x2x2x1xf32"), "differ in the input channels: 2 and 1"),
    (conv(bias="2xf32"), "needs 1 or 3 biases, not 2"),
    (conv(point=zp(1.0, "f32")), "has input_zp 1.0"),
    (conv(pad=[0, -1, 0, 0]), "each entry of 'pad' to be from 0"),
    (conv(stride=[0, 1]), "each entry of 'stride' to be from 1"),
    (conv(dilation=[1]), "needs 2 entries in 'dilation', not 1"),
    (conv(dilation=[5, 1]), "window of 6, which does not fit in dimension 1, of padded size 5"),
    (conv(stride=[1, 2]), "window of 2 and a stride of 2, which do not end evenly in dimension 2"),
    (conv(acc_type="f16"), "needs acc_type f32 for f32, not f16"),
    (transposed([0, 0, -2, 2]), "has the out_pad -2, which must be above -2"),
    (transposed([0, 0, 9000, 0]), "its operands give tensor<1x4x9004x1xf32>"),
    (
        ("max_pool2d", ["1x4x4x1xi8"], "1x5x3x1xi8", "kernel([2, 2]) stride([1, 1]) pad([2, 0, 0, 0])"),
        "needs 'pad' [2, 0, 0, 0] to be less than 'kernel' [2, 2]",
    ),
    (("matmul", ["1x2x3xi8", "1x4x2xi8", I0, I0], "1x2x2xi32"), "differ in the contracted dimension: 3 and 4"),
    (("rfft2d", ["1x4x6xf32"], "1x4x4xf32 1x4x4xf32"), "needs its width to be a power of two, not 6"),
    (("concat", [], "2xf32", "axis(0)"), "needs at least one input"),
    (("concat", ["2x3xf32", "2x4xf32"], "4x3xf32", "axis(0)"), "differ in dimension 1: 3 and 4"),
    (("pad", ["2xf32", [-1, 2], F0], "3xf32"), "'padding' to be at least 0, but has [-1, 2]"),
    (("pad", ["2xf32", [1], F0], "3xf32"), "needs 2 entries in 'padding' for rank 1, not 1"),
    (("pad", ["2xf32", [2**62, 0], F0], "?xf32"), "fewer than 2^56"),
    (("reshape", ["2x3xf32", [4, -1]], "4x?xf32"), "cannot arrange the 6 elements of 2x3 as [4, -1]"),
    (("reshape", ["?xf32", [-1, -1]], "?x?xf32"), "at most one -1"),
    (("slice", ["5xf32", [3], [3]], "3xf32"), "takes 3 from 3 on in dimension 0, which has only 5"),
    (("slice", ["5xf32", [0], [0]], "?xf32"), "'size' to be at least 1, but has [0]"),
    (("tile", ["5xf32", [0]], "?xf32"), "'multiples' to be at least 1"),
    (("transpose", ["2x2xf32"], "2x2xf32", "perms([1, 1])"), "order the 2 axes of its input, but has [1, 1]"),
    (("gather", ["2x3x4xf32", "1x5xi32"], "2x5x4xf32"), "differ in the batch size: 2 and 1"),
    (resize([2049, 1]), "numerator for the height to be from 1 to 2048, not 2049"),
    (resize([1, 16]), "denominator for the height to be from 1 to 15, not 16"),
    (resize([2, 1], offset=-3), "offset for the height to be from -2 to 31, not -3"),
    (resize([2, 1], border=2), "border for the height to be from -32 to 1, not 2"),
    (resize([2, 3]), "= 4 to be a multiple of 3"),
    (resize([1, 1], x="1x16384x3x1xf32"), "height to be from 1 to 16383, not 16384"),
    (rescale("i32", "i8", (1, 0)), "has input_zp 1, but the zero point of i32 must be 0"),
    (rescale("i8", "i16", (0, 5), output_unsigned=True), "unsigned i16 must be 0 or 32768"),
    (rescale("i48", "i8"), "cannot scale i48 with scale32 = true"),
    (rescale("i8", "i8", multiplier="i16"), "needs a multiplier of i32"),
    (rescale("i8", "i8", multiplier="i16", scale32=False, rounding="DOUBLE"), "needs scale32 = true for DOUBLE_ROUND"),
    (rescale("i8", "i8", input_unsigned=True, output_unsigned=True), "cannot have both"),
    (rescale("i32", "i8", output_unsigned=True), "only between 8 and 16 bits, not from i32 to i8"),
    (rescale("i8", "i8", shape="", per_channel=True), "rank 0 per channel"),
    (rescale("i8", "i8", length=3, per_channel=True), "'multiplier' to have the length 4, not 3"),
    (("abs", ["2xf32"], "2xf32", "axis(0)"), "tosa.abs has no attribute 'axis'"),
    (("reverse", ["2xf32"], "2xf32", "axis(0) {axis = 0 : i32}"), "'axis' is given twice"),
    (("maximum", ["2xf32"] * 2, "2xf32", "{nan_mode = SKIP}"), "one of PROPAGATE, IGNORE"),
]


@pytest.mark.parametrize(("case", "message"), INVALID, ids=[case[0] for case, _ in INVALID])
def test_diagnostic(case, message):
    with pytest.raises(pyre.Error, match=re.escape(message)) as raised:
        pyre.parse(program(*case))
    assert type(raised.value) is pyre.Error


@pytest.mark.parametrize(
    ("case", "shapes", "message"),
    [
        (("add", ["?xf32", "?xf32"], "?xf32"), [2, 3], "cannot broadcast the shapes 2 and 3"),
        (("add", ["*xf32", "?xf32"], "*xf32"), [(2, 2), 2], "one rank, not 2 and 1"),
        (("abs", ["?xf32"], "2xf32"), [3], "but its operands give tensor<3xf32>"),
        (("abs", ["?xf32"], "?xf32"), [0], "no dimension of a TOSA tensor is 0"),
        (("rfft2d", ["*xf32"], "*xf32 *xf32"), [4], "needs 'real' to have rank 3, not 1"),
    ],
)
def test_dynamic_sizes_are_checked_while_running(case, shapes, message):
    with pytest.raises(pyre.Error, match=re.escape(message)):
        interpret(program(*case), *(np.zeros(shape, np.float32) for shape in shapes))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_changed_number_gives_a_result_or_a_diagnostic(name):
    text, rng = PROGRAMS[name], random.Random(name)
    numbers = list(re.finditer(r"(?<![%a-wyz\d.])\d+(?![\d.])", text))
    for found in rng.sample(numbers, min(4, len(numbers))):
        mutant = text[: found.start()] + rng.choice(["0", "1", "2", "-1", "?", str(2**31 - 1)]) + text[found.end() :]
        try:
            interpret(transformed(mutant, "canonicalize,tosa-to-linalg"), *inputs_for(text))
        except pyre.Error as error:
            assert not isinstance(error, pyre.InternalError), mutant


@pytest.mark.filterwarnings("error")
def test_an_old_clamp_with_infinite_bounds_is_read_without_a_warning():
    module = pyre.parse("""func.func @f(%x: tensor<2xf16>) {
      %0 = tosa.clamp %x {min_fp = 0xFF800000 : f32, max_fp = 0x7F800000 : f32} : (tensor<2xf16>) -> tensor<2xf16>
      return
    }""")
    assert "max_val = 0x7C00 : f16, min_val = 0xFC00 : f16" in str(module)
