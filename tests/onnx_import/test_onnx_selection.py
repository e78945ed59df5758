"""Operators whose results have sizes that come from data."""

import numpy as np
import pytest

from onnx_models import Fixed, assert_matches_reference, one_node, runtime

RANDOM = np.random.default_rng(0)
FEW = RANDOM.integers(0, 2, (9, 3)).astype("f4")


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("NonZero", [FEW], {}),
        ("Compress", [FEW, FEW[:, 0] > 0], {"axis": 0}),
        ("Compress", [FEW, FEW[:, 0] > 0], {}),
        ("Unique", [FEW], {"outputs": 4}),
        ("Unique", [FEW], {"outputs": 4, "axis": 0, "sorted": 0}),
    ],
)
def test_any_number_of_rows(operator, inputs, attributes):
    model, arrays = one_node(operator, *inputs, dynamic=True, **attributes)
    assert_matches_reference(model, *({name: x[:n] for name, x in arrays.items()} for n in (9, 1, 0)))


@pytest.mark.parametrize("centred", [0, 1])
def test_boxes_suppress_those_that_they_overlap(centred):
    boxes, scores = RANDOM.random((2, 30, 4), "f4"), RANDOM.random((2, 3, 30), "f4")
    limits = np.int64([6]), Fixed([0.2], "f4"), Fixed([0.5], "f4")
    model, arrays = one_node("NonMaxSuppression", boxes, scores, *limits, dynamic=True, center_point_box=centred)
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 4
    assert_matches_reference(model, *(arrays | {"x0": boxes[:, :n], "x1": scores[..., :n]} for n in (30, 1, 0)))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_ngrams_are_counted(mode):
    pool = {"pool_int64s": [0, 1, 0, 1, 1, 1], "ngram_counts": [0, 2], "ngram_indexes": [3, 1, 0, 2]}
    lengths = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 2}
    x = FEW.T.astype("int32")
    model, _ = one_node("TfIdfVectorizer", x, dynamic=True, mode=mode, weights=[1.0, 2.0, 3.0, 4.0], **pool, **lengths)
    assert_matches_reference(model, {"x0": x}, {"x0": x[:, :1]})


def test_many_boxes_with_equal_scores_keep_their_order():
    corners, scores = RANDOM.random((1, 2000, 2), "f4"), RANDOM.random((1, 2, 2000), "f4").round(2)
    boxes = np.concatenate([corners, corners + 0.1], 2)
    model, arrays = one_node("NonMaxSuppression", boxes, scores, np.int64([0]), Fixed([0.3], "f4"))
    calls = [arrays | {"x2": np.int64([most])} for most in (20, 200, 1 << 40)]
    assert_matches_reference(model, *calls, arrays | {"x1": 0 * scores, "x2": np.int64([50])}, oracle=runtime)
