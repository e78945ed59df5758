"""The builders that lowerings share, run by the interpreter and compared with numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyre
from pyre.ir import Block, Builder, FunctionType, Module, Region, Value, f32, i32, i64, index, tensor, type_of
from pyre_std import structured as s
from pyre_std.dialects.func import Func, Return
from pyre_std.scalar import Scalar


def run(make, *arrays):
    """Run the function that `make(build, *arguments)` writes, after a trip through its text."""
    block = Block(tensor(array.shape, type_of(array.dtype)) for array in arrays)
    made = make(Builder(block), *block.arguments)
    Builder(block).op(Return, made)
    module = Module.empty()
    function = Builder(module.body.block).op(
        Func, sym_name="main", function_type=FunctionType((), ()), body=Region(block)
    )
    function.retype()
    results = pyre.compile(str(module), "interpreter").run("main", arrays)
    return results[0] if isinstance(made, Value) else results


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


def test_elementwise_broadcasts():
    a, b = numbers(3, 1, 5), numbers(4, 1)
    got = run(lambda build, x, y: s.elementwise(build, [x, y], tensor((3, 4, 5), f32), lambda p, q: p * q + 1), a, b)
    np.testing.assert_array_equal(got, a * b + 1)


def test_generate_and_extract():
    table = numbers(5)

    def make(build, x):
        return s.generate(build, tensor((2, 4), f32), lambda inner, at: s.extract(inner, x, [at[0] + 2 * at[1] - 1]))

    np.testing.assert_array_equal(run(make, table), table[[[0, 1, 3, 4], [0, 2, 4, 4]]])


def test_view_reads_through_any_affine_map():
    a, (i, j) = numbers(6, 8), s.loops(2)
    np.testing.assert_array_equal(run(lambda build, x: s.view(build, x, (3, 4), (i, 7 - 2 * j)), a), a[:3, ::-2])
    got = run(lambda build, x: s.view(build, x, (2, 24), (3 * i + j // 8, j % 8)), a)
    np.testing.assert_array_equal(got, a.reshape(2, 24))


def test_transpose_and_broadcast():
    a = numbers(2, 1, 4)
    np.testing.assert_array_equal(run(lambda build, x: s.transpose(build, x, (2, 0, 1)), a), a.transpose(2, 0, 1))
    got = run(lambda build, x: s.broadcast(build, x, (4, 3, 2), (2, 1, 0)), a)
    np.testing.assert_array_equal(got, np.broadcast_to(a.T, (4, 3, 2)))


def test_a_window_gets_its_extent():
    a, (i, k) = numbers(9), s.loops(2)

    def make(build, x):
        lowest = s.fill(build, -np.inf, tensor([4], f32))
        return s.generic(build, (4, 3), [(x, [2 * i + k])], [(lowest, [i])], Scalar.maximum)[0]

    np.testing.assert_array_equal(run(make, a), [a[at : at + 3].max() for at in range(0, 8, 2)])


def test_reduce_with_positions():
    def argmax(at, x, best, where):
        return x.maximum(best), (x > best).select(at[1].convert(i64), where)

    a = numbers(4, 7)
    best, where = run(
        lambda build, x: s.reduce(build, [x], [1], [-np.inf, Scalar.constant(build, 0, i64)], argmax, indexed=True), a
    )
    np.testing.assert_array_equal(best, a.max(1))
    np.testing.assert_array_equal(where, a.argmax(1))


@pytest.mark.parametrize(
    ("before", "after"),
    [((2, 3, 4), (6, 4)), ((6,), (1, 2, 3, 1)), ((2, 3), (3, 2)), ((), (1, 1)), ((1, 1), ()), ((0, 3), (2, 0))],
)
def test_reshape(before, after):
    a = numbers(*before)
    np.testing.assert_array_equal(run(lambda build, x: s.reshape(build, x, after), a), a.reshape(after), strict=True)


@given(st.integers(0, 4), st.integers(-5, 3), st.integers(-5, 3), st.integers(0, 2))
def test_pad_crops_and_spreads(size, low, high, gap):
    a, total = numbers(size), low + size + max(size - 1, 0) * gap + high
    if total >= 0:
        want = np.full(total, 77, np.float32)
        for i, element in enumerate(a):
            if 0 <= (at := low + i * (gap + 1)) < total:
                want[at] = element
        np.testing.assert_array_equal(run(lambda build, x: s.pad(build, x, 77, [low], [high], [gap]), a), want)


def test_computed_offsets_clamp():
    def make(build, x, at):
        offset = s.extract(build, at)
        part = s.extract_slice(build, x, [offset], [2])
        return s.insert_slice(build, part, x, [-offset])

    np.testing.assert_array_equal(run(make, np.arange(5), np.array(9, np.int32)), [3, 4, 2, 3, 4])


def test_loops_and_branches():
    def running_sum_of_positives(build, x):
        def step(inner, i, sums, total):
            element = s.extract(inner, x, [i])
            (total,) = s.if_else(inner, element > 0, lambda b: Scalar(b, total.value) + element, lambda b: total)
            return s.insert(inner, total, sums, [i]), total

        return s.for_loop(build, 0, 9, [x, Scalar.constant(build, 0, f32)], step)[0]

    a = numbers(9)
    np.testing.assert_array_equal(run(running_sum_of_positives, a), np.maximum(a, 0).cumsum())
    np.testing.assert_array_equal(a, numbers(9))


def test_loops_in_a_body_run_for_each_element():
    def collatz_steps(n):
        def step(inner, n, steps):
            return (n % 2 == 0).select(n / 2, 3 * n + 1), steps + 1

        def count(inner):
            return s.while_loop(inner, [n, Scalar.constant(inner, 0, i32)], lambda _, n, steps: n != 1, step)[1]

        return s.if_else(n.build, n > 0, count, lambda _: -1)  # from 0 the loop would never end

    def triangle(n):
        return s.for_loop(n.build, 0, n, [n.like(0)], lambda _, i, total: total + i.convert(i32))

    a = np.array([1, 0, 6, 27], np.int32)
    np.testing.assert_array_equal(run(lambda b, x: s.elementwise(b, [x], x.type, collatz_steps), a), [0, -1, 8, 111])
    np.testing.assert_array_equal(run(lambda b, x: s.elementwise(b, [x], x.type, triangle), a), a * (a - 1) // 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64, np.uint8, np.complex64])
def test_contraction(dtype):
    a, b, (batch, m, n, k) = numbers(2, 3, 5, dtype=dtype), numbers(5, 2, 4, dtype=dtype), s.loops(4)
    if dtype is np.int64:
        a = a * 0x0123456789ABCDEF  # the sums wrap around

    def make(build, x, y):
        zeros = s.fill(build, 0, x.type.with_shape((4, 2, 3)))
        reads = [(x, (batch, m, k)), (y, (k, batch, n))]
        return s.generic(build, (2, 3, 4, 5), reads, [(zeros, (n, batch, m))], lambda p, q, c: c + p * q)[0]

    np.testing.assert_array_equal(run(make, a, b), np.einsum("bmk,kbn->nbm", a, b))


def test_constant_takes_its_shape_from_the_array():
    np.testing.assert_array_equal(run(lambda build: s.constant(build, [[1, 2]], index)), [[1, 2]])
