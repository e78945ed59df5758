"""With `widest=f32`, no op on narrower types computes in f64, and each keeps its bound."""

import ml_dtypes
import mpmath
import numpy as np
import pytest

from pyre.ir import ComplexType, FloatType, IntegerType, bf16, f32, f64, i1, i8, i32, i64, op_class
from pyre.passes import PassManager
from pyre_codegen.expand.complex_functions import IN_F64, PLAIN
from pyre_codegen.expand.math import FLOATS
from pyre_std.numerics import make_complex
from std.scalar_programs import (
    NARROW,
    assert_same,
    awkward_integers,
    combinations,
    one_op,
    program,
    random_bits,
    run,
    special_floats,
)

EXPAND = "complex-to-real{widest=f32},math-polynomial-approximation{native=sqrt widest=f32}"
EMULATE = "arith-emulate-unsupported-floats"
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def arity(name):
    return len(op_class(name).schema.operands)


def test_no_f64_is_left():
    cases = [(name, type) for name in FLOATS for type in (f32, bf16)]
    cases += [(name, ComplexType(f32)) for name in (*PLAIN, *IN_F64)]
    modules = [program(one_op("arith.sitofp", bf16), [i32])]
    for name, type in cases:
        modules.append(program(one_op(name), [type, i32] if name.endswith("powi") else [type] * arity(name)))
    for module in modules:
        PassManager().run(module, f"{EXPAND},{EMULATE}")
        assert not any(f64 in op.result_types for op in module.walk())


@pytest.mark.parametrize("type", [f32, f64, *NARROW], ids=str)
def test_fma_rounds_once(type):
    rng, info, n = np.random.default_rng(0), ml_dtypes.finfo(type.dtype), 8000
    short = 1 + rng.integers(0, 4, (2, n)) * 2.0**-info.nmant + rng.integers(0, 4, (2, n)) / 4  # many ties
    powers = [0, -1, info.minexp // 2, info.minexp // 2 - 1, (info.minexp - info.nmant) // 2, info.maxexp // 2]
    a, b = short * np.exp2(rng.choice(powers, (2, n)))
    c = a * b * rng.choice([-1, 1], n) * np.exp2(rng.integers(-9 * info.nmant - 9, 3, n) * rng.integers(0, 2, n))
    groups = [combinations(special_floats(type), 3), [rng.choice(random_bits(type, n), n) for _ in "abc"], (a, b, c)]
    inputs = [np.concatenate([x.astype(type.dtype) for x in column]) for column in zip(*groups)]
    assert_same(run(one_op("math.fma"), *inputs, pipeline=EXPAND), run(one_op("math.fma"), *inputs), *inputs)


@pytest.mark.parametrize("type", [i1, i8, i32, i64], ids=str)
def test_integer_exponents(type):
    bases = np.append(special_floats(f32), np.float32([-1 + 2**-24, 1 + 2**-23, 1.0001, -0.7]))
    exponents = np.append(awkward_integers(type), np.array([2**30 + 1, 2**24 + 3, -700_001]).astype(type.dtype))
    x, n = (a.ravel() for a in np.meshgrid(bases, exponents))
    got, want = run(one_op("math.fpowi"), x, n, pipeline=EXPAND), run(one_op("math.fpowi"), x, n)
    np.testing.assert_array_max_ulp(got, want, 2)
    assert (np.signbit(got) == np.signbit(want))[want == want].all()


@pytest.mark.parametrize("type", [IntegerType(25), i32, IntegerType(48), i64], ids=str)
@pytest.mark.parametrize("name", ["arith.sitofp", "arith.uitofp"])
def test_long_integers_round_once(name, type):
    ties = [top << shift for top in (3, 257, 259, 511) for shift in range(type.bits - top.bit_length() + 1)]
    half = 1 << type.bits - 1
    near = [(sign * (tie + off) + half) % (2 * half) - half for tie in ties for off in (-1, 0, 1) for sign in (1, -1)]
    for target in (bf16, FloatType("f8E8M0FNU")):
        n = np.array(near, type.dtype)
        assert_same(*(run(one_op(name, target), n, elements=[type], pipeline=p) for p in (EMULATE, "")), n)


def numbers(seed, n):
    """Ordinary ones, ones of all sizes, and ones near the circles where a logarithm is 0."""
    rng = np.random.default_rng(seed)

    def sizes(low, high):
        return make_complex(*rng.choice([-1, 1], (2, n)) * np.exp2(rng.uniform(low, high, (2, n))))

    circle = np.exp(1j * rng.uniform(-4, 4, n)) * (1 + sizes(-24, 0).real)
    boxes = [make_complex(*rng.uniform(-limit, limit, (2, n))) for limit in (2, 89)]
    alike = sizes(-3, 0) * np.exp2(rng.uniform(-120, 127, n))
    return rng.permutation(np.concatenate([*boxes, sizes(-10, 4), sizes(-126, 127), alike, circle, circle - 1]))


def grid(*sizes):
    return make_complex(*combinations(np.array([*sizes, *(-size for size in sizes)])))


def assert_within_four_ulp(name, *inputs, want=None):
    """The unit is that of the greater part."""
    inputs = [x.astype(np.complex64) if x.dtype == complex else x for x in inputs]
    got = run(one_op(name), *inputs, pipeline=EXPAND)
    want = (run(one_op(name), *inputs) if want is None else want).astype(np.complex64)
    parts = [(got.real, want.real), (got.imag, want.imag)]
    size = np.max([np.nan_to_num(abs(b), posinf=2e38) for _, b in parts], axis=0)
    for a, b in parts:
        wrong = ~((a == b) | np.isnan(a) & np.isnan(b) | (abs(a - b) <= 4 * np.spacing(size)))
        assert not wrong.any(), [([x[i] for x in inputs], got[i], want[i]) for i in np.flatnonzero(wrong)[:5]]


@pytest.mark.parametrize("name", [name for name in IN_F64 if arity(name) == 1])
def test_complex_functions(name):
    assert_within_four_ulp(name, np.append(numbers(0, 1000), grid(0.0, 1e-44, 1, 89, 3e38, np.inf, np.nan)))


def test_complex_quotients():
    assert_within_four_ulp("complex.div", numbers(0, 1000), numbers(1, 1000))
    assert_within_four_ulp("complex.div", *combinations(grid(0.0, 1e-44, 1, 3e38, np.inf, np.nan)))
    z = np.complex64([1e30 + 1e-30j, 3e38 - 3e38j, 0.1 + 0.7j])
    assert (run(one_op("complex.div"), z, np.ones_like(z), pipeline=EXPAND) == z).all()


def test_complex_powers():
    a, b = (numbers(seed, 1000).astype(np.complex64) for seed in range(2))
    logarithm = b * np.log(a.astype(complex))
    kept = (abs(logarithm) < 500) & (logarithm.real < 88)
    assert_within_four_ulp("complex.pow", a[kept], b[kept])
    assert_within_four_ulp("complex.pow", *combinations(grid(0.0, 1, 2.5, np.inf, np.nan)))
    z, n = np.array([1 + 1j, 0, 2j, -1, 1j, 0.6 + 0.8j]), np.int32([4, 0, -2, 2**24 + 1, 2**25 + 3, 301])
    assert_within_four_ulp("complex.powi", z, n)


def test_complex_atan2():
    def exact(y, x):
        with mpmath.workprec(600):
            y, x = mpmath.mpc(complex(y)), mpmath.mpc(complex(x))
            return complex(-1j * mpmath.log((x + 1j * y) / mpmath.sqrt(x * x + y * y)))

    y, x = (numbers(seed, 200).astype(np.complex64) for seed in range(2))
    assert_within_four_ulp("complex.atan2", y, x, want=np.array(list(map(exact, y, x))))
    assert_within_four_ulp("complex.atan2", *combinations(grid(0.0, 1, np.inf, np.nan)))
