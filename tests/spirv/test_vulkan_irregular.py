"""Sorts, running totals, scatters and counted loops: each keeps the device busy, and gives the interpreter's result."""

import math
import os

import numpy as np
import pytest

import pyre
from pyre.testing import assert_matches_interpreter

if not os.environ.get("CI"):
    pytest.importorskip("jax")

import jax
import jax.numpy as jnp
from jax import lax

pytestmark = pytest.mark.usefixtures("device")


def numbers(*shape, dtype=np.float32, low=-9, high=9):
    """With many ties, and exact sums."""
    return np.random.default_rng(math.prod(shape)).integers(low, high, shape).astype(dtype)


def flattened(steps, times=1):
    for step in steps:
        yield step, times
        for part in ("test", "body", "then", "else"):
            yield from flattened(step.get(part, []), times * step.get("repeat", 1))


def check(function, *inputs, dispatches, widest, waits=False, edit=str, **options):
    """It takes at most so many `dispatches`, of which one has at least `widest` invocations."""
    text = function if isinstance(function, str) else edit(jax.jit(function).lower(*inputs).as_text())
    manifest = pyre.compile(text, "spirv", **options).program.store().metadata
    steps = list(flattened(manifest["functions"]["main"]["steps"]))
    launches = [(step, times) for step, times in steps if "dispatch" in step]
    sizes = [math.prod(step["groups"]) * manifest["kernels"][step["dispatch"]]["invocations"] for step, _ in launches]
    assert sum(times for _, times in launches) <= dispatches and max(sizes) >= widest
    assert any("while" in step or "if" in step for step, _ in steps) == waits
    assert_matches_interpreter(text, inputs, "spirv", **options)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((3, 100), 1, np.float32), ((33, 5), 0, np.uint8), ((2, 17, 3), 1, np.float16), ((4, 2), 1, np.complex64)],
)
def test_each_level_of_a_stable_sort_is_one_dispatch(shape, axis, dtype):
    x = numbers(*shape, dtype=dtype)
    x.flat[::7] = 0 if dtype is np.uint8 else np.nan
    levels = (shape[axis] - 1).bit_length()
    check(lambda x: jnp.argsort(x, axis), x, dispatches=levels + 4, widest=x.size)


def test_a_sort_takes_several_keys_without_int64():
    inputs = numbers(2, 37, low=0, high=3), numbers(2, 37, dtype=np.int32), numbers(2, 37, low=0, high=99)
    check(lambda *xs: lax.sort(xs, num_keys=2), *inputs, dispatches=6, widest=74, features="-int64")


@pytest.mark.parametrize(("length", "k"), [(300, 5), (77, 1), (50, 16), (41, 40)])
def test_top_k_keeps_short_runs(length, k):
    check(lambda x: lax.top_k(x, k), numbers(2, length, high=40), dispatches=12, widest=length)


@pytest.mark.parametrize("nans", [0, 1, 30])
def test_a_comparator_that_is_no_order_loses_no_element(nans):
    def plain(text):
        head, _, rest = text.partition("^bb0")
        comparator = """^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
          stablehlo.return %less : tensor<i1>"""
        return head + comparator + rest[rest.index("})") :]

    x = numbers(2, 45, high=99)
    x.flat[1 : 3 * nans : 3] = np.nan
    check(lax.sort, x, dispatches=40, widest=90, waits=True, edit=plain)


@pytest.mark.parametrize(
    ("scan", "shape", "axis", "reverse", "dtype"),
    [
        (lax.cumsum, (5000,), 0, False, np.float32),
        (lax.cumsum, (2, 257, 3), 1, True, np.float16),
        (lax.cumsum, (300, 2), 0, True, np.complex64),
        (lax.cumprod, (3, 40), 1, False, np.int8),
        (lax.cummax, (1000,), 0, True, np.float32),
        (lax.cumlogsumexp, (2, 400), 1, False, np.float32),
    ],
)
def test_running_totals_are_a_tree(scan, shape, axis, reverse, dtype):
    x = numbers(*shape, dtype=dtype)
    check(lambda x: scan(x, axis, reverse), x, dispatches=8, widest=x.size)


@pytest.mark.parametrize(("extreme", "dtype"), [(jnp.max, np.float16), (jnp.min, jnp.bfloat16)])
@pytest.mark.parametrize(("shape", "widest"), [((70_001,), 4096), ((3, 1000), 256)])
def test_the_extremes_of_narrow_floats_are_found_together(extreme, dtype, shape, widest):
    x = numbers(*shape, dtype=dtype, low=-200, high=200)
    x.reshape(-1, shape[-1])[1:2, 7] = np.nan
    check(lambda x: extreme(x, -1), x, dispatches=3, widest=widest)


def test_a_narrow_maximum_may_have_a_sum_beside_it():
    def both(x):
        return lax.reduce((x, x), (np.float16(0), np.float16(1)), lambda a, b: (a[0] + b[0], lax.max(a[1], b[1])), [0])

    check(both, numbers(1000, dtype=np.float16), dispatches=3, widest=128)


def test_a_running_sum_rises_only_at_positive_terms():
    random = np.random.default_rng(0)
    x = (random.random(50_000) ** 20 * random.integers(0, 2, 50_000)).astype(np.float32)
    steps = np.diff(pyre.compile(jax.jit(jnp.cumsum).lower(x), "spirv")(x))
    assert (steps >= 0).all() and not steps[x[1:] == 0].any()


@pytest.mark.parametrize(("shape", "axis"), [((5, 30, 40), 2), ((40, 150), 0)])
def test_a_running_product_keeps_its_order_in_an_invocation_for_each_line(shape, axis):
    x = np.full(shape, 1e30, np.float32)
    np.moveaxis(x, axis, 0)[0] = 0
    check(lambda x: lax.cumprod(x, axis), x, dispatches=2, widest=150)


@pytest.mark.parametrize(
    ("how", "dtype"),
    [("add", np.float32), ("subtract", np.float16), ("max", np.int8), ("set", np.float32), ("multiply", np.float32)],
)
def test_scattered_rows_are_combined_by_the_first_for_each_place(how, dtype):
    rows = numbers(70, dtype=np.int32, low=-14, high=14)
    rows[20:60] = 3
    inputs = numbers(12, 5, dtype=dtype), rows, numbers(70, 5, dtype=dtype, low=-1 + 2 * (how == "multiply"), high=3)
    check(lambda x, rows, y: getattr(x.at[rows], how)(y), *inputs, dispatches=14, widest=350)


def test_a_crowded_histogram_is_a_tree():
    """One bin gets more than lavapipe lets one invocation add."""
    bins = (numbers(80_000, dtype=np.int32) == 0).astype(np.int32)
    check(lambda bins: jnp.bincount(bins, length=3), bins, dispatches=28, widest=80_000)


@pytest.mark.parametrize("are_unique", [True, False])
def test_a_false_promise_of_unique_indices_changes_nothing(are_unique):
    rows, columns = np.random.default_rng(0).permutation(50)[:20].astype(np.int32), numbers(20, dtype=np.int32, low=0)
    inputs = numbers(3, 45, 9), rows * are_unique, columns, numbers(3, 20)
    check(lambda x, i, j, y: x.at[:, i, j].add(y, unique_indices=True), *inputs, dispatches=13, widest=60)


@pytest.mark.parametrize(("element", "dtype", "channels"), [("f32", np.float32, 7), ("i8", np.int8, 1)])
def test_the_last_row_for_each_place_of_a_tosa_scatter_is_written_at_once(element, dtype, channels):
    x, y = (f"tensor<2x{rows}x{channels}x{element}>" for rows in (90, 70))
    text = f"""func.func @main(%x: {x}, %i: tensor<2x70xi32>, %y: {y}) -> {x} {{
      %r = tosa.scatter %x, %i, %y : ({x}, tensor<2x70xi32>, {y}) -> {x}
      return %r : {x}
    }}"""
    values, updates = (numbers(2, rows, channels, dtype=dtype) for rows in (90, 70))
    indices = numbers(2, 70, dtype=np.int32, high=99)
    check(text, values, indices, updates, dispatches=5, widest=updates.size, features="-int64,-storage8")


def test_a_scatter_may_have_batches():
    inputs = numbers(4, 6, 2), numbers(4, 7, dtype=np.int32, low=0, high=7), numbers(4, 7, 2)
    check(jax.vmap(lambda x, rows, y: x.at[rows].add(y)), *inputs, dispatches=12, widest=56)


@pytest.mark.parametrize(
    "edit", [str, lambda text: text.replace("jax.", "x.").replace("@jit_", "@")], ids=["jax", "spec"]
)
@pytest.mark.parametrize("scatter", [lax.scatter, lax.scatter_add])
def test_scattered_windows_may_overlap_and_reach_outside(scatter, edit):
    dimensions = lax.ScatterDimensionNumbers((0, 2), (), (1,))
    inputs = numbers(3, 20), numbers(15, 1, dtype=np.int32, low=-5, high=22), numbers(2, 15, 4)
    check(lambda *xs: scatter(*xs, dimensions), *inputs, dispatches=13, widest=120, edit=edit)


@pytest.mark.parametrize("size", [2, 3])
def test_the_gradient_of_a_pooling_is_a_scatter(size):
    def pooled(x):
        return (lax.reduce_window(x, -jnp.inf, lax.max, (size, size, 1), (2, 2, 1), "SAME") ** 2).sum()

    check(jax.grad(pooled), numbers(9, 8, 3), dispatches=24, widest=60)


def test_the_turns_of_a_scan_are_queued_at_once():
    def scan(x, rows):
        return lax.scan(lambda x, row: (x[::-1] + row, x.max()), x, rows, reverse=True)

    check(scan, numbers(200), numbers(30, 200), dispatches=200, widest=200)


def test_a_long_scan_of_few_elements_goes_in_pieces():
    def scan(x, rows):
        return lax.scan(lambda x, row: (x ^ (x + row), x[0]), x, rows)

    check(scan, numbers(40, dtype=np.int32), numbers(2003, 40, dtype=np.int32), dispatches=30, widest=1)


@pytest.mark.parametrize(
    ("start", "goes_on", "following", "waits"),
    [
        (np.int32(3), lambda i: i <= 20, lambda i: 4 + i, False),
        (np.uint8(200), lambda i: i > 100, lambda i: i - 9, False),
        (np.int32(-6), lambda i: i != 6, lambda i: i + 1, False),
        (np.int32(7), lambda i: i < 7, lambda i: i + 1, False),
        (np.int8(100), lambda i: i > 0, lambda i: i + 9, True),
        (np.uint8(20), lambda i: i != 1, lambda i: i - 55, True),
        (np.int8(0), lambda i: i < 121, lambda i: i + 60, True),
    ],
)
def test_a_loop_is_counted_unless_its_counter_wraps_around(start, goes_on, following, waits):
    def loop(x):
        return lax.while_loop(lambda c: goes_on(c[0]), lambda c: (following(c[0]), c[1][::-1] + c[0]), (start, x))

    check(loop, numbers(100), dispatches=100, widest=1, waits=waits)


@pytest.mark.parametrize(
    ("type", "start", "step", "test", "waits"),
    [
        ("index", 0, 2, "slt, %i, %stop", False),
        ("i32", 30, -7, "slt, %stop, %next", False),
        ("i64", 9, 1, "sle, %i, %stop", False),
        ("i8", -56, -60, "ugt, %i, %stop", True),
        ("i8", -56, -65, "uge, %next, %stop", False),
        ("i8", -56, -50, "sgt, %i, %stop", False),
        ("i16", 8, 1, "eq, %i, %stop", True),
    ],
)
def test_a_while_of_scalars_is_counted_too(type, start, step, test, waits):
    """Its first region does the work, so that runs once more than the second."""
    text = f"""func.func @main(%x: tensor<99xf32>) -> (tensor<99xf32>, {type}) {{
      %start = arith.constant {start} : {type}
      %step = arith.constant {step} : {type}
      %stop = arith.constant 9 : {type}
      %r:2 = scf.while (%i = %start, %t = %x) : ({type}, tensor<99xf32>) -> (tensor<99xf32>, {type}) {{
        %next = arith.addi %step, %i : {type}
        %more = arith.cmpi {test} : {type}
        %u = arith.addf %t, %x : tensor<99xf32>
        scf.condition(%more) %u, %next : tensor<99xf32>, {type}
      }} do {{
      ^bb0(%t: tensor<99xf32>, %i: {type}):
        scf.yield %i, %t : {type}, tensor<99xf32>
      }}
      return %r#0, %r#1 : tensor<99xf32>, {type}
    }}"""
    check(text, numbers(99), dispatches=30, widest=1, waits=waits)


def test_a_tosa_loop_is_counted_too():
    one, x = "tensor<1xi32>", "tensor<99xf32>"
    text = f"""func.func @main(%x: {x}) -> ({one}, {x}) {{
      %two = "tosa.const"() {{values = dense<2> : {one}}} : () -> {one}
      %stop = "tosa.const"() {{values = dense<11> : {one}}} : () -> {one}
      %r:3 = "tosa.while_loop"(%two, %x, %stop) ({{
      ^bb0(%i: {one}, %y: {x}, %n: {one}):
        %done = tosa.greater_equal %i, %n : ({one}, {one}) -> tensor<1xi1>
        %more = tosa.logical_not %done : (tensor<1xi1>) -> tensor<1xi1>
        tosa.yield %more : tensor<1xi1>
      }}, {{
      ^bb0(%i: {one}, %y: {x}, %n: {one}):
        %next = tosa.add %i, %two : ({one}, {one}) -> {one}
        %z = tosa.add %y, %x : ({x}, {x}) -> {x}
        tosa.yield %next, %z, %n : {one}, {x}, {one}
      }}) : ({one}, {x}, {one}) -> ({one}, {x}, {one})
      return %r#0, %r#1 : {one}, {x}
    }}"""
    check(text, numbers(99), dispatches=30, widest=99)
