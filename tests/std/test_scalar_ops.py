"""The semantics of arith and math, against Python's exact integers and fractions."""

import math
import operator
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import pyre
from pyre.ir import IntegerType, bf16, f16, f32, f64, i1, i8, i32, i64, index
from pyre.text import print_op
from std.scalar_programs import (
    NARROW,
    assert_same,
    awkward_integers,
    combinations,
    one_op,
    random_bits,
    run,
    special_floats,
)

WIDTHS = [*(IntegerType(bits) for bits in (1, 2, 4, 7, 8, 16, 32, 48, 64)), index]


def signed(n, bits):
    return (int(n) + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def unsigned(n, bits):
    return int(n) % (1 << bits)


def quotient(rounding):
    return lambda a, b, bits: rounding(Fraction(a, b)) if b else -1


def remainder(a, b, bits):
    return a - b * math.trunc(Fraction(a, b)) if b else a


INTEGER_MODELS = {
    "arith.addi": (signed, lambda a, b, bits: a + b),
    "arith.subi": (signed, lambda a, b, bits: a - b),
    "arith.muli": (signed, lambda a, b, bits: a * b),
    "arith.andi": (signed, lambda a, b, bits: a & b),
    "arith.ori": (signed, lambda a, b, bits: a | b),
    "arith.xori": (signed, lambda a, b, bits: a ^ b),
    "arith.divsi": (signed, quotient(math.trunc)),
    "arith.divui": (unsigned, quotient(math.trunc)),
    "arith.ceildivsi": (signed, quotient(math.ceil)),
    "arith.ceildivui": (unsigned, quotient(math.ceil)),
    "arith.floordivsi": (signed, quotient(math.floor)),
    "arith.remsi": (signed, remainder),
    "arith.remui": (unsigned, remainder),
    "arith.shli": (unsigned, lambda a, b, bits: a << min(b, bits)),
    "arith.shrui": (unsigned, lambda a, b, bits: a >> min(b, bits)),
    "arith.shrsi": (unsigned, lambda a, b, bits: signed(a, bits) >> min(b, bits)),
    "arith.maxsi": (signed, lambda a, b, bits: max(a, b)),
    "arith.maxui": (unsigned, lambda a, b, bits: max(a, b)),
    "arith.minsi": (signed, lambda a, b, bits: min(a, b)),
    "arith.minui": (unsigned, lambda a, b, bits: min(a, b)),
    "arith.mulsi_extended": (signed, lambda a, b, bits: a * b >> bits),
    "arith.mului_extended": (unsigned, lambda a, b, bits: a * b >> bits),
    "arith.addui_extended": (unsigned, lambda a, b, bits: a + b >> bits),
    "math.ipowi": (signed, lambda a, b, bits: pow(a, abs(b), 1 << bits) if b >= 0 or abs(a) == 1 else 0),
}


def assert_holds(got, numbers, type):
    assert got.tolist() == [n % 2 == 1 if type is i1 else signed(n, type.bits) for n in numbers]


@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_integer_ops(name):
    view, model = INTEGER_MODELS[name]
    for type in WIDTHS:
        a, b = combinations(awkward_integers(type))
        got = run(one_op(name), a, b, elements=[type] * 2)
        want = [model(view(x, type.bits), view(y, type.bits), type.bits) for x, y in zip(a, b)]
        assert_holds(got[1] if "extended" in name else got, want, i1 if "addui" in name else type)


@pytest.mark.parametrize("name", [name for name in INTEGER_MODELS if name != "arith.addui_extended"])
def test_folds_agree_with_running(name):
    for type in (i1, i8):
        x = awkward_integers(type)
        for number in (0, 1, -1, None):
            for order in (1, -1):

                def body(x, number=number, order=order):
                    return one_op(name)(*[x, x if number is None else x.like(number)][::order])

                assert np.array_equal(run(body, x, pipeline="canonicalize"), run(body, x))


@pytest.mark.parametrize("name", ["addf", "subf", "mulf", "divf", "maximumf", "minimumf", "maxnumf", "minnumf"])
@pytest.mark.parametrize("number", [0.0, -0.0, 1.0, math.inf, -math.inf])
def test_float_folds_are_exact(name, number):
    x = special_floats(f32)
    for body in (lambda x: x.apply(f"arith.{name}", number), lambda x: x.like(number).apply(f"arith.{name}", x)):
        assert_same(run(body, x, pipeline="canonicalize"), run(body, x), x)


@pytest.mark.parametrize("type", WIDTHS, ids=str)
def test_bit_counts(type):
    x, bits = awkward_integers(type), type.bits
    texts = [f"{unsigned(n, bits):0{bits}b}" for n in x]
    for name, want in {
        "ctpop": [text.count("1") for text in texts],
        "ctlz": [bits - len(text.lstrip("0")) for text in texts],
        "cttz": [bits - len(text.rstrip("0")) for text in texts],
        "absi": [abs(signed(n, bits)) for n in x],
    }.items():
        assert_holds(run(one_op(f"math.{name}"), x, elements=[type]), want, type)


@pytest.mark.parametrize("predicate", ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"])
def test_cmpi(predicate):
    view, order = unsigned if predicate[0] == "u" else signed, getattr(operator, predicate[-2:])
    for type in WIDTHS:
        a, b = combinations(awkward_integers(type))
        got = run(one_op("arith.cmpi", predicate=predicate), a, b, elements=[type] * 2)
        assert got.tolist() == [order(view(x, type.bits), view(y, type.bits)) for x, y in zip(a, b)]


def test_cmpf():
    """In LLVM's numbering, the bits of a predicate stand for equal, greater, less and unordered."""
    codes = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true"
    a, b = np.array([[-0.0, 2, 1, np.nan], [0.0, 1, 2, 1]], bf16.dtype)
    for code, predicate in enumerate(codes.split()):
        assert run(one_op("arith.cmpf", predicate=predicate), a, b).tolist() == [code >> i & 1 for i in range(4)]


def test_max_and_min_order_zeros_and_treat_nan_as_named():
    a, b = np.array([[0.0, -0.0, np.nan, 1], [-0.0, 0.0, 1, np.nan]], np.float32)
    for name, want in {
        "maximumf": [0.0, 0.0, np.nan, np.nan],
        "minimumf": [-0.0, -0.0, np.nan, np.nan],
        "maxnumf": [0.0, 0.0, 1, 1],
        "minnumf": [-0.0, -0.0, 1, 1],
    }.items():
        assert_same(run(one_op(f"arith.{name}"), a, b), np.array(want, np.float32))


@pytest.mark.parametrize("type", WIDTHS[:-1], ids=str)
def test_floats_saturate_as_integers(type):
    x, top = np.array([np.nan, -np.inf, np.inf, -0.9, 1.9, -1.9, 2.0**63, -(2.0**63), 2.0**64]), 1 << type.bits - 1
    for name, low, high in [("fptosi", -top, top - 1), ("fptoui", 0, 2 * top - 1)]:
        want = [0 if n != n else int(min(max(n, low), high)) for n in x.tolist()]
        assert_holds(run(one_op(f"arith.{name}", type), x), want, type)


def test_conversions_round_once():
    just_above_half = 1 + 2.0**-8 + 2.0**-40
    assert run(one_op("arith.truncf", bf16), np.array([just_above_half])).item() == 1 + 2.0**-7
    assert run(one_op("arith.sitofp", bf16), np.array([-(2**62 + 2**54 + 1)])).item() == -(2.0**62 + 2.0**55)
    assert run(one_op("arith.uitofp", bf16), np.array([2**30 + 2**22 + 1], np.int32)).item() == 2.0**30 + 2.0**23


@pytest.mark.parametrize(
    ("rounding", "want"),
    [
        ("to_nearest_even", [2048, -2048, math.inf, -math.inf]),
        ("to_nearest_away", [2050, -2050, math.inf, -math.inf]),
        ("downward", [2048, -2050, 65504, -math.inf]),
        ("upward", [2050, -2048, math.inf, -65504]),
        ("toward_zero", [2048, -2048, 65504, -65504]),
    ],
)
def test_rounding_modes(rounding, want):
    x = np.array([2049, -2049, 1e9, -1e9], np.float32)
    assert run(one_op("arith.truncf", f16, rounding=rounding), x).tolist() == want


@pytest.mark.parametrize("type", NARROW, ids=str)
def test_bitcasts_keep_every_bit(type):
    bits = run(one_op("arith.bitcast", IntegerType(type.bits)), random_bits(type, 1 << 16))
    assert_holds(bits, range(1 << type.bits), IntegerType(type.bits))


def test_an_i1_extends_as_a_sign_or_as_a_one():
    truth = np.array([True, False])
    assert run(one_op("arith.extsi", i32), truth).tolist() == [-1, 0]
    assert run(one_op("arith.extui", i64), truth).tolist() == [1, 0]
    assert run(one_op("arith.sitofp", f32), truth).tolist() == [-1, 0]
    assert run(one_op("arith.trunci", i1), np.array([2, 3], np.int8)).tolist() == [False, True]


@pytest.mark.parametrize("scale", [1, 2.0**-520, 2.0**500])
def test_fma_rounds_once(scale):
    a, b = np.random.default_rng(0).normal(size=(2, 300)) * scale
    c = -a * b * np.resize([1, 1 + 2.0**-30, 2.0**-53, 2.0**-20], 300)
    want = [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c)]
    assert run(one_op("math.fma"), a, b, c).tolist() == want


def test_fma_of_f32_breaks_a_tie_that_f64_cannot_see():
    a, c = np.array([[1 + 2.0**-12], [2.0**-80]], np.float32)
    assert run(one_op("math.fma"), a, a, c).item() == 1 + 2.0**-11 + 2.0**-23


def test_a_constant_exponent_of_one_half_is_not_a_square_root():
    got = run(lambda x: x**0.5, np.array([-0.0, -np.inf]), elements=[f64], scalars=True)
    assert_same(got, np.array([0.0, np.inf]))


def test_mlir_reads_both_printed_forms_alike(mlir_opt):
    module = pyre.parse(Path(__file__).with_name("scalar_syntax.mlir"))
    for generic in (False, True):
        other_form = [] if generic else ["--mlir-print-op-generic"]
        assert str(pyre.parse(mlir_opt(print_op(module, generic=generic), *other_form))) == str(module)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("arith.addf %i, %i : i32", "needs 'lhs' to be a float, not i32"),
        ("arith.addi %u, %u : ui8", "a signless integer or an index, not ui8"),
        ('"arith.addf"(%x, %d) : (f32, f64) -> f32', "one type, but has f32 and f64"),
        ('"arith.addf"(%x, %t) : (f32, tensor<2xf32>) -> f32', "one shape, but has f32 and tensor<2xf32>"),
        ('"arith.addf"(%x) : (f32) -> f32', "has 1 operand"),
        ("arith.extf %d : f64 to f32", "cannot turn f64 into f32: it needs a wider result"),
        ("arith.bitcast %x : f32 to i8", "equal widths"),
        ("arith.index_cast %i : i32 to i64", "exactly one index"),
        ("arith.sitofp %i : i32 to i8", "its result to be a float"),
        ("arith.extf %t : tensor<2xf32> to tensor<3xf64>", "its operands give tensor<2xf64>"),
        ("arith.cmpi olt, %i, %i : i32", "one of eq, ne"),
        ("arith.addf %x, %x fastmath<quick> : f32", "no flag 'quick'"),
        ("arith.select %i, %x, %x : i32, f32", "'condition' to be i1"),
        ('arith.constant "text"', "a number or a dense tensor"),
        ("complex.constant [1.0 : f64] : complex<f32>", r"cannot make complex<f32> of the parts \[f64\]"),
        ("complex.abs %x : f32", "a complex number, not f32"),
        ("complex.create %x, %x : complex<f64>", "its operands give complex<f32>"),
        ("complex.bitcast %x : f32 to complex<f32>", "one other of its width"),
    ],
)
def test_diagnostics(line, message):
    with pytest.raises(pyre.Error, match=message) as caught:
        pyre.parse(f"func.func @f(%i: i32, %u: ui8, %x: f32, %d: f64, %t: tensor<2xf32>) {{\n%r = {line}\nreturn }}")
    assert not isinstance(caught.value, pyre.InternalError)
