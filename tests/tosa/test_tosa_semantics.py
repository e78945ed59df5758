"""The interpreter, and the lowering, against values worked out from the specification's pseudocode."""

import itertools

import numpy as np
import pytest

import pyre
from common import transformed
from tosa.programs import F0, I0, inputs_for, interpret, program, rescale_attrs, zp

nan, inf = np.nan, np.inf
NANS = [[1, nan, 3], [nan, -inf, nan], [nan, nan, nan]]
HALF = [zp(2**30, "i32"), zp(31, "i8")]
QUARTER = [zp(2**30, "i32"), zp(32, "i8")]
I32 = zp(0, "i32")
ONE_ROW = "kernel([1, 3]) stride([1, 1]) pad([0, 0, 1, 1])"

# The op, its operands, its result and its attributes; then the inputs, and the right result.
EXAMPLES = [
    ("intdiv", ["4xi32", "4xi32"], "4xi32", "", [[7, -7, 7, -7], [2, 2, -2, -2]], [3, -3, -3, 3]),
    ("clz", ["4xi32"], "4xi32", "", [[0, 1, -1, 65536]], [32, 31, 0, 15]),
    ("logical_right_shift", ["2xi8", "2xi8"], "2xi8", "", [[-128, -1], [1, 7]], [64, 1]),
    (
        "arithmetic_right_shift",
        ["4xi8", "4xi8"],
        "4xi8",
        "round(true)",
        [[5, -5, 127, 5], [1, 1, 1, 0]],
        [3, -2, 64, 5],
    ),
    ("mul", ["2xi8", "2xi8", I0], "2xi32", "", [[-128, 127], [-128, 127]], [16384, 16129]),
    ("mul", ["2xi32", "2xi32", zp(32, "i8")], "2xi32", "", [[2**30, -(2**30)], [6, 6]], [2, -1]),
    ("negate", ["3xi8", zp(1, "i8"), zp(2, "i8")], "3xi8", "", [[-128, 0, 127]], [127, 3, -124]),
    ("cast", ["6xf32"], "6xi8", "", [[0.5, 1.5, -2.5, 300, -inf, 126.6]], [0, 2, -2, 127, -128, 127]),
    ("cast", ["2xf32"], "2xi32", "", [[3e9, -3e9]], [2**31 - 1, -(2**31)]),
    ("cast", ["2xi16"], "2xi8", "", [[384, -129]], [-128, 127]),
    ("cast", ["2xi1"], "2xi32", "", [[True, False]], [1, 0]),
    ("cast", ["2xi8"], "2xi32", "input_unsigned(true)", [[-1, 1]], [255, 1]),
    ("maximum", ["2xf32", "2xf32"], "2xf32", "", [[nan, 1], [2, nan]], [nan, nan]),
    ("minimum", ["2xf32", "2xf32"], "2xf32", "nan_mode<IGNORE>", [[nan, 1], [2, nan]], [2, 1]),
    ("clamp", ["2xf32"], "2xf32", "min_val(1.0 : f32) max_val(2.0 : f32)", [[nan, 9]], [nan, 2]),
    ("clamp", ["2xf32"], "2xf32", "min_val(1.0 : f32) max_val(2.0 : f32) nan_mode<IGNORE>", [[nan, 9]], [1, 2]),
    ("argmax", ["3x3xf32"], "3xi32", "axis(1)", [NANS], [1, 0, 0]),
    ("argmax", ["3x3xf32"], "3xi32", "axis(1) nan_mode<IGNORE>", [NANS], [2, 1, 0]),
    ("argmax", ["4xi8"], "i32", "axis(0)", [[1, 5, 5, 2]], [1]),
    ("reduce_max", ["3x3xf32"], "3x1xf32", "axis(1) nan_mode<IGNORE>", [NANS], [3, -inf, nan]),
    ("reduce_sum", ["3xf16"], "1xf16", "axis(0)", [[2048, 1, 1]], [2050]),
    (
        "max_pool2d",
        ["1x1x4x1xf32"],
        "1x1x4x1xf32",
        f"{ONE_ROW} nan_mode<IGNORE>",
        [[nan, nan, -1, -2]],
        [nan, -1, -1, -1],
    ),
    (
        "avg_pool2d",
        ["1x1x3x1xi8", zp(10, "i8"), zp(-1, "i8")],
        "1x1x3x1xi8",
        f"{ONE_ROW} acc_type(i32)",
        [[11, 12, -127]],
        [1, -46, -69],
    ),
    ("rescale", ["4xi32", *HALF, I32, I0], "4xi8", rescale_attrs(), [[1, -1, -3, 999]], [1, 0, -1, 127]),
    ("rescale", ["4xi32", *QUARTER, I32, I0], "4xi8", rescale_attrs(), [[1, 5, -2, -1]], [0, 1, 0, 0]),
    ("rescale", ["4xi32", *QUARTER, I32, I0], "4xi8", rescale_attrs("DOUBLE"), [[1, 5, -2, -1]], [1, 2, -1, 0]),
    ("rescale", ["2xi8", *HALF, zp(-56, "i8"), I0], "2xi8", rescale_attrs(input_unsigned=True), [[-2, 0]], [27, -100]),
    (
        "rescale",
        ["2xi16", *HALF, zp(0, "i16"), zp(-128, "i8")],
        "2xi8",
        rescale_attrs(output_unsigned=True),
        [[900, -900]],
        [-1, 0],
    ),
    ("table", ["3xi16", (list(range(-256, 257)), "513xi16")], "3xi32", "", [[-32768, 65, 32767]], [-32768, 65, 32767]),
    (
        "resize",
        ["1x1x2x1xi8", [1, 1, 4, 1], [0, -1], [0, 1]],
        "1x1x7x1xi32",
        "mode<BILINEAR>",
        [[0, 8]],
        [0, 0, 8, 16, 24, 32, 32],
    ),
    (
        "resize",
        ["1x1x2x1xi8", [1, 1, 2, 1], [0, 0], [0, 0]],
        "1x1x3x1xi8",
        "mode<NEAREST_NEIGHBOR>",
        [[3, 4]],
        [3, 4, 4],
    ),
    ("scatter", ["1x3x1xi8", "1x2xi32", "1x2x1xi8"], "1x3x1xi8", "", [[1, 2, 3], [2, 0], [8, 9]], [9, 2, 8]),
    ("matmul", ["1x1x2xi16", "1x2x1xi16", zp(0, "i16"), zp(0, "i16")], "1x1x1xi48", "", [[-32768] * 2] * 2, [2**31]),
]


@pytest.mark.parametrize("pipeline", ["", "tosa-to-linalg"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[0])
def test_example(example, pipeline):
    *case, inputs, expected = example
    run = pyre.compile(transformed(program(*case), pipeline), "interpreter")
    arrays = [np.array(x, type.dtype).reshape(type.shape) for x, type in zip(inputs, run.functions["main"].inputs)]
    np.testing.assert_array_equal(run(*arrays).ravel(), expected)


def each(*sizes):
    return itertools.product(*map(range, sizes))


def test_convolutions_sum_the_products_inside_the_image():
    window = "pad([2, 1, 0, 1]) stride([2, 1]) dilation([1, 2]) acc_type(i32)"
    points = [zp(-5, "i8"), zp(3, "i8")]
    plain = program("conv2d", ["1x4x4x2xi8", "3x3x2x2xi8", "3xi32", *points], "1x3x3x3xi32", window)
    depthwise = program("depthwise_conv2d", ["1x4x4x2xi8", "3x2x2x3xi8", "6xi32", *points], "1x3x3x6xi32", window)
    for text in (plain, depthwise):
        x, weight, bias = inputs_for(text)
        bias //= 2
        want = np.tile(bias, (1, 3, 3, 1))
        for oy, ox, ky, kx, c, m in each(3, 3, 3, 2, 2, 3):
            iy, ix = 2 * oy - 2 + ky, ox + 2 * kx
            if 0 <= iy < 4 and ix < 4:
                output, tap = (m, weight[m, ky, kx, c]) if text is plain else (3 * c + m, weight[ky, kx, c, m])
                want[0, oy, ox, output] += (int(x[0, iy, ix, c]) + 5) * (int(tap) - 3)
        np.testing.assert_array_equal(interpret(text, x, weight, bias), want)


def test_a_transposed_convolution_spreads_each_pixel():
    attrs = "out_pad([-1, 2, 1, -1]) stride([2, 3]) acc_type(f32)"
    text = program("transpose_conv2d", ["1x3x2x2xf32", "2x3x2x2xf32", "2xf32", F0, F0], "1x8x5x2xf32", attrs)
    x, weight, bias = inputs_for(text)
    want = np.tile(bias, (1, 8, 5, 1))
    for iy, ix, ky, kx in each(3, 2, 3, 2):
        if (oy := 2 * iy - 1 + ky) >= 0 and (ox := 3 * ix + 1 + kx) < 5:
            want[0, oy, ox] += weight[:, ky, kx] @ x[0, iy, ix]
    np.testing.assert_allclose(interpret(text, x, weight, bias), want, atol=1e-5)


@pytest.mark.parametrize(("inverse", "sign"), [("false", -1), ("true", 1)])
def test_the_fourier_transform_is_the_plain_sum(inverse, sign):
    text = program("fft2d", ["1x2x4xf32"] * 2, "1x2x4xf32 1x2x4xf32", f"inverse({inverse})")
    real, imag = inputs_for(text)
    want = np.zeros((1, 2, 4), complex)
    for oy, ox, iy, ix in each(2, 4, 2, 4):
        turn = np.exp(sign * 2j * np.pi * (iy * oy / 2 + ix * ox / 4))
        want[0, oy, ox] += complex(real[0, iy, ix], imag[0, iy, ix]) * turn
    np.testing.assert_allclose(interpret(text, real, imag), (want.real, want.imag), atol=1e-5)


@pytest.mark.parametrize(
    ("op", "operands", "want"),
    [
        ("add_shape", [[7], [2]], 9),
        ("sub_shape", [[7], [2]], 5),
        ("mul_shape", [[7], [2]], 14),
        ("max_shape", [[7], [2]], 7),
        ("min_shape", [[7], [2]], 2),
        ("mod_shape", [[7], [2]], 1),
        ("div_floor_shape", [[7], [2]], 3),
        ("div_ceil_shape", [[7], [2]], 4),
        ("exp2_shape", [[3]], 8),
        ("log2_floor_shape", [[9]], 3),
        ("log2_ceil_shape", [[9]], 4),
        ("concat_shape", [[6]], 6),
        ("slice_shape", [[4, 5, 6], zp(1, "i32"), zp(1, "i32")], 5),
    ],
)
def test_shape_arithmetic_is_run_inferred_and_folded(op, operands, want):
    body = program(op, operands, "?").replace("tensor<?>", "!tosa.shape<1>").splitlines()[1:-2]
    text = f"""
    func.func @main(%x: tensor<1xi8>) -> tensor<?xi8> {{
      {" ".join(body)}
      %y = tosa.tile %x, %r0 : (tensor<1xi8>, !tosa.shape<1>) -> tensor<?xi8>
      return %y : tensor<?xi8>
    }}"""
    assert interpret(text, np.zeros(1, np.int8)).shape == (want,)
    assert f"-> tensor<{want}xi8>" in str(transformed(text, "tosa-infer-shapes"))
    assert op not in str(transformed(text, "canonicalize"))


@pytest.mark.parametrize("target", ["interpreter", "host"])
@pytest.mark.parametrize("type", ["i8", "i16", "i32", "i64", "f16", "f32"])
def test_zero_points_that_are_not_constant_count(target, type):
    x, point, total = f"1x1x2x1x{type}", f"1x{type}", "f32" if "f" in type else "i64" if type == "i64" else "i32"
    pool = f"kernel([1, 2]) stride([1, 1]) pad([0, 0, 0, 0]) acc_type({total})"
    for source, want in (
        (program("negate", [x, point, point], x), [3 + 7 - 5, 3 + 7 - 9]),
        (program("avg_pool2d", [x, point, point], f"1x1x1x1x{type}", pool), [7 - 3 + 7]),
        (
            program(
                "matmul",
                [f"1x1x2x{type}", (8.0 if "f" in type else 8, f"1x2x1x{type}"), point, point],
                f"1x1x1x{total}",
            ),
            [8],
        ),
    ):
        executable = pyre.compile(source, target)
        types = executable.functions["main"].inputs
        inputs = [np.array(values, t.dtype).reshape(t.shape) for values, t in zip(([5, 9], 3, 7), types)]
        assert executable(*inputs).ravel().tolist() == want
