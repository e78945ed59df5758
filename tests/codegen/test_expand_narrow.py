"""Narrow floats as bits, against the ops' own semantics."""

import numpy as np
import pytest

from pyre.ir import FloatType, bf16, f16, f32, f64, i1, i16, i32, i64
from pyre.passes import PassManager
from pyre_std import numerics
from std.scalar_programs import (
    NARROW,
    assert_same,
    awkward_integers,
    one_op,
    op_names,
    program,
    random_bits,
    run,
    special_floats,
)

EMULATE = "arith-emulate-unsupported-floats"
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
narrow = pytest.mark.parametrize("type", NARROW, ids=str)


def assert_unchanged(body, *inputs, pipeline=EMULATE):
    assert_same(run(body, *inputs, pipeline=pipeline), run(body, *inputs), *inputs)


def boundaries(type, wide):
    """Each value of `type`, each point halfway to the next, and the neighbours of both in `wide`."""
    values = np.unique(random_bits(type, 1 << 16).astype(float))
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2]).astype(wide.dtype)
    near = [np.nextafter(points, wide.dtype.type(way)) for way in (-np.inf, np.inf)]
    return np.concatenate([points, *near, special_floats(wide), random_bits(wide, 2000)])


@narrow
@pytest.mark.parametrize("wide", [f32, f64], ids=str)
def test_conversions_with_wide_floats(type, wide):
    assert_unchanged(one_op("arith.extf", wide), random_bits(type, 1 << 16))
    assert_unchanged(one_op("arith.truncf", type), boundaries(type, wide))


@narrow
def test_conversions_with_integers(type):
    ties = np.array(
        [sign * (2**k + 2 ** (k - 8) + step) for k in (30, 55, 62) for step in (-1, 0, 1) for sign in (1, -1)]
    )
    for integer in (i1, i16, i32, i64):
        n = np.concatenate(
            [awkward_integers(integer), numerics.wrap(ties, integer), np.arange(300).astype(integer.dtype)]
        )
        for sign in "su":
            assert_unchanged(one_op(f"arith.{sign}itofp", type), n)
            assert_unchanged(one_op(f"arith.fpto{sign}i", integer), random_bits(type, 2000))


@narrow
def test_arithmetic(type):
    a, b, c = (np.random.default_rng(seed).choice(random_bits(type, 1 << 16), 3000) for seed in range(3))
    assert_unchanged(lambda a, b: (a < b).select(-a * b + a, abs(a).maximum(b)), a, b)
    assert_unchanged(one_op("math.isnormal"), a)
    assert_unchanged(one_op("math.fma"), a, b, c)


@pytest.mark.parametrize("rounding", numerics.ROUNDINGS)
@pytest.mark.parametrize("type", [f16, bf16, FloatType("f8E4M3FN")], ids=str)
def test_rounding_modes(type, rounding):
    assert_unchanged(one_op("arith.truncf", type, rounding=rounding), boundaries(type, f32)[::5])


def test_scaled_conversions():
    f4, scale = FloatType("f4E2M1FN"), np.exp2(np.arange(-8, 8)).astype(FloatType("f8E8M0FNU").dtype)
    assert_unchanged(one_op("arith.scaling_extf", f32), random_bits(f4, 16), scale)
    assert_unchanged(one_op("arith.scaling_truncf", f4), np.linspace(-0.02, 300, 16, dtype=np.float32), scale)
    assert run(one_op("arith.scaling_truncf", f4), np.array([12], np.float32), scale[10:11]).item() == 3


@pytest.mark.parametrize(("option", "conversions"), [("", set()), ("{native=f16}", {"arith.extf", "arith.truncf"})])
def test_only_bits_are_left(option, conversions):
    module = program(lambda x, n, d: (x * n.convert(f16) + d.convert(f16)).convert(bf16).convert(f64), [f16, i64, f64])
    PassManager().run(module, EMULATE + option)
    on_narrow = {op.name for op in module.walk() if {f16, bf16} & {*op.operand_types, *op.result_types}}
    assert on_narrow == {"arith.bitcast", *conversions}


def test_fast_min_and_max_agree_on_ordinary_numbers():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    for name in ("maximumf", "minimumf", "maxnumf", "minnumf"):
        assert_unchanged(one_op(f"arith.{name}"), a, b, pipeline="arith-fast-min-max")
        assert f"arith.{name}" not in op_names(program(one_op(f"arith.{name}"), [f32] * 2), "arith-fast-min-max")
