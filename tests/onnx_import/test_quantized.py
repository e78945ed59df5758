"""Quantized operators, and the integer dot products that they run on."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import pyre
from onnx_models import Fixed, assert_matches_reference, one_node, parsed
from pyre_llvm.ir.definition import Definition
from pyre_onnx.ops.gguf import _FORMATS

U8, I8 = np.uint8, np.int8


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(sum(shape)).integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


def scales(*shape):
    return (2.0 ** -np.random.default_rng(1).integers(4, 8, shape)).astype("f4")  # so that floats are exact


@pytest.fixture
def dots(monkeypatch):
    emitted, dot = [], Definition.dot
    monkeypatch.setattr(Definition, "dot", lambda *arguments: emitted.append(1) or dot(*arguments))
    return emitted


@pytest.mark.parametrize("dtype", [U8, np.int16, ml_dtypes.int4])
@pytest.mark.parametrize(
    ("shape", "attributes"), [((), {}), ((5,), {"axis": -2}), ((3, 3, 4), {"axis": 1, "block_size": 2})]
)
def test_quantize_and_dequantize(dtype, shape, attributes):
    x, steering = np.linspace(-9, 9, 60, dtype="f4").reshape(3, 5, 4), (scales(*shape), Fixed(codes(dtype, *shape)))
    assert_matches_reference(*one_node("QuantizeLinear", x, *steering, dynamic=True, **attributes))
    assert_matches_reference(*one_node("DequantizeLinear", codes(dtype, 3, 5, 4), *steering, **attributes))


def test_quantizing_saturates_far_beyond_the_integers():
    model, arrays = one_node("QuantizeLinear", np.array([-np.inf, -1e30, 0.5, 1.5, 1e30], "f4"), Fixed(1, "f4"))
    assert pyre.compile(model)(**arrays).tolist() == [0, 0, 0, 2, 255]


@pytest.mark.parametrize(("lhs", "rhs"), [(U8, I8), (U8, U8), (I8, I8), (I8, U8)])
@pytest.mark.parametrize("weights", [Fixed, np.asarray])
def test_matmul_integer(lhs, rhs, weights, dots):
    a, b = codes(lhs, 2, 9, 36), codes(rhs, 36, 24)
    a[0, 0], b[:, 0] = np.iinfo(lhs).max, np.iinfo(rhs).max
    assert_matches_reference(*one_node("MatMulInteger", a, weights(b), codes(lhs), weights(codes(rhs, 24))))
    assert dots


def test_matmul_integer_has_a_zero_point_for_each_row():
    a, b, zeros = codes(U8, 3, 3), codes(I8, 3), codes(U8, 3)
    model, arrays = one_node("MatMulInteger", a, b, zeros)
    np.testing.assert_array_equal(pyre.compile(model)(**arrays), (a - zeros.astype("i4")[:, None]) @ b)


def with_weights(text, **weights):
    model = parsed(text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def test_dynamic_quantization_serves_any_number_of_rows(dots):
    text = """g (float[batch, rows, 35] x) => (int32[batch, rows, 24] y, float scale) {
        q, scale, zero = DynamicQuantizeLinear(x)
        y = MatMulInteger(q, w, zero)
    }"""
    shapes = (1, 1, 35), (2, 7, 35), (1, 40, 35)
    calls = [{"x": codes(I8, *shape) * np.float32(0.37) + 9} for shape in shapes]
    assert_matches_reference(with_weights(text, w=codes(I8, 35, 24)), *calls, {"x": np.zeros(shapes[1], "f4")})
    assert dots


@pytest.mark.parametrize(
    ("lhs", "rhs", "groups", "window"),
    [(U8, U8, 2, {"pads": [1, 0, 2, 1]}), (I8, I8, 1, {"auto_pad": "SAME_LOWER", "strides": [2, 1]}), (U8, I8, 16, {})],
)
def test_integer_convolutions(lhs, rhs, groups, window, dots):
    x, w, zeros = codes(lhs, 2, 16, 7, 9), Fixed(codes(rhs, 32, 16 // groups, 3, 3)), Fixed(codes(rhs, 32))
    assert_matches_reference(*one_node("ConvInteger", x, w, codes(lhs), zeros, group=groups, **window))
    assert dots
    inputs = x, Fixed(scales()), Fixed(codes(lhs)), w, Fixed(scales(32)), zeros, Fixed(2, "f4"), Fixed(8, lhs)
    bias = Fixed(codes(np.int16, 32), "i4")
    assert_matches_reference(*one_node("QLinearConv", *inputs, bias, group=groups, **window))


def test_qlinear_matmul():
    a, b = (codes(U8, 2, 5, 12), scales(), codes(U8)), (codes(I8, 12, 7), scales(7), codes(I8, 7))
    assert_matches_reference(*one_node("QLinearMatMul", *a, *map(Fixed, b), Fixed(1, "f4"), Fixed(3, I8), dynamic=True))


@pytest.mark.parametrize(
    ("product", "x", "w", "axis", "on_integers"),
    [
        ("y = MatMul(a, b)", (5, 32), (32, 24), 1, True),
        ("y = MatMul(a, b)", (5, 32), (32, 24), 0, False),
        ("y = Gemm<transB = 1, alpha = 2.0>(a, b)", (5, 32), (24, 32), 0, True),
        ("f = Flatten(a) t = Transpose(b) y = MatMul(f, t)", (5, 4, 8), (24, 32), 0, True),
        ("y = Conv<pads = [1, 1, 1, 1]>(a, b)", (2, 8, 6, 7), (16, 8, 3, 3), 0, True),
    ],
)
def test_products_of_dequantized_tensors_run_on_integers(product, x, w, axis, on_integers, dots):
    text = f"""g (float[n, {str(x[1:])[1:-1].strip(",")}] x) => (float[] y) {{
        q = QuantizeLinear(x, scale, zero)
        a = DequantizeLinear(q, scale, zero)
        b = DequantizeLinear<axis = {axis}>(w, scales, zeros)
        {product}
    }}"""
    weights = {"scale": scales(), "zero": U8(99), "w": codes(I8, *w), "scales": scales(w[axis])}
    model = with_weights(text, zeros=codes(I8, w[axis]), **weights)
    assert_matches_reference(model, {"x": codes(I8, *x) / np.float32(50)})
    assert bool(dots) == on_integers


def test_many_zero_points_of_zero_cost_nothing():
    text = """g (float[1, 8, 5, 5] x) => (float[] y) {
        q = QuantizeLinear(x, scale)
        a = DequantizeLinear(q, scale)
        b = DequantizeLinear<axis = 0>(w, scales, zeros)
        y = Conv(a, b)
    }"""
    weights = {"scale": scales(), "w": codes(I8, 200, 8, 1, 1), "scales": scales(200), "zeros": np.zeros(200, I8)}
    assert str(pyre.parse(with_weights(text, **weights))).count("stablehlo.convolution") == 1


def test_a_dequantized_product_too_deep_for_an_i32_keeps_its_floats():
    text = "g (uint8[1, 40000] x) => (float[1, 1] y) { a = DequantizeLinear(x, one) y = Gemm<transB = 1>(a, a) }"
    assert_matches_reference(with_weights(text, one=np.float32(1)), {"x": np.full((1, 40000), 255, U8)}, rtol=1e-3)


@pytest.mark.parametrize("name", _FORMATS)
def test_dequantize_packed(name):
    numbers, size, _ = _FORMATS[name]
    attributes = {"format": f"gguf:{name}", "shape": [3, numbers], "output_dtype": TensorProto.FLOAT}
    with np.errstate(all="ignore"):
        model, arrays = one_node("DequantizePacked", codes(U8, 3 * size), opset=29, **attributes)
        assert_matches_reference(model, arrays, target="interpreter", rtol=0, atol=0)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [scales(2, 3), scales(2, 3)], {}, "does not fit"),
        ("DequantizeLinear", [codes(U8, 3), scales(3)], {"axis": 1}, "has no axis 1"),
        ("MatMulInteger", [codes(U8, 2, 2), codes(U8, 2, 2), codes(U8, 2, 2, 2)], {}, "does not fit"),
        ("DequantizePacked", [codes(U8, 17)], {"format": "gguf:q4_0", "shape": [32]}, "does not hold the shape"),
        ("DequantizePacked", [codes(U8, 17)], {"format": "q4", "shape": [32]}, "'q4' is not supported"),
    ],
)
def test_bad_nodes_are_refused(operator, inputs, attributes, message):
    with pytest.raises(pyre.Error, match=message):
        pyre.compile(one_node(operator, *inputs, opset=29, **attributes)[0])
