"""The expansions as machine code, where their rare paths are branches and their loops run on vectors."""

import numpy as np
import pytest

import pyre
from pyre.ir import IntegerType, f16, f32, f64, i8, i64, tensor, type_of
from pyre_codegen.expand.complex import IN_F64
from pyre_codegen.expand.math import INTEGERS
from std.scalar_programs import (
    NARROW,
    assert_same,
    awkward_integers,
    combinations,
    one_op,
    program,
    random_bits,
    special_floats,
)


def both(body, *inputs):
    """Each result from the host, beside the interpreter's."""
    module = program(body, [tensor(x.shape, type_of(x.dtype)) for x in inputs])
    return zip(*(pyre.compile(module, target, cache=False).run("main", inputs) for target in ("host", "interpreter")))


def each(*names):
    def body(*operands):
        counts = [len(pyre.ir.op_class(name).schema.operands) for name in names]
        return [value for name, count in zip(names, counts) for value in one_op(name)(*operands[:count])]

    return body


def pairs(type):
    return [
        np.concatenate([x, random_bits(type, 999, seed)]) for seed, x in enumerate(combinations(special_floats(type)))
    ]


@pytest.mark.parametrize("type", [f16, f32, f64], ids=str)
def test_exact_float_ops(type):
    a, b = pairs(type)
    for got, want in both(each("arith.remf", "math.round", "math.floor", "math.sqrt", "math.fma"), a, b, a[::-1]):
        assert_same(got, want, a, b)


@pytest.mark.parametrize("type", [f16, f32, f64], ids=str)
def test_functions_with_rare_paths(type):
    for got, want in both(each("math.sin", "math.tan", "math.powf"), *pairs(type)):
        assert_same(np.isnan(got), np.isnan(want))
        np.testing.assert_array_max_ulp(got[~np.isnan(got)], want[~np.isnan(want)], 2)


@pytest.mark.parametrize("type", [f16, f32, f64], ids=str)
def test_exp_far_outside_its_range(type):
    x = np.concatenate([special_floats(type), random_bits(type, 9999)])
    x = x[~(np.abs(x) < 750)]
    for count in (1, 3, len(x)):
        for got, want in both(each("math.exp"), x[:count]):
            assert_same(got, want, x[:count])


@pytest.mark.parametrize("type", [IntegerType(4), i8, i64], ids=str)
def test_integer_ops(type):
    a, b = combinations(awkward_integers(type))
    for got, want in both(each(*INTEGERS, "arith.addui_extended"), a, b):
        assert_same(got, want, a, b)


@pytest.mark.parametrize("type", NARROW, ids=str)
def test_narrow_floats(type):
    x = np.random.default_rng(0).choice(random_bits(type, 1 << 16), 999)
    for got, want in both(
        lambda x, d: [(x * x).value, (x.convert(f64) * d).convert(type).value], x, np.linspace(0, 3, 999)
    ):
        assert_same(got, want, x)


def test_complex_functions():
    a, b = np.random.default_rng(0).normal(size=(2, 70)).astype(np.float32).view(np.complex64)
    for got, want in both(each(*(name for name in IN_F64 if name != "complex.powi")), a, b):
        np.testing.assert_allclose(got, want, rtol=3e-7)
