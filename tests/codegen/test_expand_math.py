"""The expansions of math ops, run on the interpreter, against the ops' own semantics."""

import ml_dtypes
import mpmath
import numpy as np
import pytest

import pyre
from pyre.ir import IntegerType, bf16, f16, f32, f64, i32, index
from pyre_codegen.expand.math import FLOATS, INTEGERS
from pyre_std.dialects.math import math
from std.scalar_programs import (
    assert_same,
    awkward_integers,
    combinations,
    one_op,
    op_names,
    program,
    random_bits,
    run,
    special_floats,
)

BARE = "math-polynomial-approximation"
FULL = BARE + "{native=fma+floor+ceil+trunc+roundeven+sqrt}"
UNARY = """exp exp2 expm1 sinh cosh tanh erf erfc log log2 log10 log1p asinh acosh atanh cbrt rsqrt
    sin cos tan asin acos atan"""
BOUNDS = {f16: 1, bf16: 1, f32: 2, f64: 4}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
machines = pytest.mark.parametrize("pipeline", [FULL, BARE], ids=["full", "bare"])


def arguments(type, count=1500):
    rng = np.random.default_rng(0)
    near_one = 1 + rng.choice([-1, 1], count) * np.exp2(rng.uniform(-30, 0, count))
    ranges = [rng.uniform(-limit, limit, count) for limit in (1, 4, 11, 30, 110, 750)]
    ordinary = np.concatenate([near_one, *ranges, np.pi / 2 * np.arange(count)]).astype(type.dtype)
    return np.concatenate([special_floats(type), random_bits(type, count), ordinary])


def assert_within_bound(name, type, inputs, pipeline, body=None):
    got = run(body or one_op(name), *inputs, pipeline=pipeline)
    want = run(body or one_op(name), *(x.astype(float) if x.dtype == type.dtype else x for x in inputs))
    info, rounded = ml_dtypes.finfo(type.dtype), want.astype(type.dtype)
    is_special = ~np.isfinite(rounded) | (want == 0)
    assert_same(got[is_special], rounded[is_special], *(x[is_special] for x in inputs))
    ulp = np.ldexp(1.0, np.maximum(np.frexp(want)[1] - 1, info.minexp) - info.nmant)
    error = np.where(is_special, 0, np.abs(got.astype(float) - want) / ulp)
    worst = np.argmax(error)
    assert error[worst] <= BOUNDS[type], f"{name}{[x[worst] for x in inputs]} in {type} is {error[worst]} ULP off"


@machines
@pytest.mark.parametrize("name", UNARY.split())
def test_functions_of_one_argument(name, pipeline):
    for type in BOUNDS if pipeline == FULL else (f32, f64):
        assert_within_bound(f"math.{name}", type, [arguments(type)], pipeline)


@machines
@pytest.mark.parametrize("type", BOUNDS, ids=str)
def test_functions_of_two_arguments(type, pipeline):
    x, info, rng = arguments(type), ml_dtypes.finfo(type.dtype), np.random.default_rng(1)
    aimed = rng.uniform(info.minexp - info.nmant, info.maxexp - 0.1, x.size) / np.log2(np.abs(x.astype(float)))
    y = np.where(x < 0, np.rint(aimed), aimed).astype(type.dtype)
    for name, other in [("math.powf", y), ("math.atan2", rng.permutation(x))]:
        inputs = [np.concatenate(parts) for parts in zip(combinations(special_floats(type)), (x, other))]
        assert_within_bound(name, type, inputs, pipeline)


def test_f16_powers_of_ten_thousand():
    y = random_bits(f16, 1 << 16)
    assert_within_bound("math.powf", f16, [np.full_like(y, 10000), y], FULL)


@pytest.mark.parametrize("exponent", [-1, 0, 0.5, 1, 2, 3])
def test_small_constant_exponents_need_no_logarithm(exponent):
    assert_within_bound("pow", f32, [arguments(f32)], FULL, lambda x: x**exponent)
    assert "arith.bitcast" not in op_names(program(lambda x: x**exponent, [f32]), FULL)


def test_integer_exponents():
    x, n = (a.ravel() for a in np.meshgrid(special_floats(f32), awkward_integers(i32)))
    assert_within_bound(
        "math.fpowi", f32, [np.append(x, np.float32(-1 + 2**-24)), np.append(n, n.dtype.type(2**30 + 1))], FULL
    )


@pytest.mark.parametrize("native", ["fma+scale", "fma+scale+lookup"])
def test_exp_with_the_instructions_of_avx512(native):
    pipeline, hard = f"{BARE}{{native={native}}}", np.linspace(-1.3, -1.1, 1 << 16, dtype=np.float32)
    assert ("kernel.lookup" in op_names(program(one_op("math.exp"), [f32]), pipeline)) == ("lookup" in native)
    for type in (f32, f64):
        assert_within_bound("math.exp", type, [arguments(type)], pipeline)
    assert_within_bound("logistic", f32, [np.append(arguments(f32), hard)], pipeline, lambda x: x.logistic())


@machines
def test_logistic(pipeline):
    assert_within_bound("logistic", f32, [arguments(f32)], pipeline, lambda x: x.logistic())


@machines
@pytest.mark.parametrize(
    "x", [np.float32(1e30), np.float32(16367173 * 2.0**72), np.float64(6381956970095103 * 2.0**797)]
)
def test_huge_arguments_near_a_multiple_of_a_quarter_turn(x, pipeline):
    for name in ("sin", "cos", "tan"):
        with mpmath.workprec(1200):
            want = x.dtype.type(float(getattr(mpmath, name)(float(x))))
        got = run(one_op(f"math.{name}"), np.array([x]), pipeline=pipeline, scalars=True)
        np.testing.assert_array_max_ulp(got[0], want, 1)


@pytest.mark.parametrize("name", ["math.sin", "math.powf", "arith.remf"])
def test_branches_on_scalars_agree_with_selects_on_tensors(name):
    x = np.array([0.3, -2, 1e20, np.inf, 0, 3], np.float32)
    inputs = [x] if name == "math.sin" else [x, x[::-1]]
    assert_same(run(one_op(name), *inputs, pipeline=FULL, scalars=True), run(one_op(name), *inputs, pipeline=FULL))


@pytest.mark.parametrize("type", BOUNDS, ids=str)
@pytest.mark.parametrize(
    "name", ["floor", "ceil", "trunc", "round", "roundeven", "sqrt", "isnan", "isinf", "isfinite", "isnormal"]
)
def test_exact_functions(name, type):
    halves = (np.arange(-9, 9) / 2).astype(type.dtype)
    x = np.concatenate([arguments(type), halves, np.nextafter(halves, 0 * halves)])
    assert_same(run(one_op(f"math.{name}"), x, pipeline=BARE), run(one_op(f"math.{name}"), x), x)


@machines
@pytest.mark.parametrize("type", BOUNDS, ids=str)
def test_remainders_are_exact(type, pipeline):
    x = arguments(type, 300)
    pairs = zip(combinations(special_floats(type)), (x, np.roll(x, 300)), (x, np.roll(x, 1)))
    a, b = map(np.concatenate, pairs)
    assert_same(run(one_op("arith.remf"), a, b, pipeline=pipeline), run(one_op("arith.remf"), a, b), a, b)


@pytest.mark.parametrize("type", BOUNDS, ids=str)
def test_fma_without_the_instruction_rounds_once(type):
    rng, info = np.random.default_rng(0), ml_dtypes.finfo(type.dtype)
    short = 1 + rng.integers(0, 4, (2, 6000)) * 2.0**-info.nmant + rng.integers(0, 4, (2, 6000)) / 4  # many ties
    a, b = short * np.exp2(rng.choice([0, -1, info.minexp // 2, info.minexp // 2 - 1, info.maxexp // 2], (2, 6000)))
    c = a * b * rng.choice([-1, 1], 6000) * np.exp2(rng.integers(-3 * info.nmant, 3, 6000) * rng.integers(0, 2, 6000))
    groups = [combinations(special_floats(type), 3), [random_bits(type, 3000, seed) for seed in range(3)], (a, b, c)]
    inputs = [np.concatenate([x.astype(type.dtype) for x in column]) for column in zip(*groups)]
    assert_same(run(one_op("math.fma"), *inputs, pipeline=BARE), run(one_op("math.fma"), *inputs), *inputs)


@pytest.mark.parametrize("name", [*INTEGERS, "arith.addui_extended"])
def test_integer_ops_are_exact(name):
    for type in [*(IntegerType(bits) for bits in (1, 4, 16, 32, 48, 64)), index]:
        a, b = combinations(awkward_integers(type))
        got, want = (run(one_op(name), a, b, elements=[type] * 2, pipeline=pipeline) for pipeline in (BARE, ""))
        assert np.array_equal(got, want), type


def test_only_what_machines_have_is_left():
    staying = {f"math.{name}" for name in ("absf", "copysign", "absi", "ctlz", "cttz", "ctpop")}
    assert {op.name for op in math.ops.values()} <= {*staying, *FLOATS, *INTEGERS, "math.isnormal"}
    for name in [name for name in FLOATS if name != "math.fpowi"]:
        module = program(one_op(name), [f32] * len(pyre.ir.op_class(name).schema.operands))
        assert not op_names(module, BARE) & {*FLOATS, *INTEGERS}


def test_what_is_native_stays():
    assert op_names(program(lambda x: x.sqrt().floor(), [f16]), BARE + "{native=sqrt}") & {*FLOATS} == {"math.sqrt"}


def test_an_unknown_native_op_is_refused():
    with pytest.raises(pyre.Error, match="'exp', which is none of fma"):
        op_names("", BARE + "{native=exp}")
