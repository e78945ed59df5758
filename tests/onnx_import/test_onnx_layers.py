"""Convolutions, pools, normalizations, resizing, sampling, signals and random numbers."""

import numpy as np
import pytest

import pyre
from common import symbolic_executable
from onnx_models import Fixed, assert_matches_reference, case, floats, ints, one_node, op_names, runtime, weights


def scales(*numbers):
    return Fixed(numbers, "f4")


IMAGE, LINE = floats(2, 3, 7, 9), floats(2, 4, 11)
GRID = floats(2, 4, 5, 2)
BOXES = np.array([[0, 1, 7.5, 5], [2.2, 2, 3, 3.4], [-3, -2, 12, 9], [4, 4, 4, 4], [1, 0, 6, 6]], "f4")
OWNERS = np.array([1, 0, 1, 0, 0])
CHANNELS = [Fixed(abs(floats(3))) for _ in range(4)]

CASES = [
    case("AffineGrid", floats(1, 2, 3), ints(1, 1, 2, 3), oracle=runtime),
    case("AffineGrid", floats(2, 3, 4), ints(2, 1, 2, 3, 4), align_corners=1, oracle=runtime),
    case("Conv", IMAGE, weights(4, 3, 3, 2), weights(4), auto_pad="SAME_LOWER", strides=[2, 3], oracle=runtime),
    case("Conv", LINE, weights(6, 2, 3), group=2, dilations=[2], pads=[3, 1]),
    case("ConvTranspose", LINE, weights(4, 3, 4), weights(6), group=2, strides=[2], pads=[1, 2], oracle=runtime),
    case("ConvTranspose", IMAGE, weights(3, 2, 3, 4), auto_pad="SAME_UPPER", strides=[2, 3]),
    case("ConvTranspose", LINE, weights(4, 2, 5), strides=[3], output_shape=[32], oracle=runtime),
    case("ConvTranspose", LINE, weights(4, 2, 2), strides=[3], output_padding=[2], dilations=[2]),
    case("ConvTranspose", floats(2, 4, 45), weights(4, 16, 8), weights(16), strides=[4], pads=[2, 1], oracle=runtime),
    case("ConvTranspose", LINE, weights(4, 3, 40), group=2, strides=[20], pads=[23, 5], oracle=runtime),
    case("ConvTranspose", IMAGE, weights(3, 17, 2, 3), strides=[2, 1], dilations=[1, 2], oracle=runtime),
    case("ConvTranspose", IMAGE, weights(3, 2, 10, 4), strides=[5, 4], output_padding=[3, 1], oracle=runtime),
    case("DeformConv", floats(1, 4, 5, 6), weights(2, 2, 2, 2), floats(1, 16, 4, 5), group=2, offset_group=2),
    case("Col2Im", floats(2, 8, 15), ints(5, 6), ints(2, 2), strides=[1, 2], pads=[1, 0, 0, 1]),
    case("MaxPool", IMAGE, kernel_shape=[3, 2], strides=[3, 2], ceil_mode=1, pads=[1, 0, 1, 1], oracle=runtime),
    case("MaxPool", IMAGE.round(), kernel_shape=[2, 3], pads=[1, 1, 0, 1], dilations=[2, 1], outputs=2, oracle=runtime),
    case("MaxPool", IMAGE, kernel_shape=[2, 2], storage_order=1, outputs=2, oracle=runtime),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER"),
    case("AveragePool", LINE, kernel_shape=[4], strides=[3], pads=[1, 1], ceil_mode=1, oracle=runtime),
    case(
        "AveragePool",
        LINE,
        kernel_shape=[4],
        strides=[4],
        pads=[1, 1],
        ceil_mode=1,
        count_include_pad=1,
        oracle=runtime,
    ),
    case("LpPool", LINE, kernel_shape=[3], p=3, pads=[1, 1], oracle=runtime),
    case("GlobalLpPool", IMAGE, oracle=runtime),
    case("GlobalAveragePool", IMAGE),
    case("MaxUnpool", floats(1, 2, 3), np.array([[[0, 3, 4], [7, 8, 11]]]), kernel_shape=[2], strides=[2]),
    case("BatchNormalization", IMAGE, *CHANNELS),
    case("BatchNormalization", IMAGE, *CHANNELS, training_mode=1, outputs=3),
    case("InstanceNormalization", IMAGE, *CHANNELS[:2]),
    case("GroupNormalization", LINE, weights(4), weights(4), num_groups=2),
    case("LayerNormalization", IMAGE, weights(7, 9), axis=2, outputs=3),
    case("RMSNormalization", LINE, weights(11), opset=23),
    case("LpNormalization", LINE * 1e30, axis=1),
    case("LRN", IMAGE, size=2, alpha=0.5),
    case("Resize", IMAGE, None, scales(1, 1, 2, 3)),
    case("Resize", floats(1, 6, 9), None, None, ints(1, 2, 3), nearest_mode="ceil"),
    case("Resize", IMAGE, None, scales(1, 1, 0.6, 1.7), nearest_mode="round_prefer_ceil", oracle=runtime),
    case(
        "Resize",
        IMAGE,
        None,
        None,
        ints(2, 3, 1, 14),
        mode="linear",
        coordinate_transformation_mode="pytorch_half_pixel",
    ),
    case("Resize", LINE, None, scales(1, 1, 2.5), mode="cubic", exclude_outside=1),
    case("Resize", LINE, None, scales(1, 1, 1.3), mode="linear", coordinate_transformation_mode="half_pixel_symmetric"),
    case("Resize", IMAGE, None, None, ints(3, 20), mode="cubic", antialias=1, axes=[2, 3]),
    case("Resize", IMAGE, None, None, ints(5, 5), mode="linear", axes=[3, 2], keep_aspect_ratio_policy="not_larger"),
    case(
        "Resize",
        LINE,
        np.array([0.1, 1.3], "f4"),
        None,
        ints(6),
        axes=[2],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    ),
    case("Resize", IMAGE, scales(1, 1, 0.6, 1.5), opset=10, oracle=runtime),
    case("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 1.5], mode="linear", opset=7, oracle=runtime),
    case("GridSample", IMAGE, GRID, mode="nearest", padding_mode="reflection"),
    case("GridSample", IMAGE, GRID, mode="bicubic", padding_mode="reflection", align_corners=1, opset=16),
    case("GridSample", IMAGE, GRID, padding_mode="border"),
    case("GridSample", LINE, floats(2, 5, 1)),
    case("RoiAlign", IMAGE, BOXES, OWNERS, output_height=2, output_width=3),
    case("RoiAlign", IMAGE, BOXES, OWNERS, mode="max", sampling_ratio=2, spatial_scale=0.5, opset=10, oracle=runtime),
    case("MaxRoiPool", IMAGE, np.c_[OWNERS.astype("f4"), BOXES], pooled_shape=[2, 3], oracle=runtime),
    case("DFT", floats(3, 10, 1), Fixed(12), onesided=1),
    case("DFT", floats(3, 6, 2), Fixed(7), onesided=1, inverse=1),
    case("STFT", floats(2, 40, 1), Fixed(3), weights(8), opset=17),
    case("MelWeightMatrix", Fixed(10), Fixed(64), Fixed(8000), Fixed(20, "f4"), Fixed(3900, "f4")),
    case("Dropout", LINE, Fixed(0.5, "f4"), np.array(False), outputs=2),
]


@pytest.mark.parametrize(("target", "dynamic"), [("interpreter", False), ("host", True)])
@pytest.mark.parametrize(("operator", "inputs", "options", "oracle"), CASES)
def test_operator(operator, inputs, options, oracle, target, dynamic):
    model, arrays = one_node(operator, *inputs, dynamic=dynamic, **options)
    assert_matches_reference(model, arrays, target=target, oracle=oracle, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    ("operator", "inputs", "options"),
    [
        ("Conv", [weights(2, 4, 3)], {"auto_pad": "SAME_UPPER", "strides": [3]}),
        ("ConvTranspose", [weights(4, 2, 4)], {"strides": [2], "pads": [1, 1]}),
        ("AveragePool", [], {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}),
        ("Resize", [None, scales(1, 1, 1.5)], {"mode": "linear", "coordinate_transformation_mode": "align_corners"}),
    ],
)
def test_one_compile_serves_every_length(operator, inputs, options):
    model, _ = one_node(operator, LINE, *inputs, dynamic=True, **options)
    calls = [{"x0": floats(batch, 4, length)} for batch, length in [(1, 1), (3, 2), (1, 6), (2, 37)]]
    assert_matches_reference(model, *calls, oracle=runtime, atol=1e-5)
    assert symbolic_executable(model)(floats(0, 4, 5)).size == 0


@pytest.mark.parametrize("options", [{}, {"mode": "linear", "antialias": 1}])
def test_scales_may_be_data(options):
    model, arrays = one_node("Resize", LINE, None, np.ones(3, "f4"), **options)
    assert_matches_reference(model, *(arrays | {"x2": np.array([1, 1, k], "f4")} for k in (0.375, 2.5)), atol=1e-5)


def test_nearest_by_a_whole_factor_reads_no_indices():
    assert "stablehlo.gather" not in op_names(one_node("Resize", IMAGE, None, scales(1, 1, 2, 3), dynamic=True)[0])


def test_narrow_floats_are_summed_wide():
    model, arrays = one_node("AveragePool", np.full((1, 1, 64), 4000, "f2"), kernel_shape=[64])
    assert pyre.compile(model)(**arrays).item() == 4000


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": [4000], "mean": 3.0, "scale": 2.0}, 3, 2),
        ("RandomUniform", [], {"shape": [4000], "low": -1.0, "high": 5.0, "seed": 1.0}, 2, 3**0.5),
        ("RandomNormalLike", [np.zeros(4000, "i4")], {"dtype": 11}, 0, 1),
        ("RandomUniformLike", [np.zeros(4000, "f2")], {}, 0.5, 12**-0.5),
        ("Bernoulli", [np.full(4000, 0.2, "f4")], {}, 0.2, 0.4),
        ("Multinomial", [np.array([[0, -np.inf, np.log(4)]], "f4")], {"sample_size": 4000}, 1.6, 0.8),
        ("Dropout", [np.ones(4000, "f4"), Fixed(0.2, "f4"), np.array(True)], {}, 1, 0.5),
    ],
)
def test_random_operators_draw_anew(operator, inputs, options, mean, deviation):
    model, arrays = one_node(operator, *inputs, dynamic=True, **options)
    run = pyre.compile(model, seed=1)
    first, second = (run(**arrays).astype("f8") for _ in range(2))
    assert (first != second).any()
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=deviation / 12)


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("Conv", [LINE, weights(2, 4, 3)], {"pads": [1]}, "needs 2 numbers in pads, not 1"),
        ("Conv", [LINE, weights(2, 4, 3)], {"auto_pad": "SAME"}, "auto_pad must be"),
        ("MaxPool", [LINE], {"kernel_shape": [2], "strides": [0]}, "must be at least 1"),
        ("MaxPool", [floats(3)], {"kernel_shape": [2]}, "needs axes for the batch and the channels"),
        ("Resize", [LINE], {}, "needs either scales or sizes"),
        ("Resize", [LINE, None, scales(1, 1, -2)], {}, "a scale must be positive"),
        ("GridSample", [IMAGE, GRID], {"mode": "area"}, "mode must be one of"),
        ("MaxUnpool", [floats(1, 1, 1), np.array([[[2]]])], {"kernel_shape": [2]}, "out of range"),
        ("RoiAlign", [IMAGE, BOXES, OWNERS + 1], {}, "out of range"),
    ],
)
def test_refusals(operator, inputs, options, message):
    model, arrays = one_node(operator, *inputs, **options)
    with pytest.raises(pyre.Error, match=message):
        pyre.compile(model, "interpreter")(**arrays)


def test_a_steady_frame_has_a_phase():
    levels, window = floats(100, 1), Fixed(np.hanning(21)[:20], "f4")
    model, arrays = one_node("STFT", levels * np.ones(20, "f4"), Fixed(5), window, Fixed(20))
    spectra = pyre.compile(model)(**arrays)
    np.testing.assert_allclose(spectra[:, 0, :, 0], levels * [10, -5, *[0] * 9], atol=1e-5)
    assert spectra.any(-1).all()


def test_a_convolution_needs_room_for_its_kernel():
    model, arrays = one_node("Conv", LINE, weights(6, 4, 5), pads=[1, 1], dynamic=True)
    with pytest.raises(pyre.Error, match="a size of 2 has no room for the kernel"):
        symbolic_executable(model)(arrays["x0"][..., :2])
