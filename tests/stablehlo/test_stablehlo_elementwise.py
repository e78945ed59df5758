"""Elementwise ops: their values at the edges, and their lowering for each type of element."""

import ml_dtypes
import numpy as np
import pytest

import pyre
from pyre.ir import tensor, type_of
from pyre.passes import PassManager
from pyre.runtime.arrays import difference
from pyre_stablehlo.ops import elementwise, stablehlo
from stablehlo.drawn import function, shaped

INF, NAN = np.inf, np.nan
DTYPES = [bool, ml_dtypes.int4, ml_dtypes.uint2, np.int8, np.uint16, np.int32, np.uint64]
DTYPES += [ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16, np.float16, np.float32, np.float64, np.complex64]


def f32(*values):
    return np.array(values, np.float32)


def i8(*values):
    return np.array(values, np.int8)


def compare(direction, kind):
    attrs = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
    return f"compare {{{attrs}, compare_type = #stablehlo<comparison_type {kind}>}}"


def precision(exponent, mantissa):
    return f"reduce_precision {{exponent_bits = {exponent} : i32, mantissa_bits = {mantissa} : i32}}"


EDGES = [
    ("add", [np.array([True, False]), np.array([True, False])], np.array([True, False])),
    ("divide", [i8(-7, 7, 5, -128), i8(2, -2, 0, -1)], i8(-3, -3, -1, -128)),
    ("remainder", [i8(-7, 7, 5, -128), i8(2, -2, 0, -1)], i8(-1, 1, 5, 0)),
    ("power", [i8(2, -1, -1, 3, 0), i8(-1, -3, -2, 5, 0)], i8(0, -1, 1, -13, 1)),
    ("power", [f32(-2, -0.0, -INF), f32(3, 0.5, 0.5)], f32(-8, 0, INF)),
    ("maximum", [f32(-0.0, NAN, 1), f32(0, 1, NAN)], f32(0, NAN, NAN)),
    ("minimum", [f32(0, NAN), f32(-0.0, 1)], f32(-0.0, NAN)),
    ("maximum", [np.complex64([1 + 1j, 2]), np.complex64([1 + 2j, 1 + 9j])], np.complex64([1 + 2j, 2])),
    ("shift_left", [i8(1, 1, 1), i8(7, 8, -1)], i8(-128, 0, 0)),
    ("shift_right_arithmetic", [np.uint8([128, 128]), np.uint8([1, 9])], np.uint8([192, 255])),
    ("shift_right_logical", [i8(-128, -128), i8(1, 8)], i8(64, 0)),
    ("count_leading_zeros", [np.array([0, 1, -1], ml_dtypes.int4)], np.array([4, 3, 0], ml_dtypes.int4)),
    ("sign", [f32(-0.0, 0, NAN, -3)], f32(-0.0, 0, NAN, -1)),
    ("round_nearest_afz", [f32(-2.5, 0.49999997, 0.5, -0.2)], f32(-3, 0, 1, -0.0)),
    ("round_nearest_even", [f32(-2.5, 1.5, -0.5)], f32(-2, 2, -0.0)),
    ("clamp", [np.float32(3), f32(0, 5, NAN), np.float32(1)], f32(1, 1, NAN)),
    ("select", [np.array(False), f32(1, 2), f32(3, 4)], f32(3, 4)),
    ("convert", [f32(-1.9, 300, -INF, NAN)], i8(-1, 127, -128, 0)),
    ("convert", [f32(0.1, -0.0, NAN)], np.array([True, False, True])),
    ("convert", [np.array([True, False])], i8(1, 0)),
    ("convert", [np.complex64([1j, 2, 0, complex(0, NAN)])], np.array([False, True, False, False])),
    ("exp2", [f32(-149, 0, 10, 127, 128, -INF)], f32(2.0**-149, 1, 1024, 2.0**127, INF, 0)),
    ("exp2", [np.complex64([3, 200])], np.complex64([8, INF])),
    ("log2", [f32(2.0**-149, 1, 8, 2.0**127, 0, -1)], f32(-149, 0, 3, 127, -INF, NAN)),
    ("fma", [f32(1 + 2**-12, 2e38), f32(1 + 2**-12, 2), f32(-1 - 2**-11, -2e38)], f32(2**-24, 2e38)),
    (compare("LT", "TOTALORDER"), [f32(-0.0, INF, -NAN), f32(0, NAN, -INF)], np.array([True] * 3)),
    (compare("NE", "FLOAT"), [f32(NAN, 0), f32(NAN, -0.0)], np.array([True, False])),
    (precision(5, 2), [f32(1.125, 1.375, 61440, -1e-5, NAN)], f32(1, 1.5, INF, -0.0, NAN)),
    ("bitcast_convert", [np.uint32([0x04030201])], i8(1, 2, 3, 4)[None]),
    ("bitcast_convert", [np.uint16([[0, 0x3F80]])], f32(1)),
    ("bitcast_convert", [np.array([1, -1], ml_dtypes.int4)], np.array(0xF1, np.uint8)),
    ("bitcast_convert", [np.array(5, np.uint8)], np.array([1, 0, 1, 0, 0, 0, 0, 0], bool)),
    ("bitcast_convert", [np.complex64([[2j, 4j]])], np.complex64([2j, 4j]).view(np.complex128)),
    ("bitcast_convert", [np.complex64([2j, 4j]).view(np.complex128)], np.complex64([[2j, 4j]])),
]


@pytest.mark.parametrize("target", ["interpreter", "host"])
@pytest.mark.parametrize(("op", "inputs", "want"), EDGES, ids=[op.split()[0] for op, _, _ in EDGES])
def test_value_at_the_edges(op, inputs, want, target):
    inputs = [np.asarray(array) for array in inputs]
    got = pyre.compile(function(op, inputs, [shaped(want.shape, want.dtype)]), target)(*inputs)
    np.testing.assert_array_equal(got, want, strict=True)
    if want.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def samples(dtype):
    """Two arrays that pair each of some awkward numbers with each."""
    element = type_of(np.dtype(dtype))
    if element.is_integer:
        numbers = np.array([0, 1, -1, 2, 3, element.bits, (1 << element.bits - 1) - 1, -(1 << element.bits - 1)])
    else:
        numbers = np.array([0.5, 1, -1.5, 2.5, 7, *([0.5j, 2 - 1j] if element.is_complex else [0, -0.0, INF, NAN])])
    return [np.ascontiguousarray(side.astype(dtype)) for side in np.meshgrid(numbers, numbers)]


def assert_lowers(op, inputs, result):
    module = pyre.parse(function(op, inputs, [str(result)]))
    want = pyre.compile(module, "interpreter")(*inputs)
    PassManager().run(module, "stablehlo-to-linalg")
    assert difference(pyre.compile(module, "interpreter")(*inputs), want) is None, (op, inputs[0].dtype, result)


@pytest.mark.parametrize("name", [row[0] for row in (*elementwise.UNARY, *elementwise.BINARY)])
def test_lowering_of_each_element_type(name):
    kind = stablehlo.ops[name]
    for dtype in DTYPES:
        inputs = samples(dtype)[: len(kind.schema.operands)]
        type = tensor(inputs[0].shape, type_of(inputs[0].dtype))
        if kind.schema.operands[0].constraint.accepts(type):
            assert_lowers(name, inputs, kind().infer(*[type] * len(inputs)))


@pytest.mark.parametrize("source", DTYPES, ids=lambda dtype: np.dtype(dtype).name)
def test_lowering_of_each_conversion_and_comparison(source):
    inputs = samples(source)
    for target in DTYPES:
        assert_lowers("convert", inputs[:1], shaped(inputs[0].shape, target))
    for direction in ("EQ", "NE", "GE", "GT", "LE", "LT"):
        for kind in ("NOTYPE", "TOTALORDER")[: 1 + type_of(np.dtype(source)).is_float]:
            assert_lowers(compare(direction, kind), inputs, shaped(inputs[0].shape, bool))
