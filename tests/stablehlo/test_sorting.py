"""Sorts and top-k against numpy, and the comparators whose keys are found."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyre
from pyre.passes import PassManager
from pyre_stablehlo.lower.sorting.keys import order_of
from stablehlo.drawn import shaped

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int32, np.uint32, np.int64, np.uint64, np.int8, np.uint16, np.bool_]
# Comparators of %a with %b, and of their positions %i and %j. T is the elements' type, and B a boolean.
LESS = "%r = compare LT, %a, %b : (T, T) -> B"
NANS_LAST = """%less = compare GT, %b, %a : (T, T) -> B; %w = compare EQ, %a, %a : (T, T) -> B
    %y = compare NE, %b, %b : (T, T) -> B; %z = and %y, %w : B; %r = or %less, %z : B"""
NANS_FIRST_DOWN = """%most = compare LE, %a, %b : (T, T) -> B; %more = not %most : B
    %y = compare EQ, %b, %b : (T, T) -> B; %r = select %y, %more, %y : B, B"""
LATEST_FIRST = """%same = compare EQ, %a, %b : (T, T) -> B; %less = compare LT, %a, %b : (T, T) -> B
    %later = compare GT, %i, %j : (I, I) -> B; %r = select %same, %later, %less : B, B"""
BY_SIZE = "%w = abs %a : T; %y = abs %b : T; %r = compare LT, %w, %y : (T, T) -> B"


def program(comparator, dtype, shape, axis=-1, keep=None, dynamic=()):
    axis %= len(shape)
    sizes = ["?" if i in dynamic else size for i, size in enumerate(shape)]
    t, b, i = (shaped((), each) for each in (dtype, np.bool_, np.int32))
    lines = comparator.replace(";", "\n").replace("= ", "= stablehlo.")
    for name, type in {"T": t, "B": b, "I": i}.items():
        lines = " ".join(type + w[1:] if w.rstrip(",)") == name else w for w in lines.replace("(", "( ").split())
    kept = [keep if i == axis and keep else size for i, size in enumerate(sizes)]

    def types(sizes):
        return [f"tensor<{''.join(f'{size}x' for size in sizes)}{each[7:]}" for each in (t, i)]

    (x, at), ranges = types(sizes), ", ".join(f"0:{size}" for size in kept)
    iota = f"%at = stablehlo.iota dim = {axis} : {at}" * (not dynamic)
    slices = [f"%s{n} = stablehlo.slice %r#{n} [{ranges}] : ({types(sizes)[n]}) -> {types(kept)[n]}" for n in (0, 1)]
    return f"""func.func @main(%x: {x}{f", %at: {at}" * bool(dynamic)}) -> ({", ".join(types(kept))}) {{
      {iota}
      %r:2 = "stablehlo.sort"(%x, %at) ({{ ^bb0(%a: {t}, %b: {t}, %i: {i}, %j: {i}):
        {lines.replace("%r ", "%answer ")} stablehlo.return %answer : {b}
      }}) {{dimension = {axis}}} : ({x}, {at}) -> ({x}, {at})
      {" ".join(slices) if keep else ""}
      return {"%s0, %s1" if keep else "%r#0, %r#1"} : {", ".join(types(kept))}
    }}"""


def elements(dtype, shape, seed, *, nans=True):
    """With many ties, the ends of the type, zeros of both signs, and NaNs that differ."""
    random = np.random.default_rng(seed)
    if dtype in FLOATS:
        rare = np.array([0.0, -0.0, np.inf, -np.inf, *[np.nan, -np.nan] * nans]).astype(dtype)
    else:
        rare = np.array([0, 1] if dtype is np.bool_ else [np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    x = random.integers(-(spread := random.choice([2, 99, 10_000])), spread, shape).astype(dtype)
    x = np.where(random.random(shape) < random.choice([0.002, 0.3]), random.choice(rare, shape), x)
    return np.sort(x.astype(float) if dtype in FLOATS else x).astype(dtype) if seed % 4 == 0 else x


def ranks(x):
    """Integers in the order of the elements, with NaN the greatest."""
    return np.unique(x.astype(float) if x.dtype.type in FLOATS else x, return_inverse=True)[1].reshape(x.shape)


def check(got, x, order, axis=-1):
    np.testing.assert_array_equal(got[1], order)
    assert got[0].tobytes() == np.take_along_axis(x, order, axis).tobytes()


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_a_sort_or_its_start_is_as_numpy_has_it(data):
    dtype, length = data.draw(st.sampled_from(FLOATS + INTEGERS)), data.draw(st.sampled_from([9, 70, 700, 9000]))
    shape = [
        data.draw(st.integers(length // 4, length)),
        data.draw(st.sampled_from([1, 3, 37])),
        data.draw(st.integers(1, 2)),
    ]
    keep = data.draw(st.none() | st.integers(1, min(shape[0], 9)) | st.integers(1, shape[0]))
    axis, descending = data.draw(st.integers(0, 2)), data.draw(st.booleans())
    x = np.moveaxis(elements(dtype, shape[::-1], data.draw(st.integers(0, 99))).T, 0, axis)
    got = pyre.compile(program(NANS_FIRST_DOWN if descending else NANS_LAST, dtype, x.shape, axis, keep))(x)
    order = np.argsort(-ranks(x) if descending else ranks(x), axis, kind="stable")
    check(got, x, order.take(range(keep or shape[0]), axis), axis)


def test_one_program_sorts_rows_of_any_length():
    sort = pyre.compile(program(NANS_LAST, np.float32, [1, 1], dynamic=(0, 1)))
    for seed, shape in enumerate([(0, 5), (3, 0), (1, 1), (40, 7), (2, 64), (17, 65), (3, 1000), (1, 5001)]):
        x = elements(np.float32, shape, seed)
        check(sort(x, np.indices(shape, np.int32)[1]), x, np.argsort(ranks(x), kind="stable"))


@pytest.mark.parametrize(
    ("dtype", "direction"), [(np.int32, "LT"), (np.uint64, "GT"), (np.uint8, "LT"), (np.int16, "GT"), (np.bool_, "GT")]
)
def test_integers_sort_without_their_positions(dtype, direction):
    text = program(LESS.replace("LT", direction), dtype, [2, 1500]).replace("%r#0, %r#1", "%r#0, %at")
    x = elements(dtype, [2, 1500], 3)
    np.testing.assert_array_equal(pyre.compile(text)(x)[0], np.sort(x)[:, :: 1 if direction == "LT" else -1])


def test_a_plain_comparison_sorts_rows_of_any_length():
    sort = pyre.compile(program(LESS, np.float32, [3, 1], dynamic=(1,)))
    x = elements(np.float32, [3, 200], 1, nans=False)
    check(sort(x, np.indices(x.shape, np.int32)[1]), x, np.argsort(x, kind="stable"))


def top_k(shape, k):
    sizes = "".join(f"{size}x" for size in shape[:-1])
    x, results = f"tensor<{sizes}{shape[-1]}xf32>", f"tensor<{sizes}{k}xf32>, tensor<{sizes}{k}xi32>"
    return f"""func.func @main(%x: {x}) -> ({results}) {{
      %r:2 = chlo.top_k(%x, k = {k}) : {x} -> ({results})
      return %r#0, %r#1 : {results}
    }}"""


def greatest(x, k):
    bits = x.view(np.int32).astype(int)
    return np.argsort(-np.where(bits < 0, bits ^ 0x7FFFFFFF, bits), kind="stable")[..., :k]


@pytest.mark.parametrize("k", [3, 70])
def test_one_program_finds_the_top_of_rows_of_any_length(k):
    select = pyre.compile(top_k(["?", "?"], k))
    for seed, shape in enumerate([(0, k), (2, k), (200, 2 * k + 1), (3, 17 * k), (2, 30_011)]):
        x = elements(np.float32, shape, seed)
        check(select(x), x, greatest(x, k))


@pytest.mark.parametrize(("target", "options"), [("riscv32", {}), ("spirv", {"features": "-int64"})])
@pytest.mark.parametrize(("shape", "k"), [((5, 20), 20), ((1, 1100), 1100), ((2, 9001), 4)])
def test_other_targets_find_the_same(runnable, target, options, shape, k):
    runnable(target)
    x = elements(np.float32, shape, 1)
    check(pyre.compile(top_k(shape, k), target, **options)(x), x, greatest(x, k))


@pytest.mark.parametrize(
    ("comparator", "dtype", "key"),
    [(LATEST_FIRST, np.int64, lambda x: ranks(x) * 1000 - np.arange(600)), (BY_SIZE, np.int8, np.abs)],
)
@pytest.mark.parametrize("keep", [None, 3])
def test_keys_are_computed_and_taken_in_turn(comparator, dtype, key, keep):
    text, x = program(comparator, dtype, [40, 600], keep=keep), elements(dtype, [40, 600], 1)
    assert order_of(next(op for op in pyre.parse(text).walk() if op.name == "stablehlo.sort"))
    check(pyre.compile(text)(x), x, np.argsort(key(x), kind="stable")[:, :keep])


@pytest.mark.parametrize(
    "comparator",
    [
        LESS,
        LESS.replace("LT", "LE"),
        LESS.replace("LT", "NE"),
        BY_SIZE.replace("abs %b", "negate %b"),
        LESS.replace("%b", "%a"),
    ],
)
def test_what_is_no_order_gives_what_the_interpreter_does(comparator):
    text = program(comparator, np.float32, [3, 50])
    sort, reference = pyre.compile(text), pyre.compile(text, "interpreter")
    for nans in (False, True):
        x = elements(np.float32, [3, 50], 2, nans=nans)
        x[0, 7] = np.nan if nans else 0
        check(sort(x), x, reference(x)[1])


def test_the_start_of_a_sort_takes_no_more_memory_than_its_piles():
    module = pyre.parse(program(NANS_LAST, np.float32, [4, 100_000], keep=5))
    PassManager().run(module, "stablehlo-to-linalg,linalg-to-kernels")
    made = [result.type for op in module.walk() if op.name == "kernel.map" for result in op.results]
    assert max(type.count for type in made) <= 100_000


def test_threads_take_whole_blocks_of_rows():
    text, x = program(NANS_LAST, np.float32, [100, 300]), elements(np.float32, [100, 300], 1)
    module = pyre.parse(text)
    PassManager().run(module, "stablehlo-to-linalg,linalg-to-kernels,kernel-bufferize,kernel-group")
    assert any(op.name == "scf.for" and op.parent.name == "kernel.group" for op in module.walk())
    check(pyre.compile(text, threads=3)(x), x, np.argsort(ranks(x), kind="stable"))
