"""Scalar picks the op that the element type calls for."""

import itertools
import operator

import numpy as np
import pytest

import pyre
from pyre.ir import ComplexType, FloatType, IntegerType, bf16, f16, f32, f64, i1, i8, i32, i64, index
from pyre_std import numerics
from std.scalar_programs import assert_same, awkward_integers, combinations, program, run, special_floats

ui4, ui8, ui64 = (IntegerType(bits, "u") for bits in (4, 8, 64))
c64 = ComplexType(f32)
INTEGERS = [IntegerType(4), ui4, i8, ui8, i64, ui64]


def samples(type):
    if type.is_complex:
        return np.array([0, 1.5, -2.5j, 300 - 1j], type.dtype)
    return awkward_integers(type) if type.is_integer else special_floats(type)


@pytest.mark.parametrize("type", INTEGERS, ids=str)
def test_integer_operators(type):
    a, b = combinations(awkward_integers(type))
    shift_right = numerics.shift_right_logical if type.is_unsigned else numerics.shift_right_arithmetic
    for python, reference in [
        (operator.sub, np.subtract),
        (operator.truediv, numerics.divide),
        (operator.floordiv, numerics.floor_divide),
        (operator.mod, numerics.remainder),
        (operator.pow, numerics.integer_power),
        (operator.lshift, numerics.shift_left),
        (operator.rshift, shift_right),
        (operator.lt, np.less),
        (lambda a, b: a.maximum(b), numerics.maximum),
    ]:
        with np.errstate(all="ignore"):
            assert_same(run(python, a, b), reference(a, b), a, b)


def test_booleans_add_as_or_and_compare_without_a_sign():
    a, b = combinations(np.array([False, True]))
    assert run(operator.add, a, b).tolist() == [False, True, True, True]
    assert run(operator.mul, a, b).tolist() == [False, False, False, True]
    assert run(operator.lt, a, b).tolist() == [False, True, False, False]
    assert run(operator.invert, a).tolist() == [True, True, False, False]


def test_floats_compare_as_in_python():
    a, b = combinations(special_floats(f32))
    for order in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge):
        assert_same(run(order, a, b), order(a, b), a, b)


def test_complex_numbers_are_ordered_by_their_real_parts_first():
    a, b = np.array([[1 + 5j, 2 + 1j], [2 + 0j, 2 + 0j]], np.complex64)
    assert run(lambda a, b: a.maximum(b), a, b).tolist() == [2, 2 + 1j]


@pytest.mark.parametrize("scalars", [False, True])
def test_numbers_become_constants_on_either_side(scalars):
    assert run(lambda x: 200 - x & 0xF0, np.array([1], np.uint8), scalars=scalars).item() == 192
    assert run(lambda x: np.float64(3) / x, np.array([2], np.float16), scalars=scalars).item() == 1.5
    assert run(lambda z: 2j * z + 1, np.array([1j], np.complex64), scalars=scalars).item() == -1
    assert run(lambda x: (x > 1).select(255, x), np.array([0, 2], np.uint8), scalars=scalars).tolist() == [0, 255]


def test_convert_between_any_two_types():
    types = [
        i1,
        *INTEGERS,
        IntegerType(48),
        index,
        FloatType("f8E4M3FN"),
        FloatType("f8E5M2"),
        f16,
        bf16,
        f32,
        f64,
        c64,
    ]
    for source, target in itertools.product(types, repeat=2):
        x = samples(source)
        got = run(lambda x, target=target: x.convert(target), x, elements=[source])
        with np.errstate(all="ignore"):
            want = numerics.convert(x, target)
        assert got.dtype == want.dtype
        np.testing.assert_array_equal(numerics.native(got), numerics.native(want), f"{source} to {target}")


def test_bitcast():
    assert run(lambda x: x.unsigned(), np.array([-2], np.float32)).item() == 0xC0000000
    assert run(lambda z: z.bitcast(ui64), np.array([2j], np.complex64)).item() == 0x40000000 << 32


def test_a_chain_of_unsigned_ops_casts_only_at_its_ends():
    module = program(lambda x: (x + 1) / 3 >> 1, [ui8])
    pyre.passes.rewrite(module)
    assert sum(op.name == "builtin.unrealized_conversion_cast" for op in module.walk()) == 2


def test_logistic_reaches_the_subnormals():
    x = np.array([-np.inf, -100, -1, 0, 20, np.inf], np.float32)
    np.testing.assert_array_max_ulp(
        run(lambda x: x.logistic(), x), (1 / (1 + np.exp(-x.astype(float)))).astype(x.dtype)
    )


def test_misuse():
    with pytest.raises(TypeError, match="no truth"):
        program(lambda x: x if x > 0 else -x, [i32])
    with pytest.raises(pyre.Error, match="cannot compute 'xor' of f32"):
        program(lambda x: x ^ x, [f32])
