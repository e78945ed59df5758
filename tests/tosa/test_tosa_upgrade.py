"""What the programs of MLIR 19 and before compute."""

import numpy as np
import pytest

import pyre
from tosa.programs import program

targets = pytest.mark.parametrize("target", ["interpreter", "host"])
WINDOW = "stride = [2, 2], pad = [0, 0, 0, 0]"


@targets
@pytest.mark.parametrize(("given", "result"), [("1x5x7x1", "1x2x3x1"), ("1x?x?x1", "1x?x?x1"), ("*", "*")])
@pytest.mark.parametrize(
    ("op", "weights", "attribute", "function"),
    [
        ("max_pool2d", [], "kernel = [2, 2]", np.max),
        ("avg_pool2d", [], "kernel = [2, 2]", np.mean),
        ("conv2d", [(1.0, "1x2x2x1xf32"), (0.0, "1xf32")], "dilation = [1, 1]", np.sum),
    ],
)
def test_a_stride_leaves_rows_over(target, given, result, op, weights, attribute, function):
    source = program(op, [f"{given}xf32", *weights], f"{result}xf32", f"{{{WINDOW}, {attribute}}}")
    x = np.arange(35, dtype=np.float32).reshape(1, 5, 7, 1)
    want = function(x[:, :4, :6].reshape(1, 2, 2, 3, 2, 1), (2, 4))
    np.testing.assert_array_equal(pyre.compile(str(pyre.parse(source)), target)(x), want)


def test_a_pool_of_today_must_end_evenly():
    attributes = f"{{{WINDOW}, kernel = [2, 2], nan_mode = PROPAGATE}}"
    with pytest.raises(pyre.Error, match="do not end evenly"):
        pyre.parse(str(pyre.parse(program("max_pool2d", ["1x5x4x1xf32"], "1x2x2x1xf32", attributes))))


@targets
def test_zero_points_in_a_plain_dictionary(target):
    source = program("negate", ["2xi8"], "2xi8", "{quantization_info = {input_zp = 3 : i32, output_zp = -1 : i32}}")
    assert pyre.compile(source, target)(np.int8([0, 5])).tolist() == [2, -3]


@pytest.mark.parametrize("info", ["{weight_zp = 1}", "#tosa.unary_quant<inputzp = 1>", '{input_zp = "1"}', "[1]"])
def test_a_zero_point_is_never_dropped(info):
    with pytest.raises(pyre.Error, match="has a wrong 'quantization_info'"):
        pyre.parse(program("negate", ["2xi8"], "2xi8", f"{{quantization_info = {info}}}"))
