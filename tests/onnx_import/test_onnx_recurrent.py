"""RNN, GRU and LSTM."""

import numpy as np
import pytest

import pyre
from onnx_models import Fixed, assert_matches_reference, one_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def runtime(model):
    return pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())


def layer(operator, lengths=None, **attributes):
    random, ways = np.random.default_rng(0), 1 + (attributes.get("direction") == "bidirectional")

    def some(*shape):
        return random.normal(0, 0.5, shape).astype("f4")

    rows, states = GATES[operator] * 7, 1 + (operator == "LSTM")
    weights = [Fixed(some(ways, *shape)) for shape in ((rows, 4), (rows, 7), (2 * rows,))]
    rest = [*(some(ways, 3, 7) for _ in range(states)), *[Fixed(some(ways, 21))] * (states - 1)]
    options = {"outputs": 1 + states, "dynamic": True, "hidden_size": 7}
    return one_node(operator, some(5, 3, 4), *weights, lengths, *rest, **options, **attributes)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("RNN", {"direction": "reverse", "activations": ["LeakyRelu"], "activation_alpha": [0.3]}),
        ("GRU", {"direction": "bidirectional", "clip": 0.7}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"direction": "bidirectional", "clip": 0.7}),
        ("LSTM", {"input_forget": 1, "activations": ["Sigmoid", "Softsign", "Tanh"]}),
    ],
)
def test_each_sample_has_its_own_length(operator, attributes):
    model, arrays = layer(operator, np.int32([5, 1, 3]), **attributes)
    shorter = arrays | {"x0": arrays["x0"][:2], "x4": np.int32([2, 0, 1])}
    assert_matches_reference(model, arrays, shorter, oracle=runtime, atol=1e-5)


@pytest.mark.parametrize("attributes", [{"direction": "up"}, {"activations": ["Cube"]}, {"activations": ["Tanh"] * 3}])
def test_bad_attributes(attributes):
    with pytest.raises(pyre.Error, match=r"\(RNN\)"):
        pyre.compile(layer("RNN", **attributes)[0])


@pytest.mark.parametrize(("dtype", "channels"), [("i1", ()), ("i1", (28,)), ("u1", ())])
def test_a_quantized_lstm(dtype, channels):
    random = np.random.default_rng(0)
    zero = 60 * (dtype == "u1")
    weights = [Fixed(random.integers(-60, 60, (2, rows, 28)) + zero, dtype) for rows in (4, 7)]
    codes = [Fixed(random.uniform(0.005, 0.01, (2, *channels)), "f4"), Fixed(np.full((2, *channels), zero), dtype)]
    x, bias = random.normal(size=(5, 1, 4)).astype("f4"), Fixed(random.normal(size=(2, 56)), "f4")
    options = {"outputs": 3, "domain": "com.microsoft", "hidden_size": 7, "direction": "bidirectional"}
    model, arrays = one_node("DynamicQuantizeLSTM", x, *weights, bias, *[None] * 4, *codes, *codes, **options)
    assert_matches_reference(model, arrays, oracle=runtime, atol=1e-5)
