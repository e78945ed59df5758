"""Programs that strain one part of the back end each."""

import numpy as np
import pytest

from codegen.stages import stages
from fuzz.builder import BOOL, COMPLEX, F32, I32, Program
from fuzz.trials import Setup, assert_right
from stablehlo.drawn import pairs

LOOKUP = "#stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>"


@pytest.fixture
def p():
    return Program(0, room=1)


def check(p, result, setup=None):
    p.pool.append(result)
    text = p.finish()
    assert_right(text, p.inputs, len(p.results), setup or Setup())
    return text


def test_selects_of_wide_complex_numbers_take_each_lane_from_its_side(p):
    """With AVX-512, LLVM gets the last two lanes wrong if it sees the numbers as integers of 128 bits."""
    shape, wide = [2, 4, 6], COMPLEX[1]

    def spread(sizes, dtype):
        values = p.values(sizes, dtype, 0, 1 if dtype == BOOL else 99)
        return p.broadcast(p.argument(values), shape, range(3 - len(sizes), 3))

    first = p.op("select", spread([2, 4, 1], BOOL), spread([2, 1, 6], wide), spread(shape, wide))
    second = p.op("select", spread([4, 1], BOOL), spread([2, 1, 6], wide), first)
    rows = spread([2, 4, 1], wide)
    changed = p.op("subtract", second, p.op("multiply", rows, spread([2, 1, 6], wide)))
    check(p, p.op("select", spread([4, 6], BOOL), p.op("select", spread([6], BOOL), rows, changed), second))


def test_offsets_stay_short_through_many_shuffles(p):
    x = p.argument(np.arange(420, dtype=F32).reshape(30, 14))
    for shape in [(21, 20), (12, 35), (30, 14)] * 8:
        x = p.reshape(p.transpose(x, [1, 0]), shape)
    assert len(next(stages(check(p, x)))) < 200_000


def test_offsets_stay_short_through_many_maps_with_divisions():
    step = """%x{} = linalg.generic {{iterator_types = ["parallel"],
        indexing_maps = [affine_map<(i) -> (i floordiv 5 + i mod 5 * 7)>, affine_map<(i) -> (i)>]}}
        ins(%x{} : tensor<35xi32>) outs(%x0 : tensor<35xi32>) {{ ^bb0(%a: i32, %b: i32): linalg.yield %a : i32 }}
        -> tensor<35xi32>"""
    body = "\n".join(step.format(i + 1, i) for i in range(30))
    text = f"func.func @main(%x0: tensor<35xi32>) -> tensor<35xi32> {{ {body} return %x30 : tensor<35xi32> }}"
    assert_right(text, [np.arange(35, dtype=I32)], 1, Setup())


def test_a_long_chain_of_functions_becomes_several_kernels(p):
    """Expanded in one kernel, they would keep LLVM busy for long."""
    x = p.argument(np.linspace(0, 3, 40, dtype=F32))
    for _ in range(30):
        x = p.op("sine", x)
    p.pool.append(x)
    text = p.finish()
    assert [kernel.count("math.sin") for kernel in next(stages(text)).split("kernel.map")[1:]] == [6, 12, 12]
    assert_right(text, p.inputs, 0, Setup())


def test_an_index_may_take_many_ops_to_compute(p):
    def scramble(a):
        b = a
        for name in ["multiply", "add"] * 600:
            b = p.op(name, b, a)
        return [p.op("and", b, p.constant(np.int32(15)))]

    x, table = (p.argument(np.arange(n, dtype=I32)) for n in (40, 16))
    indices = p.op("map", x, body=p.region([x._replace(shape=())], scramble), dimensions=[0])
    check(p, p.move("gather", table, indices, shape=[40], dimension_numbers=LOOKUP, slice_sizes=[1]))


def test_the_first_parts_of_a_split_sum_have_more_lanes_than_its_epilogue(p):
    x, filters = (p.argument(p.values(shape, F32)) for shape in ([1, 5, 9, 16], [16, 16, 3, 3]))
    numbers = "#stablehlo.conv<[b, 0, 1, f]x[o, i, 0, 1]->[b, 0, 1, f]>"
    groups = {"batch_group_count": 1, "feature_group_count": 1}
    y = p.op("convolution", x, filters, shape=x.shape, dimension_numbers=numbers, padding=pairs([(1, 1)] * 2), **groups)
    scaled = p.op("multiply", y, p.convert(p.argument(p.values(y.shape, COMPLEX[1])), F32))
    check(p, scaled, Setup("x86", {"cpu": "haswell", "schedule": "avx512"}, cramped=True))


def test_a_window_may_come_after_an_operand_of_rank_0():
    text = """func.func @main(%s: tensor<i32>, %x: tensor<2x16x34xi32>, %w: tensor<3xi32>, %y: OUT) -> OUT {
      %z = linalg.generic {iterator_types = ["parallel", "parallel", "parallel", "reduction"], indexing_maps = [
        affine_map<(b, c, i, k) -> ()>, affine_map<(b, c, i, k) -> (b, c, i + k)>,
        affine_map<(b, c, i, k) -> (k)>, affine_map<(b, c, i, k) -> (b, c, i)>]}
        ins(%s, %x, %w : tensor<i32>, tensor<2x16x34xi32>, tensor<3xi32>) outs(%y : OUT) {
      ^bb0(%scale: i32, %a: i32, %b: i32, %total: i32):
        %0 = arith.muli %scale, %a : i32
        %1 = arith.muli %0, %b : i32
        %2 = arith.addi %1, %total : i32
        linalg.yield %2 : i32
      } -> OUT
      return %z : OUT
    }""".replace("OUT", "tensor<2x16x32xi32>")
    rng = np.random.default_rng(0)
    assert_right(text, [rng.integers(1, 9, shape, I32) for shape in ((), (2, 16, 34), 3, (2, 16, 32))], 1, Setup())
