"""Operators and modes that later operator sets have dropped, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import pyre
from onnx_models import Fixed, assert_matches_reference, case, floats, ints, one_node, runtime
from pyre_onnx.rules import find_rule

IMAGE, NONE = floats(1, 2, 5, 7), Fixed([], "f4")
CENTERS = {"opset": 11, "mode": "linear", "coordinate_transformation_mode": "tf_half_pixel_for_nn"}

CASES = [
    case("ImageScaler", IMAGE, scale=2.0, bias=[1.0, -3.0]),
    case("Affine", IMAGE, alpha=2.0, beta=1.0),
    case("Scale", IMAGE, scale=3.0),
    case("ScaledTanh", IMAGE, alpha=2.0, beta=0.5),
    case("ParametricSoftplus", IMAGE, alpha=2.0, beta=0.5),
    case("ThresholdedRelu", IMAGE, alpha=0.5),
    case("MeanVarianceNormalization", IMAGE, opset=7, across_channels=1),
    case("MeanVarianceNormalization", floats(3, 2, 5, 7), opset=7, normalize_variance=0),
    case("Crop", IMAGE, border=[1, 2, 3, 0]),
    case("Crop", IMAGE, border=[1, 2, 0, 0], scale=[2, 3]),
    case("DynamicSlice", IMAGE, ints(1), ints(-1), ints(3)),
    case("Resize", IMAGE, NONE, NONE, ints(1, 2, 3, 10), **CENTERS),
]


@pytest.mark.parametrize(("operator", "inputs", "options", "oracle"), CASES)
def test_old_operators(operator, inputs, options, oracle):
    model, arrays = one_node(operator, *inputs, **{"opset": 9, **options}, dynamic=True)
    assert_matches_reference(model, arrays, oracle=runtime, atol=1e-5)


def test_a_mean_variance_normalization_of_doubles():
    model, arrays = one_node("MeanVarianceNormalization", np.array([[1.0, 3.0], [2.0, 8.0]]), axes=[1], opset=9)
    np.testing.assert_allclose(pyre.compile(model)(**arrays), [[-1, 1], [-1, 1]], 1e-8)


def test_a_mean_variance_normalization_with_an_epsilon_and_no_axes():
    x = np.array([[1, 3], [1, 3]], np.float32)
    model, arrays = one_node("MeanVarianceNormalization", x, epsilon=1.0, opset=29)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("axes", [], attr_type=onnx.AttributeProto.INTS))
    np.testing.assert_allclose(pyre.compile(model)(**arrays), (x - 2) / 2)


def test_each_rule_takes_the_attributes_of_each_operator_set():
    missing = set()
    for name in {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}:
        for version in range(7, onnx.defs.onnx_opset_version() + 1):
            if onnx.defs.has(name, version) and (rule := find_rule("", name, version)):
                parameters = rule.signature.parameters
                if not any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
                    missing |= {
                        (name, key) for key in onnx.defs.get_schema(name, version).attributes.keys() - parameters
                    }
    assert not missing
