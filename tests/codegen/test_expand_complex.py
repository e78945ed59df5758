"""Complex ops on their parts, against the ops' own semantics."""

import numpy as np
import pytest

from pyre.ir import ComplexType, f32, i64, op_class
from pyre_codegen.expand.complex import IN_F64, PLAIN
from pyre_std.numerics import make_complex
from std.scalar_programs import combinations, one_op, op_names, program, run

EXPAND = "complex-to-real"
NAMES = [name for name in (*PLAIN, *IN_F64) if name not in ("complex.powi", "complex.atan2")]
c64 = ComplexType(f32)


def grid(sizes, dtype):
    return make_complex(*combinations(np.array([*sizes, *(-size for size in sizes)], dtype)))


def assert_close(name, *inputs, rtol):
    got, want = (run(one_op(name), *inputs, pipeline=pipeline) for pipeline in (EXPAND, ""))
    with np.errstate(all="ignore"):
        size = np.abs(want.astype(complex))
        slack = rtol * np.where(np.isfinite(size), size, 0) + np.finfo(inputs[0].dtype).smallest_subnormal
        for a, b in [(got.real * 1.0, want.real * 1.0), (got.imag * 1.0, want.imag * 1.0)]:
            right = (a == b) | np.isnan(a) & np.isnan(b) | (np.abs(a - b) <= slack) | (np.abs(a / b - 1) <= rtol)
            assert right.all(), [([x[i] for x in inputs], got[i], want[i]) for i in np.flatnonzero(~right)[:8]]


def operands(name, values):
    return combinations(values) if len(op_class(name).schema.operands) == 2 else [values]


@pytest.mark.parametrize("name", NAMES)
def test_ordinary_numbers_and_branch_cuts(name):
    assert_close(name, *operands(name, grid([0.0, 1e-3, 0.7, 2.5], np.float32)), rtol=2e-7)
    assert_close(name, *operands(name, grid([0.3, 0.8, 2.5], np.float64)), rtol=1e-14)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "complex.pow"])
def test_extreme_and_special_numbers(name):
    assert_close(name, *operands(name, grid([0.0, 1e-44, 1, 89, 3e38, np.inf, np.nan], np.float32)), rtol=2e-7)
    assert_close(name, *operands(name, grid([0.0, 1e-300, 1, 710, 1e300], np.float64)), rtol=1e-14)


@pytest.mark.parametrize("pipeline", ["", EXPAND])
def test_small_real_parts_survive(pipeline):
    z = np.array([1e-20 + 1e-20j])
    for name in ("complex.expm1", "complex.log1p"):
        assert run(one_op(name), z, pipeline=pipeline).real == pytest.approx(1e-20, rel=1e-15, abs=0)


def test_atan2():
    y, x = np.random.default_rng(0).normal(size=(2, 400)).view(complex)
    assert_close("complex.atan2", y, x, rtol=1e-14)
    np.testing.assert_allclose(run(one_op("complex.atan2"), y.real + 0j, x.real + 0j), np.arctan2(y.real, x.real))


def test_integer_powers():
    z, n = np.array([1 + 1j, 0, 2j], np.complex64), np.array([4, 0, -2], np.int32)
    for pipeline in ("", EXPAND):
        np.testing.assert_allclose(run(one_op("complex.powi"), z, n, pipeline=pipeline), [-4, 1, -0.25], atol=1e-6)


def test_bitcasts():
    z = np.array([1 - 2j], np.complex64)
    assert run(lambda z: z.bitcast(i64), z, pipeline=EXPAND) == z.view(np.int64)
    assert run(lambda n: n.bitcast(c64), z.view(np.int64), pipeline=EXPAND) == z


def test_only_parts_are_left():
    left = op_names(program(lambda z: (z * z + 1j).exp() / z.conj(), [c64]), EXPAND)
    assert {name for name in left if name.startswith("complex.")} == {"complex.create", "complex.re", "complex.im"}
