"""The default domain's attention, with symbolic sizes."""

import numpy as np
import pytest

import pyre
from onnx_models import assert_matches_reference, one_node, parsed


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def test_one_compile_serves_a_prompt_and_the_steps_after_it():
    model = parsed(
        """g (float[b, s, 32] q, float[b, s, 16] k, float[b, 2, p, 8] past, bool[b, 1, 1, t] mask)
          => (float[] y, float[] keys) {
          y, keys = Attention<is_causal = 1, q_num_heads = 4, kv_num_heads = 2>(q, k, k, mask, past, past)
        }""",
        opset=24,
    )
    calls = [
        {"q": normal(b, s, 32), "k": normal(b, s, 16), "past": normal(b, 2, p, 8)}
        | {"mask": normal(b, 1, 1, p + s) > -0.5}
        for b, s, p in [(1, 1, 0), (1, 1, 6), (3, 1, 20)]
    ]
    assert_matches_reference(model, *calls)


@pytest.mark.parametrize(
    ("extra", "attributes"),
    [
        ([np.where(normal(5, 6) > 0, normal(5, 6), -np.inf)], {"softcap": 2.0, "qk_matmul_output_mode": 2}),
        ([None, None, None, np.array([7, 3])], {"is_causal": 1, "qk_matmul_output_mode": 3}),
        ([], {"left_window_size": 1, "right_window_size": 2, "scale": 0.25}),
    ],
)
def test_attention(extra, attributes):
    inputs = normal(2, 4, 5, 8), normal(2, 2, 7, 8), normal(2, 2, 7, 3), *extra
    assert_matches_reference(*one_node("Attention", *inputs, opset=25, outputs=4, dynamic=True, **attributes))


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    inputs = normal(2, 3, 20), normal(9, 4), normal(9, 4)[::-1].copy(), np.array([[0, 8, 2], [5, 5, 1]])
    attributes = {"interleaved": interleaved, "num_heads": 2, "rotary_embedding_dim": 8}
    model, arrays = one_node("RotaryEmbedding", *inputs, opset=23, dynamic=True, **attributes)
    assert_matches_reference(model, arrays)
    with pytest.raises(pyre.Error, match="out of range"):
        pyre.compile(model)(**arrays | {"x3": inputs[3] + 1})


def test_heads_must_divide():
    with pytest.raises(pyre.Error, match="into 3 heads"):
        pyre.compile(one_node("Attention", *[normal(1, 2, 8)] * 3, opset=23, q_num_heads=3, kv_num_heads=3)[0])
