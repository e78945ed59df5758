"""Each scalar op on the device, at the values where SPIR-V and its drivers differ from Pyre's definitions."""

import numpy as np
import pytest

import pyre
from pyre.ir import ComplexType, FloatType, IntegerType, bf16, f16, f32, f64, i1, i8, i16, i32, i64, index, tensor
from pyre_spirv.codegen.scalars import compute
from pyre_spirv.codegen.shader import Shader
from pyre_spirv.limits import Limits
from std.scalar_programs import (
    assert_same,
    awkward_integers,
    combinations,
    one_op,
    program,
    random_bits,
    special_floats,
)

pytestmark = pytest.mark.usefixtures("device")

INTEGERS = [i1, IntegerType(4), i8, i16, i32, IntegerType(48), i64]
MODES = ("SignedZeroInfNanPreserve", "RoundingModeRTE")
BINARY = "addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui maxsi minsi maxui minui floordivsi"


def check(bodies, type, *inputs, compare=assert_same, **options):
    module = program(lambda *xs: [v for body in bodies for v in body(*xs)], [tensor(x.shape, type) for x in inputs])
    compiled = pyre.compile(module, "spirv", cache=False, **options).run("main", inputs)
    for got, want in zip(compiled, pyre.compile(module, "interpreter").run("main", inputs), strict=True):
        compare(got, want, *inputs)


def unary(name, result=None):
    return lambda x, *_: one_op(name, result)(x)


def normal(values):
    """Vulkan may flush subnormals."""
    with np.errstate(all="ignore"):
        return values[~(abs(values) < 1e-18) | (values == 0)]


@pytest.mark.parametrize("type", INTEGERS, ids=str)
def test_integer_ops(type):
    bodies = [one_op(f"arith.{name}") for name in BINARY.split()]
    bodies += [one_op("arith.cmpi", predicate=p) for p in ("eq", "ne", "slt", "sge", "ult", "ugt")]
    bodies += [unary(f"math.{name}") for name in ("absi", "ctlz", "cttz", "ctpop")]
    check(bodies, type, *combinations(awkward_integers(type)))


@pytest.mark.parametrize("type", [i1, IntegerType(4), i8, i32, i64], ids=str)
def test_integer_conversions(type):
    bodies = [unary(f"arith.{name}", to) for name in ("sitofp", "uitofp") for to in (f32, f64)]
    bodies += [unary(f"arith.{n}", to) for n in ("extsi", "extui") for to in (i16, i64) if to.bits > type.bits]
    bodies += [unary("arith.trunci", to) for to in (i1, i8, IntegerType(48)) if to.bits < type.bits]
    check([*bodies, unary("arith.index_cast", index)], type, awkward_integers(type))


@pytest.mark.parametrize("type", [i8, i16, i32], ids=str)
def test_a_widened_integer_compares_with_constants(type):
    def body(x):
        wide = [x.convert(i64), x.unsigned().convert(i64), x.convert(i32)]
        return [w.compare(p, n).value for w in wide for p, n in [("slt", 0), ("sge", -7), ("ult", 200), ("eq", -1)]]

    check([body], type, awkward_integers(type))


@pytest.mark.parametrize("type", [f32, f64], ids=str)
def test_float_ops_keep_nan_and_the_sign_of_zero(type):
    bodies = [one_op(f"arith.{name}") for name in ("addf", "maximumf", "minimumf", "maxnumf", "minnumf")]
    bodies += [one_op("arith.cmpf", predicate=p) for p in ("oeq", "one", "olt", "ueq", "une", "uge", "ord", "uno")]
    bodies += [unary(f"math.{name}") for name in ("floor", "ceil", "trunc", "roundeven", "round", "absf")]
    bodies += [one_op("math.copysign"), unary("arith.negf"), lambda x, _: [abs((x * 0).sqrt()).value]]
    check(bodies, type, *combinations(np.append(normal(special_floats(type)), type.dtype.type(2**30 + 0.5))))


@pytest.mark.parametrize("type", [f32, f64], ids=str)
def test_floats_saturate_as_integers(type):
    edges = np.array([127.5, 128, 255.9, 256, 2.0**31, 2.0**32, 2.0**47, 2.0**63, 2.0**64, 0.99], type.dtype)
    bodies = [unary(f"arith.{name}", to) for name in ("fptosi", "fptoui") for to in (i1, i8, i32, i64)]
    check(bodies, type, np.concatenate([special_floats(type), edges, -edges]))


@pytest.mark.parametrize("type", [f16, bf16, FloatType("f8E4M3FN"), FloatType("f4E2M1FN")], ids=str)
def test_narrow_floats_round_exactly(type):
    values = normal(random_bits(type, 500))
    check([one_op("arith.addf"), unary("arith.extf", f32)], type, values, values[::-1].copy())


@pytest.mark.parametrize("type", [f16, bf16, f32], ids=str)
def test_a_constant_zero_does_not_swallow_nan(type):
    check([lambda x: [y.value for y in (x * 0, 0 / x, x.math("fma", 0, 1))]], type, normal(special_floats(type)))


@pytest.mark.parametrize("type", [ComplexType(f32), ComplexType(f64)], ids=str)
def test_complex_numbers(type):
    values = np.array([1 + 2j, -0.5j, 3, np.inf], type.dtype)
    check([one_op("complex.add"), unary("complex.conj")], type, *combinations(values), compare=equal)


def equal(got, want, *inputs):
    np.testing.assert_array_equal(got, want)


def test_math_is_within_four_ulp_without_64_bit_types():
    def close(got, want, x):
        np.testing.assert_array_max_ulp(got, want, 4)

    x = np.exp2(np.linspace(-20, 40, 999, dtype=np.float32))
    bodies = [unary(f"math.{name}") for name in ("exp", "log", "tanh", "erf", "rsqrt", "sin")]
    check(bodies, f32, x, compare=close, features="-int64,-float64")


@pytest.mark.parametrize("type", [f16, bf16, f32], ids=str)
def test_exact_ops_need_no_64_bit_types(type):
    bodies = [one_op("math.fma"), lambda a, b, _: [(a / b).value, (a % b).value, a.sqrt().value]]
    bodies += [lambda a, *_: [(a.widened().signed() >> 1).convert(type).value]]
    inputs = (np.random.default_rng(0).normal(size=(3, 3000)) * 100).astype(type.dtype)
    check(bodies, type, *inputs, features="-int64,-float64")


def test_extended_products_need_no_64_bit_types():
    def mixed(a, b):
        return [(a.convert(i64) * b.unsigned().convert(i64) >> 32).convert(i32).value]

    bodies = [one_op("arith.mulsi_extended"), one_op("arith.mului_extended"), mixed]
    check(bodies, i32, *combinations(awkward_integers(i32)), features="-int64")


def test_complex_functions_need_no_64_bit_types():
    def close(got, want, *_):
        assert (abs(got - want) <= 4 * np.spacing(abs(want))).all()

    def powers(z, w):
        n = (w.real * 3).convert(i32)
        return [z.math("powi", n).value, z.real.math("fpowi", n).value]

    z, w = np.random.default_rng(0).normal(size=(2, 1000)).astype(np.float32).view(np.complex64)
    binary = [one_op(f"complex.{name}") for name in ("div", "pow", "atan2")]
    names = ["abs", "angle", "sign", "exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "sin", "cos", "tan", "tanh"]
    for body in [*binary, powers, *(unary(f"complex.{name}") for name in names)]:
        check([body], ComplexType(f32), z, w, compare=close, features="-int64,-float64")


@pytest.mark.parametrize("type", [i1, IntegerType(4), i8, i16], ids=str)
def test_narrow_elements_share_words_where_the_device_cannot_store_them(type):
    inputs = combinations(awkward_integers(type))
    check([one_op("arith.subi")], type, *inputs, features="-storage8,-storage16")


@pytest.mark.parametrize(("type", "feature"), [(i64, "int64"), (f64, "float64")], ids=str)
def test_a_type_that_the_device_lacks_is_refused(type, feature):
    with pytest.raises(pyre.Error, match=f"needs {type}, and the device lacks the feature {feature}"):
        check([lambda x: [(x + x).value]], type, np.ones(3, type.dtype), features=f"-{feature}")


@pytest.mark.parametrize(
    ("type", "features", "expected"),
    [
        (i32, "", set()),
        (f32, "", {(mode, 32) for mode in MODES}),
        (f64, "", {(mode, bits) for mode in MODES for bits in (32, 64)}),
        (f32, "-round-to-even", {("SignedZeroInfNanPreserve", 32)}),
        (f64, "-float-controls", set()),
    ],
)
def test_each_float_width_in_a_shader_gets_its_modes(type, features, expected):
    controls = tuple((feature, (bits,)) for feature in ("float-controls", "round-to-even") for bits in (16, 32, 64))
    s = Shader(Limits(float_controls=controls).without(features))
    x = s.cast("ConvertUToF", s.push_constant(), type)
    compute(s, "arith.divf" if type.is_float else "arith.divsi", type, type, x, x)
    modes = [op for op in s.finish(1).walk() if op.name == "spirv.ExecutionMode" and op.execution_mode != "LocalSize"]
    assert {(op.execution_mode, *op.values) for op in modes} == expected


def test_an_odd_power_of_a_narrow_float_keeps_its_sign():
    bases, exponents = (np.array(row).astype(bf16.dtype) for row in ([-2, -3, np.inf, -0.5], [3, 2, -1, 1]))
    check([one_op("math.powf")], bf16, bases, exponents)
