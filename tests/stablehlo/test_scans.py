"""Cumulative ops, long sums, and scatters that reach outside."""

import ml_dtypes
import numpy as np
import pytest

import pyre
from pyre.passes import PassManager
from stablehlo.drawn import array, binary, function, pairs, shaped, type_text

RANDOM = np.random.default_rng(0)
EVERYWHERE = pytest.mark.parametrize("target", ["interpreter", "host", "riscv32", "spirv"])
HERE = pytest.mark.parametrize("target", ["interpreter", "host"])


def run(target, op, inputs, *like):
    inputs = [np.asarray(x) for x in inputs]
    return pyre.compile(function(op, inputs, [type_text(x) for x in like]), target).run("main", inputs)


def body(dtypes, lines, returned):
    """A reducer of the totals %t0, %t1, ... and the elements %b0, %b1, ..., in which T is the first one's type."""
    types = [shaped((), dtype) for dtype in dtypes]
    arguments = ", ".join(f"%{side}{i}: {type}" for side in "tb" for i, type in enumerate(types))
    text = "\n".join(line.replace("= ", "= stablehlo.", 1) for line in lines).replace(": T", f": {types[0]}")
    text = f"{text.replace('(T, T)', f'({types[0]}, {types[0]})')} stablehlo.return {returned} : {', '.join(types)}"
    return f"{{ ^bb0({arguments}): {text} }}"


def log_sum(dtype):
    lines = [
        "%gap = subtract %t0, %b0 : T",
        "%odd = compare NE, %gap, %gap : (T, T) -> tensor<i1>",
        "%size = abs %gap : T",
        "%less = negate %size : T",
        "%ratio = exponential %less : T",
        "%more = log_plus_one %ratio : T",
        "%most = maximum %b0, %t0 : T",
        "%total = add %more, %most : T",
        "%plain = add %t0, %b0 : T",
        f"%z = select %odd, %plain, %total : tensor<i1>, {shaped((), dtype)}",
    ]
    return body([dtype], lines, "%z")


def scan(target, reducer, inputs, inits, axis=0, *, reverse=False, shift=0):
    shape = inputs[0].shape
    sizes, padding = [1] * len(shape), [(0, 0)] * len(shape)
    sizes[axis], padding[axis] = shape[axis], (shape[axis] - 1 + shift, -shift)[:: -1 if reverse else 1]
    op = f"reduce_window ({reducer}) {{window_dimensions = {array(sizes)}, padding = {pairs(padding)}}}"
    return run(target, op, [*inputs, *(np.asarray(init, x.dtype) for init, x in zip(inits, inputs))], *inputs)


def cumsum(target, x, init=0, **options):
    return scan(target, binary("add", x.dtype), [x], [init], **options)[0]


@EVERYWHERE
@pytest.mark.parametrize("term", [np.float32(0.1), np.complex64(0.1 - 0.7j)])
def test_running_sum_keeps_its_digits(target, term):
    np.testing.assert_allclose(cumsum(target, np.full(20_011, term)), np.arange(1, 20_012) * complex(term), rtol=1e-6)


@HERE
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_running_sum_of_narrow_floats_rounds_once(target, dtype):
    np.testing.assert_array_equal(cumsum(target, np.ones(5000, dtype)), np.arange(1, 5001).astype(dtype))


@EVERYWHERE
def test_running_sum_keeps_infinities_and_zeros(target):
    x = np.ones((4, 300), np.float32)
    x[0, 40], x[1, [33, 200]], x[2, 0], x[3] = np.inf, (-np.inf, np.inf), np.nan, -0.0
    got = cumsum(target, x, -0.0, axis=1)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got, x.cumsum(1))
    assert np.signbit(got[3]).all()


def test_running_sum_rises_only_at_positive_terms():
    x = (RANDOM.random(50_000) ** 20 * RANDOM.integers(0, 2, 50_000)).astype(np.float32)
    steps = np.diff(cumsum("host", x))
    assert (steps >= 0).all() and not steps[x[1:] == 0].any()


@HERE
def test_running_product_stays_zero(target):
    x = np.arange(400, dtype=np.float32)
    assert not scan(target, binary("multiply", x.dtype), [x], [1])[0].any()


@HERE
@pytest.mark.parametrize(("reverse", "shift", "init"), [(False, 0, 3), (True, 0, 3), (False, 1, 0), (True, 2, -1)])
def test_padding_holds_the_init_value(target, reverse, shift, init):
    x = RANDOM.integers(-9, 9, (2, 300, 3)).astype(np.float32)
    padded = np.pad(x, [(0, 0), (299 + shift, 0)[:: -1 if reverse else 1], (0, 0)], constant_values=init)
    want = np.stack([init + padded[:, i + shift * reverse :][:, :300].sum(1) for i in range(300)], 1)
    np.testing.assert_array_equal(cumsum(target, x, init, axis=1, reverse=reverse, shift=shift), want)


@HERE
@pytest.mark.parametrize(("dtype", "reverse", "rtol"), [(np.float32, False, 1e-5), (np.float16, True, 1e-3)])
def test_running_log_sum(target, dtype, reverse, rtol):
    x = np.zeros((300_000, 2), dtype)
    x[:5, 1], x[-5:, 1], x[1000, 1] = -np.inf, -np.inf, np.inf
    order = slice(None, None, -1 if reverse else 1)
    (got,) = scan(target, log_sum(dtype), [x], [-np.inf], reverse=reverse)
    np.testing.assert_allclose(got, np.logaddexp.accumulate(x[order].astype(float))[order], rtol=rtol)


@HERE
@pytest.mark.parametrize("reverse", [False, True])
def test_any_body_takes_its_elements_in_order(target, reverse):
    """Composing the functions `t -> m * t + c` is associative, but not commutative."""
    lines = ["%m = multiply %t0, %b0 : T", "%scaled = multiply %t1, %b0 : T", "%c = add %scaled, %b1 : T"]
    m, c = RANDOM.choice(np.int32([-1, 1]), 100_000), RANDOM.integers(-9, 9, 100_000, np.int32)
    got = scan(target, body([np.int32] * 2, lines, "%m, %c"), [m, c], [1, 0], reverse=reverse)
    signs = m.cumprod()
    terms = c * signs
    want = (
        (m[::-1].cumprod()[::-1], terms[::-1].cumsum()[::-1] * signs[-1])
        if reverse
        else (signs, terms.cumsum() * signs)
    )
    np.testing.assert_array_equal(got, want)


@HERE
def test_forward_scan_does_not_regroup_a_body(target):
    x = RANDOM.integers(-9, 9, 70, np.int32)
    np.testing.assert_array_equal(scan(target, binary("subtract", x.dtype), [x], [0])[0], -x.cumsum())


@HERE
def test_each_of_several_sums_is_wide(target):
    reducer = body([np.float16] * 2, ["%y = add %t0, %b0 : T", "%z = maximum %b1, %t1 : T"], "%y, %z")
    inputs, zero = [np.ones(5000, np.float16), RANDOM.random(5000).astype(np.float16)], np.float16(0)
    totals, peaks = scan(target, reducer, inputs, [0, 0])
    assert totals[-1] == 5000 and (peaks == np.maximum.accumulate(inputs[1])).all()
    got = run(target, f"reduce ({reducer}) {{dimensions = array<i64: 0>}}", [*inputs, zero, zero], zero, zero)
    assert got == [5000, inputs[1].max()]


ROWS = "update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1"
WINDOWS = "update_window_dims = [1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1"


def scatter(numbers, reducer):
    return f"scatter ({reducer}) {{scatter_dimension_numbers = #stablehlo.scatter<{numbers}>}}"


@EVERYWHERE
@pytest.mark.parametrize(("width", "name", "term"), [(1, "add", 0.1), (16, "subtract", 0.1), (2, "add", 0.1 + 0.3j)])
def test_scattered_sum_keeps_its_digits(target, width, name, term):
    dtype = np.complex64 if term.imag else np.float32
    start, updates, rows = np.zeros((4, width), dtype), np.full((6000, width), term, dtype), np.ones(6000, np.int32)
    rows[:4], updates[0] = (0, 0, 2, 9), np.inf
    (got,) = run(target, scatter(ROWS, binary(name, dtype)), [start, rows, updates], start)
    want = np.array([updates[0, 0] + term, 5996 * term, term, 0])[:, None] + start
    np.testing.assert_allclose(got, want if name == "add" else -want, rtol=1e-6)


@HERE
def test_overlapping_windows_keep_their_digits(target):
    start, updates = np.zeros(79, np.float32), np.full((8000, 40), 0.1, np.float32)
    inputs = [start, np.arange(8000, dtype=np.int32) % 40, updates]
    (got,) = run(target, scatter(WINDOWS, binary("add", np.float32)), inputs, start)
    np.testing.assert_allclose(got, 20 * np.convolve(np.ones(40), np.ones(40)), rtol=1e-6)


@HERE
@pytest.mark.parametrize("rows", [1, 100])
def test_scattered_sum_of_narrow_floats_rounds_once(target, rows):
    start, updates = np.zeros((rows, 16), np.float16), np.ones((5000, 16), np.float16)
    inputs = [start, np.arange(5000, dtype=np.int32) % rows, updates]
    assert (run(target, scatter(ROWS, binary("add", np.float16)), inputs, start)[0] == 5000 // rows).all()


@HERE
def test_many_windows_select_one_element(target):
    x, source = np.zeros(5999, np.float32), np.full(3000, 0.1, np.float32)
    x[2999] = 1
    keep = "%z = stablehlo.compare GE, %x, %y : (tensor<f32>, tensor<f32>) -> tensor<i1>"
    select = f"{{ ^bb0(%x: tensor<f32>, %y: tensor<f32>): {keep} stablehlo.return %z : tensor<i1> }}"
    op = f"select_and_scatter ({select}, {binary('add', np.float32)}) {{window_dimensions = array<i64: 3000>}}"
    np.testing.assert_allclose(run(target, op, [x, source, np.float32(0)], x)[0], 300 * x, rtol=1e-6)


MARKS = {
    "name": "module @jit_f attributes {{mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32}} {{ {} }}",
    "module": "module attributes {{jax.uses_shape_polymorphism = false}} {{ {} }}",
}


def marked(text, mark):
    if mark == "result":
        return text.replace(") {\n", ' {jax.result_info = ""}) {\n', 1)
    return MARKS[mark].format(text)


@EVERYWHERE
@pytest.mark.parametrize(
    ("width", "starts", "mark"),
    [(3, [38, -1, 5, 37], "name"), (20, [21, 20, -1, 3], "module"), (20, [30], "result"), (3, [-2], "result")],
)
def test_jax_drops_a_slice_that_is_partly_outside(target, width, starts, mark):
    inputs = [np.zeros(40, np.float32), np.int32(starts), np.ones((len(starts), width), np.float32)]
    text = function(scatter(WINDOWS, binary("add", np.float32)), inputs, ["tensor<40xf32>"])
    module = pyre.parse(marked(text.replace("tensor<40x", "tensor<?x"), mark))
    PassManager().run(module, "inline,canonicalize")
    want = np.zeros(40)
    for start in (start for start in starts if 0 <= start <= 40 - width):
        want[start : start + width] += 1
    np.testing.assert_array_equal(pyre.compile(str(module), target)(*inputs), want)


LONG = np.full(1_000_000, 0.1, np.float32)
CONVOLVE = """convolution {dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>,
  feature_group_count = 1, batch_group_count = 1"""
DOT = "#stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>"
ZERO, ADD = np.float32(0), binary("add", np.float32)


@pytest.mark.parametrize("lowered", [False, True])
@pytest.mark.parametrize(
    ("op", "inputs", "shape"),
    [
        (f"reduce ({ADD}) {{dimensions = array<i64: 0>}}", [np.stack([LONG] * 3, 1), ZERO], [3]),
        (f"reduce_window ({ADD}) {{window_dimensions = array<i64: 999999>}}", [LONG, ZERO], [2]),
        (f"dot_general {{dot_dimension_numbers = {DOT}}}", [np.stack([LONG] * 3, 1), LONG * 10], [3]),
        (CONVOLVE + "}", [LONG[None, None], LONG[None, None, 1:] * 10], [1, 1, 2]),
    ],
    ids=["reduce", "reduce_window", "dot_general", "convolution"],
)
def test_the_interpreter_keeps_the_digits_of_long_sums(op, inputs, shape, lowered):
    module = pyre.parse(function(op, inputs, [shaped(shape, np.float32)]))
    if lowered:
        PassManager().run(module, "stablehlo-to-linalg")
    np.testing.assert_allclose(pyre.compile(module, "interpreter")(*inputs), 1e5, rtol=2e-6)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(("taps", "base"), [(3, 2), (2, 3)])
def test_a_weight_that_is_not_finite_spoils_the_holes_that_it_meets(constant, taps, base):
    x, w = np.ones((1, 2, 5), np.float32), np.ones((3, 2, taps), np.float32)
    w[0, 1, 0], w[1, 0, 1] = np.inf, np.nan
    result = shaped([1, 3, 4 * base + 2 - taps], np.float32)
    text = function(f"{CONVOLVE}, lhs_dilation = array<i64: {base}>}}", [x, w], [result])
    if constant:
        weights = f'%w = stablehlo.constant dense<"0x{w.tobytes().hex()}"> : {type_text(w)}\n%r:'
        text = text.replace("(%a0, %a1)", "(%a0, %w)").replace("%r:", weights)
    got, want = (pyre.compile(text, target)(x, w) for target in ("host", "interpreter"))
    np.testing.assert_array_equal(got, want)
    assert np.isinf(got[0, 0, 0]) and np.isnan(got[0, 0, 1]) and np.isfinite(got[0, 2]).all()
