"""Chains of kernels that run a few rows at a time, with caches so small that the programs can be small too."""

import re

import numpy as np
import pytest

from fuzz.trials import Setup, assert_right, assert_right_each_time, cramped_machine
from pyre.passes import PassManager
from pyre.target import create_target
from pyre_stablehlo.tensors import ModuleBuilder, conv, pool, softmax

CRAMPED = Setup(options={"schedule": "avx2", "threads": 3}, cramped=True)


def numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(np.float32)


def program(body, *shapes):
    """A function that builds its module anew."""

    def build():
        module = ModuleBuilder()
        main = module.function(equal_sizes=True)
        main.returns([body(main, *(main.argument(f"x{i}", np.float32, shape) for i, shape in enumerate(shapes)))])
        return module.finish()

    return build


def grouped(build):
    module, passes = build(), PassManager(create_target("x86", cpu="haswell"))
    passes.run(module, "stablehlo-to-linalg,linalg-to-kernels,kernel-pack,kernel-bufferize,kernel-group")
    return str(module)


def largest_buffer(text):
    return max(map(int, re.findall(r"kernel.alloc : !kernel.buffer<(\d+) x", text)))


def first_buffer_read_by_a_window(text):
    window = text[re.search(r"kernel.reduce \[\d, \d\]", text).end() :]
    return int(re.search(r"kernel.buffer<(\d+) x", window)[1])


def attention(main, q, k, v):
    return softmax(q @ k.transposed / 8) @ v


def expand_and_slide(window, stride, padding, *, channels=16, pools=False):
    def body(main, image):
        wide = conv(image.moveaxis(3, 1), main.weight("expand", numbers(channels, 2, 1, 1))).maximum(-3)
        slide = {"strides": [stride] * 2, "padding": [padding] * 2}
        if pools:
            return pool(wide, "max", [window] * 2, **slide).moveaxis(1, 3)
        slid = conv(wide, main.weight("slide", numbers(channels, 1, window, window)), groups=channels, **slide)
        return conv(slid, main.weight("project", numbers(2, channels, 1, 1))).moveaxis(1, 3)

    return body


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ((1, 301, 5, 2), expand_and_slide(3, 1, (1, 1))),
        ((3, 97, 5, 2), expand_and_slide(3, 1, (1, 1))),
        ((2, 160, 18, 2), expand_and_slide(3, 2, (0, 1), channels=4)),
        ((1, 401, 9, 2), expand_and_slide(4, 1, (3, 1), channels=4)),
        ((2, 211, 6, 2), expand_and_slide(3, 1, (0, 0))),
        ((2, 190, 6, 2), expand_and_slide(3, 2, (1, 1), pools=True)),
    ],
    ids=["one image", "a batch", "strided", "uneven padding", "no padding", "pooled"],
)
def test_a_window_reads_its_image_band_by_band(shape, body):
    build = program(body, shape)
    with cramped_machine():
        assert first_buffer_read_by_a_window(grouped(build)) * 4 < 8 << 10
    assert_right(str(build()), [numbers(*shape)], 1, CRAMPED)


def test_an_image_that_fits_the_cache_is_computed_once():
    assert largest_buffer(grouped(program(expand_and_slide(3, 1, (1, 1)), (1, 30, 30, 2)))) == 32 * 32 * 16


@pytest.mark.parametrize(("queries", "keys"), [(197, 197), (509, 509), (1500, 1500), (4099, 4099), (1000, 20000)])
def test_attention_keeps_the_scores_of_a_few_rows_at_any_length(queries, keys):
    text = grouped(program(attention, (2, queries, 32), (2, keys, 32), (2, keys, 32)))
    assert largest_buffer(text) <= 2 * (keys + 24) * 48


@pytest.mark.parametrize("shape", [("b", 6, 1500, 64), ("b", 2, "n", 64)], ids=["any batch", "any length"])
def test_attention_of_symbolic_size_is_one_group(shape):
    text = grouped(program(attention, shape, shape, shape))
    before, after = text[text.rindex("kernel.group") :].split("math.exp")
    assert "math.fma" in before
    assert "math.fma" in after


def test_runs_overlap_where_the_rows_are_a_prime_number():
    shapes = (4, 401, 8), (4, 43, 8), (4, 43, 8)
    build = program(attention, *shapes)
    with cramped_machine():
        assert largest_buffer(grouped(build)) < 401 * 43
    assert_right(str(build()), [numbers(*shape) for shape in shapes], 0, CRAMPED)


def test_the_last_run_of_symbolic_rows_takes_what_is_left():
    text = str(program(attention, (2, "n", 8), (2, 300, 8), (2, 300, 8))())
    calls = [[numbers(2, n, 8), numbers(2, 300, 8), numbers(2, 300, 8)] for n in (1, 24, 77)]
    assert_right_each_time(text, calls, 0, CRAMPED)


def test_a_result_takes_the_place_of_an_operand_that_is_done_with():
    text = grouped(program(attention, *[(8, 256, 16)] * 3))
    scratch = re.findall(r"kernel.alloc : !kernel.buffer<(\d+) x", text[text.rindex("kernel.group") :])
    assert sum(int(size) >= 24 * 256 for size in scratch) == 1


def test_an_operand_stays_while_other_points_read_it():
    def body(main, x):
        doubled = x @ main.weight("w", numbers(40, 40))
        return (doubled + doubled.transposed) @ doubled.transposed.maximum(0)

    assert_right(str(program(body, (40, 40))()), [numbers(40, 40)], 1, CRAMPED)
