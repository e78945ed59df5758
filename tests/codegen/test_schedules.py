"""Shapes that each take a schedule of their own, on small integers, which sum alike in any order."""

import numpy as np
import pytest

import pyre
from common import tensor
from fuzz.trials import Setup, assert_right
from pyre.passes import PassManager
from pyre.target import create_target

SETUPS = [Setup(options={"threads": 3}), Setup("x86", {"schedule": "avx2", "threads": 1}, cramped=True)]
on_each_setup = pytest.mark.parametrize("setup", SETUPS, ids=["host", "small caches"])


def numbers(shape, dtype=np.float32, reach=3):
    return np.random.default_rng(sum(shape)).integers(-reach, reach, shape).astype(dtype)


def function(arguments, result, *lines):
    parameters = ", ".join(f"%{name}: {type}" for name, type in arguments.items())
    return f"func.func @main({parameters}) -> {result} {{\n" + "\n".join(lines) + f"\nreturn %y : {result} }}"


def convolution(image, window, count, *, layout="b01f", stride=1, groups=1, types=("f32", "f32")):
    """With constant filters and a padded image. Winograd's method is off by a little, so floats are rounded."""
    sizes, dtype = dict(zip(layout, image)), np.int8 if types[0] == "i8" else np.float32
    filters = numbers([window, window, sizes["f"] // groups, count], dtype, 128 if dtype is np.int8 else 3)
    sizes |= {"f": count} | {axis: (sizes[axis] - 1) // stride + 1 for axis in "01"}
    x, w, y = tensor(image, types[0]), tensor(filters.shape, types[0]), tensor([sizes[a] for a in layout], types[1])
    letters, edge = f"[{', '.join(layout)}]", [window // 2] * 2
    rounding = [
        f"%r = stablehlo.round_nearest_even %c : {y}",
        f"%zero = stablehlo.constant dense<0.0> : {y}",
        f"%y = stablehlo.add %r, %zero : {y}",
    ]
    text = function(
        {"x": x},
        y,
        f'%w = stablehlo.constant dense<"0x{filters.tobytes().hex()}"> : {w}',
        f"%c = stablehlo.convolution(%x, %w) dim_numbers = {letters}x[0, 1, i, o]->{letters},",
        f"window = {{stride = [{stride}, {stride}], pad = [{edge}, {edge}]}}",
        f"{{batch_group_count = 1 : i64, feature_group_count = {groups} : i64}} : ({x}, {w}) -> {y}",
        *(rounding if types[1] == "f32" else [f"%y = stablehlo.convert %c : {y}"]),
    )
    return text, [numbers(image, dtype, 128 if dtype is np.int8 else 3)]


def product(lhs, rhs, result, numbering):
    a, b, y = map(tensor, (lhs, rhs, result))
    line = f"%y = stablehlo.dot_general %a, %b, {numbering} : ({a}, {b}) -> {y}"
    return function({"a": a, "b": b}, y, line), [numbers(lhs), numbers(rhs)]


def lowered(text, pipeline):
    module = pyre.parse(text)
    target = create_target("x86", cpu="cascadelake")
    PassManager(target).run(module, f"stablehlo-to-linalg,linalg-to-kernels,{pipeline}")
    return str(module)


@on_each_setup
@pytest.mark.parametrize(
    ("image", "layout"),
    [((1, 13, 17, 64), "b01f"), ((2, 48, 11, 19), "bf01"), ((1, 48, 32, 32), "b01f"), ((3, 23, 31, 32), "b01f")],
)
def test_winograd_takes_any_size_and_layout(image, layout, setup):
    text, inputs = convolution(image, 3, 48, layout=layout)
    assert f"kernel.reduce [{image[layout.index('f')]}]" in lowered(text, "kernel-winograd")
    assert_right(text, inputs, 1, setup._replace(options=setup.options | {"winograd": True}))


def test_by_default_a_pixel_reaches_only_the_outputs_that_read_it():
    text, (image,) = convolution((1, 32, 32, 64), 3, 64)
    convolve, near = pyre.compile(text), np.zeros((1, 32, 32), bool)
    before, image[0, 11, 11, 0], near[0, 10:13, 10:13] = convolve(image), 1e8, True
    np.testing.assert_array_equal(convolve(image)[~near], before[~near])


def test_winograds_transforms_of_a_large_image_stay_in_the_cache():
    text, _ = convolution((1, 48, 32, 32), 3, 48)
    assert "kernel.group 4 " in lowered(text, "kernel-winograd,kernel-pack,kernel-bufferize,kernel-group")


@on_each_setup
@pytest.mark.parametrize(("window", "stride"), [(3, 1), (5, 2)])
def test_a_window_reads_a_large_image_in_place(window, stride, setup):
    text, inputs = convolution((2, 61, 47, 32), window, 32, stride=stride, groups=32)
    assert lowered(text, "kernel-peel").count("kernel.reduce") == 5
    assert_right(text, inputs, 1, setup)


@on_each_setup
@pytest.mark.parametrize(
    "program",
    [
        pytest.param(convolution((1, 9, 10, 32), 3, 3), id="few filters"),
        pytest.param(convolution((1, 16, 30, 40), 3, 16, layout="bf01", groups=16), id="planes"),
        pytest.param(convolution((1, 9, 7, 40), 3, 40, groups=40, types=("i8", "i32")), id="depthwise in int8"),
        pytest.param(product((300, 261), (300, 130), (261, 130), "contracting_dims = [0] x [0]"), id="transposed"),
        pytest.param(product((13, 400), (400, 501), (13, 501), "contracting_dims = [1] x [0]"), id="few rows"),
        pytest.param(product((600, 9), (9, 701), (600, 701), "contracting_dims = [1] x [0]"), id="short sums"),
        pytest.param(product((1, 900), (900, 500), (1, 500), "contracting_dims = [1] x [0]"), id="vector"),
        pytest.param(
            product(
                (24, 49, 33), (24, 49, 33), (24, 49, 49), "batching_dims = [0] x [0], contracting_dims = [2] x [2]"
            ),
            id="batches",
        ),
    ],
)
def test_results_are_exact(program, setup):
    assert_right(*program, 1, setup)


@on_each_setup
@pytest.mark.parametrize("shape", [(96, 80), (75, 530)], ids=["rows of whole lines", "other rows"])
@pytest.mark.parametrize(("element", "dtype"), [("i8", np.int8), ("i16", np.int16), ("f32", np.float32), ("i64", int)])
def test_a_transpose_moves_elements_of_any_width(shape, element, dtype, setup):
    x, y = tensor(shape, element), tensor(shape[::-1], element)
    text = function({"x": x}, y, f"%y = stablehlo.transpose %x, dims = [1, 0] : ({x}) -> {y}")
    assert_right(text, [numbers(shape, dtype, 128)], 1, setup)
