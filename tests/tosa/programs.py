"""Writes programs of one TOSA op, and lists one or more for every op."""

import numpy as np

import pyre


def program(op, operands, result, attrs=""):
    """An operand is a type such as "2x3xf32" for an argument, (values, type) for a constant, or a list for a shape."""
    arguments, lines, types = [], [], []
    for i, operand in enumerate(operands):
        if isinstance(operand, str):
            types.append(f"tensor<{operand}>")
            arguments.append(f"%{i}: {types[-1]}")
        elif isinstance(operand, list):
            types.append(f"!tosa.shape<{len(operand)}>")
            values = f"dense<{operand or ''}> : tensor<{len(operand)}xindex>"
            lines.append(f"%{i} = tosa.const_shape {{values = {values}}} : () -> {types[-1]}")
        else:
            types.append(f"tensor<{operand[1]}>")
            lines.append(f"%{i} = tosa.const values(dense<{operand[0]}> : {types[-1]}) : () -> {types[-1]}")
    results = [f"tensor<{type}>" for type in result.split()]
    names, outputs = ", ".join(f"%r{i}" for i in range(len(results))), ", ".join(results)
    used = ", ".join(f"%{i}" for i in range(len(operands)))
    lines += [
        f"{names} = tosa.{op} {used} {attrs} : ({', '.join(types)}) -> ({outputs})",
        f"return {names} : {outputs}",
    ]
    return f"func.func @main({', '.join(arguments)}) -> ({outputs}) {{\n" + "\n".join(lines) + "\n}"


def interpret(source, *inputs):
    return pyre.compile(source, "interpreter")(*inputs)


def inputs_for(source, seed=0):
    """Integers from the whole of their range, and normal floats."""
    rng, arrays = np.random.default_rng(seed), []
    for type in pyre.compile(source, "interpreter").functions["main"].inputs:
        shape, half = [3 if size is None else size for size in type.shape], 1 << type.bits - 1
        if type.is_float:
            array = rng.standard_normal(shape) * 3
        else:
            array = rng.integers(0, 2, shape) if type.is_bool else rng.integers(-half, half - 1, shape, endpoint=True)
        arrays.append(np.asarray(array).astype(type.dtype))
    return arrays


def zp(value, element):
    return value, f"1x{element}"


def rescale_attrs(rounding="SINGLE", scale32=True, per_channel=False, input_unsigned=False, output_unsigned=False):
    flags = f"scale32({scale32}) per_channel({per_channel}) "
    flags += f"input_unsigned({input_unsigned}) output_unsigned({output_unsigned})"
    return f"{flags.lower()} rounding_mode<{rounding}_ROUND>"


F0, I0 = zp(0.0, "f32"), zp(0, "i8")
WINDOW = "pad([1, 0, 2, 1]) stride([2, 1]) dilation([1, 2])"
POOL = "kernel([3, 2]) stride([2, 1]) pad([1, 1, 0, 1])"
RESIZE = [[5, 2, 3, 1], [-2, 1], [1, 2]]
SHIFTS = ([[0, 1, 7, 15]], "1x4xi16")
SCALES = [([1073741824, 1518500250, 2147483647], "3xi32"), ([31, 54, 56], "3xi8")]

CASES = [
    *[
        (op, ["2x5xf32"], "2x5xf32")
        for op in ["abs", "ceil", "cos", "erf", "exp", "floor", "log", "reciprocal", "rsqrt", "sigmoid", "sin", "tanh"]
    ],
    *[(op, ["7xi32"], "7xi32") for op in ("abs", "bitwise_not", "clz", "identity")],
    *[(op, ["3x1xbf16", "1x4xbf16"], "3x4xbf16") for op in ("add", "sub", "maximum", "minimum", "pow")],
    *[(op, ["3x4xi32", "1x4xi32"], "3x4xi32") for op in ("add", "intdiv", "bitwise_and", "bitwise_or", "bitwise_xor")],
    *[(op, ["3x4xf16", "3x1xf16"], "3x4xi1") for op in ("equal", "greater", "greater_equal")],
    *[(op, ["9xi1", "9xi1"], "9xi1") for op in ("logical_and", "logical_or", "logical_xor")],
    *[(op, ["5x4xi16", SHIFTS], "5x4xi16") for op in ("logical_left_shift", "logical_right_shift")],
    ("logical_not", ["4xi1"], "4xi1"),
    ("arithmetic_right_shift", ["5x4xi16", SHIFTS], "5x4xi16", "round(true)"),
    ("maximum", ["6xf32", "6xf32"], "6xf32", "nan_mode<IGNORE>"),
    ("mul", ["6xi8", "6xi8", I0], "6xi32"),
    ("mul", ["6xi32", "1xi32", zp(33, "i8")], "6xi32"),
    ("mul", ["f64", "f64", I0], "f64"),
    ("negate", ["40xi8", "1xi8", zp(-7, "i8")], "40xi8"),
    ("negate", ["4xf32", F0, F0], "4xf32"),
    ("clamp", ["9xi8"], "9xi8", "min_val(-20 : i8) max_val(90 : i8)"),
    ("clamp", ["9xf16"], "9xf16", "min_val(0.0 : f16) max_val(1.5 : f16) nan_mode<IGNORE>"),
    ("select", ["3x1xi1", "3x4xi64", "1x4xi64"], "3x4xi64"),
    ("table", ["30xi8", "256xi8"], "30xi8"),
    ("table", ["30xi16", "513xi16"], "30xi32"),
    *[
        ("cast", [f"12x{source}"], f"12x{result}")
        for source, result in map(str.split, ["f32 i8", "i32 bf16", "i16 i1", "i1 i8", "f16 f8E4M3FN", "ui8 f32"])
    ],
    ("rescale", ["9x3xi32", *SCALES, zp(0, "i32"), zp(-5, "i8")], "9x3xi8", rescale_attrs("DOUBLE", per_channel=True)),
    (
        "rescale",
        ["9xi48", zp(23170, "i16"), zp(47, "i8"), zp(0, "i48"), zp(0, "i16")],
        "9xi16",
        rescale_attrs(scale32=False),
    ),
    ("rescale", ["30xi8", zp(2**30, "i32"), zp(30, "i8"), "1xi8", I0], "30xi8", rescale_attrs(input_unsigned=True)),
    (
        "rescale",
        ["30xi8", zp(2**30, "i32"), zp(22, "i8"), I0, zp(-32768, "i16")],
        "30xi16",
        rescale_attrs(output_unsigned=True),
    ),
    ("apply_scale", ["3xi32", *SCALES], "3xi32", "rounding_mode<DOUBLE_ROUND>"),
    *[(f"reduce_{op}", ["3x5x2xf16"], "3x1x2xf16", "axis(1)") for op in ("sum", "product", "max", "min")],
    *[(f"reduce_{op}", ["6x2xi1"], "6x1xi1", "axis(1)") for op in ("all", "any")],
    ("reduce_min", ["3x5xi8"], "1x5xi8", "axis(0)"),
    ("argmax", ["3x5x2xf32"], "3x2xi32", "axis(1)"),
    ("argmax", ["40xi8"], "i32", "axis(0)"),
    ("conv2d", ["2x6x5x3xf32", "4x3x2x3xf32", "4xf32", F0, F0], "2x3x6x4xf32", f"{WINDOW} acc_type(f32)"),
    (
        "conv2d",
        ["2x6x5x3xi8", "4x3x2x3xi4", zp(9, "i32"), "1xi8", zp(0, "i4")],
        "2x3x6x4xi32",
        f"{WINDOW} acc_type(i32)",
    ),
    (
        "conv2d",
        ["1x6x5x3xi16", "4x3x2x3xi8", "4xi48", zp(0, "i16"), zp(3, "i8")],
        "1x3x6x4xi48",
        f"{WINDOW} acc_type(i48)",
    ),
    (
        "conv3d",
        ["1x3x4x3x2xf16", "2x2x2x1x2xf16", "2xf16", zp(0.0, "f16"), zp(0.0, "f16")],
        "1x3x2x4x2xf16",
        "pad([1, 0, 0, 0, 0, 1]) stride([1, 2, 1]) dilation([1, 1, 1]) acc_type(f16)",
    ),
    (
        "depthwise_conv2d",
        ["1x6x5x3xi8", "3x2x3x2xi8", "6xi32", zp(-9, "i8"), I0],
        "1x3x6x6xi32",
        f"{WINDOW} acc_type(i32)",
    ),
    ("depthwise_conv2d", ["1x6x5x3xf32", "3x2x3x1xf32", "3xf32", F0, F0], "1x3x6x3xf32", f"{WINDOW} acc_type(f32)"),
    (
        "transpose_conv2d",
        ["2x3x4x2xi8", "3x3x2x2xi8", "3xi32", zp(5, "i8"), zp(-2, "i8")],
        "2x8x11x3xi32",
        "out_pad([-1, 2, 1, -1]) stride([2, 3]) acc_type(i32)",
    ),
    ("max_pool2d", ["2x5x4x3xf32"], "2x3x4x3xf32", f"{POOL} nan_mode<IGNORE>"),
    ("max_pool2d", ["2x5x4x3xi8"], "2x3x4x3xi8", POOL),
    ("avg_pool2d", ["2x5x4x3xi8", zp(-100, "i8"), zp(17, "i8")], "2x3x4x3xi8", f"{POOL} acc_type(i32)"),
    ("avg_pool2d", ["2x5x4x3xf32", F0, F0], "2x3x4x3xf32", f"{POOL} acc_type(f32)"),
    ("matmul", ["2x3x5xi8", "2x5x4xi8", zp(-128, "i8"), "1xi8"], "2x3x4xi32"),
    ("matmul", ["2x3x5xf16", "2x5x4xf16", zp(0.0, "f16"), zp(0.0, "f16")], "2x3x4xf16"),
    ("fft2d", ["2x4x8xf32", "2x4x8xf32"], "2x4x8xf32 2x4x8xf32", "inverse(true)"),
    ("rfft2d", ["1x2x16xf32"], "1x2x9xf32 1x2x9xf32"),
    ("concat", ["2x3xi16", "2x1xi16", "2x2xi16"], "2x6xi16", "axis(1)"),
    ("pad", ["2x3xf32", [1, 0, 2, 3], "1xf32"], "3x8xf32"),
    ("reshape", ["4x6xi8", [3, -1]], "3x8xi8"),
    ("reverse", ["4x3xi1"], "4x3xi1", "axis(0)"),
    ("slice", ["4x6xf32", [1, 2], [2, -1]], "2x4xf32"),
    ("tile", ["2x1x3xi32", [2, 3, 1]], "4x3x3xi32"),
    ("transpose", ["2x3x4xbf16"], "4x2x3xbf16", "perms([2, 0, 1])"),
    ("gather", ["2x4x3xf32", ([[3, 0, 3], [1, 9, -1]], "2x3xi32")], "2x3x3xf32"),
    ("scatter", ["2x4x3xi8", ([[3, 0], [1, 2]], "2x2xi32"), "2x2x3xi8"], "2x4x3xi8"),
    ("resize", ["1x2x3x2xi8", *RESIZE], "1x5x8x2xi32", "mode<BILINEAR>"),
    ("resize", ["1x2x3x2xf32", *RESIZE], "1x5x8x2xf32", "mode<BILINEAR>"),
    ("resize", ["1x2x3x2xi16", *RESIZE], "1x5x8x2xi16", "mode<NEAREST_NEIGHBOR>"),
]
PROGRAMS = {f"{case[0]}-{i}": program(*case) for i, case in enumerate(CASES)}
