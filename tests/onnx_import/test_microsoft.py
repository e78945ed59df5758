"""The domain com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import numpy_helper

import pyre
from onnx_models import Fixed, assert_matches_reference, one_node, parsed
from pyre.driver.stages import prepare
from pyre.target import create_target
from pyre_codegen.kernel import contents

onnxruntime = pytest.importorskip("onnxruntime")
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def octets(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def ints(*values):
    return np.array(values, np.int32)


def runtime(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


def check(operator, *inputs, domain="com.microsoft", **attributes):
    model, arrays = one_node(operator, *inputs, domain=domain, **attributes)
    assert_matches_reference(model, arrays, oracle=runtime, rtol=1e-4, atol=1e-4)


X, GAIN = normal(2, 3, 16), Fixed(normal(16))
STEP, ZERO = Fixed(1 / 32, "f4"), Fixed(120, "u1")
WEIGHTS, STEPS = Fixed(octets(16, 5).view("i1") // 2), Fixed(abs(normal(5)) / 99)
TABLES = [Fixed(normal(rows, 16)) for rows in (9, 4, 2)]
BYTE_TABLES = [Fixed(octets(*rows, 16)) for rows in ([9], [4], [2], [], [])]
KERNEL = Fixed(normal(4, 2, 3, 3))


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, GAIN], {}),
        ("FastGelu", [X, GAIN], {}),
        ("QuickGelu", [X], {"alpha": 1.5}),
        ("SkipLayerNormalization", [X, normal(3, 16), GAIN, normal(16), normal(16)], {}),
        ("SkipSimplifiedLayerNormalization", [X, normal(2, 3, 16), GAIN], {"epsilon": 0.1}),
        ("SimplifiedLayerNormalization", [X, GAIN], {"domain": "", "axis": -1, "epsilon": 0.1, "stash_type": 1}),
        (
            "EmbedLayerNormalization",
            [ints([1, 8, 0]), ints([0, 1, 1]), *TABLES, GAIN, GAIN, ints([1, 1, 0])],
            {"outputs": 2},
        ),
        ("FusedMatMul", [X, normal(3, 5, 16)], {"alpha": 0.5, "transB": 1, "transBatchA": 1}),
        (
            "FusedGemm",
            [X[0], Fixed(normal(5, 16)), normal(5)],
            {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.3},
        ),
        ("FusedConv", [normal(1, 2, 5, 6), KERNEL], {"activation": "Clip", "activation_params": [0.0, 2.0]}),
        ("FusedConv", [normal(1, 2, 5, 6), KERNEL, normal(4), normal(1, 4, 3, 4)], {"activation": "Relu"}),
        (
            "QEmbedLayerNormalization",
            [ints([1, 8, 0]), ints([0, 1, 1]), *BYTE_TABLES, ints([1, 1, 0]), *[STEP] * 5, *[ZERO] * 5],
            {"outputs": 2},
        ),
        (
            "QAttention",
            [octets(2, 3, 16), Fixed(octets(16, 24).view("i1") // 32), Fixed(normal(24)), STEP, STEP, ints(3, 1), ZERO],
            {"num_heads": 2},
        ),
        ("DynamicQuantizeMatMul", [X, WEIGHTS, STEPS, None, normal(5)], {}),
        ("MatMulIntegerToFloat", [octets(3, 16), WEIGHTS, STEP, STEPS, ZERO], {}),
        ("QGemm", [octets(3, 16), STEP, ZERO, WEIGHTS, STEP, Fixed(0, "i1"), ints(1, 2, 3, 4, 5), STEP, ZERO], {}),
        ("QLinearAdd", [octets(3, 16), STEP, ZERO, octets(16), STEP, ZERO, Fixed(0.0437, "f4"), ZERO], {}),
        ("QLinearMul", [octets(3, 16), STEP, ZERO, octets(16), STEP, ZERO, Fixed(0.0437, "f4"), ZERO], {}),
        ("QLinearSigmoid", [octets(3, 16), STEP, ZERO, STEP, ZERO], {}),
        ("QLinearLeakyRelu", [octets(3, 16), STEP, ZERO, STEP, ZERO], {"alpha": 0.33}),
        ("QLinearGlobalAveragePool", [octets(2, 3, 5, 4), STEP, ZERO, STEP, ZERO], {"channels_last": 1}),
        ("QLinearWhere", [X[0] > 0, octets(3, 16), STEP, ZERO, octets(16), STEP, ZERO, Fixed(0.0437, "f4"), ZERO], {}),
        ("QLinearAveragePool", [octets(1, 2, 5, 4), STEP, ZERO, Fixed(0.0437, "f4"), ZERO], {"kernel_shape": [3, 3]}),
        ("QLinearConcat", [STEP, ZERO, octets(2, 3), STEP, ZERO, octets(2, 4), Fixed(0.0437, "f4"), ZERO], {"axis": 1}),
        ("RotaryEmbedding", [X, np.array([4]), Fixed(normal(9, 4)), Fixed(normal(9, 4))], {"interleaved": 1}),
        (
            "RotaryEmbedding",
            [normal(1, 2, 3, 8), np.array([[4, 0, 8]]), Fixed(normal(9, 2)), Fixed(normal(9, 2))],
            {"rotary_embedding_dim": 4, "num_heads": 2},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_operator_with_symbolic_sizes(operator, inputs, attributes):
    check(operator, *inputs, dynamic=True, **attributes)


@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, Fixed(octets(6, 2))), (4, Fixed(normal(6, 3))), (8, None), (2, None)]
)
def test_matmul_n_bits(bits, zeros):
    inputs = normal(2, 5, 40), Fixed(octets(6, 3, 2 * bits)), Fixed(normal(6, 3) / 9), zeros, None, Fixed(normal(6))
    check("MatMulNBits", *inputs, K=40, N=6, bits=bits, block_size=16, dynamic=True)


@pytest.mark.parametrize("zeros", [None, Fixed(octets(130, 5))])
def test_large_weights_of_four_bits_are_decoded_in_registers(zeros):
    inputs = normal(2, 7, 288), Fixed(octets(130, 9, 16)), Fixed(normal(130, 9) / 99), zeros
    attributes = {"domain": "com.microsoft", "K": 288, "N": 130, "block_size": 32}
    model, _ = one_node("MatMulNBits", *inputs, dynamic=True, **attributes)
    calls = [{"x0": normal(*rows, 288)} for rows in [(1, 1), (3, 13)]]
    assert_matches_reference(model, *calls, oracle=runtime, rtol=1e-4, atol=1e-4)
    module = pyre.parse(one_node("MatMulNBits", *inputs, **attributes)[0])
    prepare(module, create_target("x86"))
    assert all(contents(op.result).length < 130 * 288 for op in module.walk() if op.name == "kernel.alloc")


@pytest.mark.parametrize("zeros", [None, Fixed(octets(7, 1))])
def test_gather_block_quantized(zeros):
    inputs = Fixed(octets(7, 16)), np.array([[6, 0, -2]]), Fixed(normal(7, 2)), zeros
    check("GatherBlockQuantized", *inputs, block_size=16, dynamic=True)


@pytest.mark.parametrize(
    ("extra", "attributes"),
    [
        ([ints(3, 1)], {}),
        ([ints(3, 2, 1, 0)], {"scale": 0.2}),
        ([ints([1, 0, 1], [0, 1, 1]), None, normal(1, 2, 3, 3)], {}),
        ([None, normal(2, 2, 2, 5, 4)], {"unidirectional": 1, "outputs": 2}),
        ([], {"qkv_hidden_sizes": [4, 4, 16]}),
    ],
)
def test_attention(extra, attributes):
    check("Attention", X, Fixed(normal(16, 24) / 4), Fixed(normal(24)), *extra, num_heads=2, dynamic=True, **attributes)


@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        ([X, normal(2, 5, 16), normal(2, 5, 8), normal(40), ints(5, 2)], {}),
        ([X, normal(2, 2, 5, 8), normal(2, 2, 5, 8), normal(48), None, normal(2, 1, 3, 5)], {}),
        ([X, X, X, None, None, None, normal(2, 2, 4, 8), normal(2, 2, 4, 8)], {"unidirectional": 1, "outputs": 3}),
    ],
)
def test_multi_head_attention(inputs, attributes):
    check("MultiHeadAttention", *inputs, num_heads=2, dynamic=True, **attributes)


@pytest.mark.parametrize(("queries", "keys", "past"), [(3, 5, 0), (5, 3, 0), (1, 4, 0), (2, 4, 3), (1, 4, 3)])
def test_causal_attention_with_other_keys_than_queries(queries, keys, past):
    cache = [None, None, None, normal(2, 2, past, 8), normal(2, 2, past, 8)] if past else []
    inputs = normal(2, queries, 16), normal(2, keys, 16), normal(2, keys, 16), *cache
    check("MultiHeadAttention", *inputs, num_heads=2, unidirectional=1, outputs=3 if past else 1)


@pytest.mark.parametrize(
    ("inputs", "extra", "attributes"),
    [
        ("q, k, v", "", ", causal = 0"),
        ("q, k, v", "", ", local_window_size = 2, softcap = 1.5, smooth_softmax = 1"),
        ("packed, , ", ", cos, sin", ", do_rotary = 1, rotary_interleaved = 1"),
        ("q, k, v", ", cos, sin, , , sinks", ", do_rotary = 1"),
    ],
)
def test_group_query_attention_decodes_with_one_compile(inputs, extra, attributes):
    model = parsed(
        f"""g (float[b, s, 64] q, float[b, s, 32] k, float[b, s, 32] v, float[b, 2, p, 16] past, int32[b] last,
               int32 total) => (float[] y, float[] keys, float[] values) {{
          packed = Concat<axis = 2>(q, k, v)
          y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2{attributes}>
            ({inputs}, past, past, last, total{extra})
        }}""",
        com_microsoft=1,
    )
    weights = {"cos": normal(20, 8), "sin": normal(20, 8), "sinks": normal(4)}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())

    def call(length, past, *last):
        arrays = {name: normal(len(last), length, width) for name, width in {"q": 64, "k": 32, "v": 32}.items()}
        return arrays | {
            "past": normal(len(last), 2, past, 16),
            "last": ints(*last),
            "total": ints(max(last) + 1)[0, ...],
        }

    calls = call(5, 0, 4, 4), call(1, 5, 5, 3), call(3, 6, 8), call(1, 12, 4)
    assert_matches_reference(model, *calls, oracle=runtime, rtol=1e-4, atol=1e-4)
    with pytest.raises(pyre.Error, match="seqlens_k does not fit"):
        pyre.compile(model)(**calls[1] | {"last": ints(5, 6)})


def test_what_is_not_supported_is_named():
    model, _ = one_node("Attention", X, normal(16, 24), domain="com.microsoft", num_heads=2, do_rotary=1)
    with pytest.raises(pyre.Error, match="do_rotary is not supported"):
        pyre.compile(model)
