"""Types and attributes, read and printed."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyre
from core.programs import refusal
from pyre.diagnostics import Source
from pyre.ir import (
    UNIT,
    Affine,
    AffineMap,
    ComplexType,
    Constant,
    DenseArray,
    Dictionary,
    FloatType,
    FunctionType,
    IntegerType,
    SymbolRef,
    TensorType,
    TupleType,
    f32,
    f64,
    i1,
    i64,
    index,
    tensor,
)
from pyre.ir.spelling import elements
from pyre.ir.types import FLOAT_DTYPES
from pyre.text import AttributeParser, AttributePrinter

INTEGERS = [i1, index, *(IntegerType(width, sign) for width in (2, 4, 8, 16, 32, 48, 64) for sign in ("", "u"))]
FLOATS = [FloatType(name) for name in FLOAT_DTYPES]
ELEMENTS = [*INTEGERS, *FLOATS, ComplexType(f32), ComplexType(f64)]


def read(text):
    parser = AttributeParser(Source(text))
    attribute = parser.attribute()
    assert parser.at_end
    return attribute


def show(attribute):
    return AttributePrinter().attribute(attribute)


def random_constant(element, shape, seed=0):
    """Any bits at all, so NaNs with payloads and subnormals too."""
    type = tensor(shape, element)
    data = np.random.default_rng(seed).integers(0, 256, type.count * ((element.bits + 7) // 8), np.uint8)
    return elements.from_bytes(data & (1 << min(element.bits, 8)) - 1, type)


shapes = st.lists(st.integers(0, 6), max_size=3).map(tuple)
dynamic_shapes = st.none() | st.lists(st.none() | st.integers(0, 1000), max_size=4).map(tuple)
types = st.recursive(
    st.sampled_from(ELEMENTS) | st.builds(TensorType, dynamic_shapes, st.sampled_from(ELEMENTS)),
    lambda inner: (
        st.builds(TupleType, st.lists(inner, max_size=3).map(tuple))
        | st.builds(FunctionType, st.lists(inner, max_size=2).map(tuple), st.lists(inner, max_size=2).map(tuple))
    ),
    max_leaves=5,
)
expressions = st.recursive(
    st.integers(-9, 9).map(Affine) | st.integers(0, 2).map(Affine.dim) | st.just(Affine.symbol(0)),
    lambda inner: (
        st.builds(Affine.__add__, inner, inner)
        | st.builds(Affine.__mul__, inner, st.integers(-4, 4))
        | st.builds(Affine.divide, inner, st.sampled_from(["floordiv", "ceildiv", "mod"]), st.integers(1, 5))
    ),
    max_leaves=8,
)
attributes = st.recursive(
    st.one_of(
        st.booleans(),
        st.text(max_size=8),
        st.just(UNIT),
        types,
        st.builds(SymbolRef, st.text(min_size=1, max_size=5)),
        st.builds(Constant, st.floats(), st.just(f64)),
        st.builds(Constant, st.integers(-(2**63), 2**63 - 1), st.just(i64)),
        st.builds(DenseArray, st.just(i64), st.lists(st.integers(-9, 9), max_size=3).map(tuple)),
        st.builds(random_constant, st.sampled_from(ELEMENTS), shapes, st.integers(0, 99)),
        st.builds(AffineMap, st.just(3), st.lists(expressions, max_size=2).map(tuple), st.just(1)),
    ),
    lambda inner: (
        st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.text(min_size=1, max_size=4), inner, max_size=3).map(Dictionary)
    ),
    max_leaves=6,
)


@given(attributes)
def test_printing_then_parsing_an_attribute_is_the_identity(attribute):
    assert read(show(attribute)) == attribute


@given(expressions, st.lists(st.integers(-20, 20), min_size=4, max_size=4))
def test_an_affine_expression_prints_as_what_it_computes(expression, point):
    python = str(expression).replace("floordiv", "//").replace("mod", "%")
    if "ceildiv" not in python:
        assert eval(python, dict(zip(["d0", "d1", "d2", "s0"], point))) == expression(point[:3], point[3:])
    assert read(f"affine_map<(d0, d1, d2)[s0] -> ({expression})>").results == (expression,)


@pytest.mark.parametrize("element", ELEMENTS, ids=str)
def test_constants_keep_their_bits_as_lists_and_as_hex(element):
    for shape in [(), (0,), (2, 0, 3), (3, 5), (7, 31)]:
        constant = random_constant(element, shape)
        assert read(show(constant)) == constant


def test_mlir_reads_the_same_bits_in_every_constant(mlir_opt):
    constants = {
        f"t.{e}{n}".replace("<", "").replace(">", ""): random_constant(e, (n,)) for e in ELEMENTS for n in (9, 203)
    }
    text = f"module attributes {show(Dictionary(constants))} {{}}"
    for flags in ([], ["--mlir-print-elementsattrs-with-hex-if-larger=-1"]):
        assert pyre.parse(mlir_opt(text, *flags)).attrs == constants


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>", np.array([[1, 2], [3, 4]], np.int32)),
        ("dense<[ // one\n 1.5e0 ,-2.]> : tensor<2xf32>", np.array([1.5, -2], np.float32)),
        ("dense<255> : tensor<2xi8>", np.array([-1, -1], np.int8)),
        ("dense<[true, false]> : tensor<2xi1>", np.array([True, False])),
        ("dense<0xFF800000> : tensor<f32>", np.array(-np.inf, np.float32)),
        ("dense<[(1.0, 2.0)]> : tensor<1xcomplex<f32>>", np.array([1 + 2j], np.complex64)),
        ("dense<(1.0,2.0)> : tensor<2xcomplex<f64>>", np.array([1 + 2j] * 2)),
        ("dense<> : tensor<0x3xf16>", np.zeros((0, 3), np.float16)),
        ("dense<[[], []]> : tensor<2x0xf16>", np.zeros((2, 0), np.float16)),
        ('dense<"0x0000803F00000040"> : tensor<2xf32>', np.array([1, 2], np.float32)),
        ('dense<"0x803F"> : tensor<3xbf16>', np.ones(3, ml_dtypes.bfloat16)),
        ('dense<"0x05"> : tensor<3xi1>', np.array([True, False, True])),
        ('dense<"0xFF"> : tensor<20xi1>', np.ones(20, bool)),
        ('dense<"0x0F07"> : tensor<2xi4>', np.array([-1, 7], ml_dtypes.int4)),
        ('dense<"0xFEFFFFFFFFFF"> : tensor<1xi48>', np.array([-2], np.int64)),
        ("18446744073709551615 : ui64", np.array(2**64 - 1, np.uint64)),
        ("-3", np.array(-3, np.int64)),
        ("2.5", np.array(2.5)),
    ],
)
def test_the_values_of_constants(text, expected):
    np.testing.assert_array_equal(read(text).array, expected, strict=True)


def test_long_constants_are_read_in_pieces(monkeypatch):
    monkeypatch.setattr(elements, "_CHUNK", 6)
    assert read(f"dense<{list(range(40))}> : tensor<40xi8>").array.tolist() == list(range(40))
    assert read(f'dense<"0x{bytes(range(40)).hex()}"> : tensor<40xi8>').array.tolist() == list(range(40))
    assert read("dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>").array.tolist() == [1 + 2j, 3 + 4j]


def test_a_splat_holds_one_element():
    constant = read("dense<7> : tensor<1000000x1000000xi32>")
    assert constant.array.strides == (0, 0)
    assert show(constant) == "dense<7> : tensor<1000000x1000000xi32>"


def test_constants_compare_by_bits():
    assert read("0.0 : f32") != read("-0.0 : f32")
    assert read("0x7FC00000 : f32") == read("0x7FC00000 : f32")
    splat, written = read("dense<1> : tensor<2xi8>"), read("dense<[1, 1]> : tensor<2xi8>")
    assert splat == written and hash(splat) == hash(written)


@pytest.mark.parametrize(
    "text",
    [
        "tensor<*xf32>",
        "tensor<?x0x4xindex>",
        "tensor<?xf32, #other.bounds<4>>",
        "tensor<2x!other.thing<a -> b>>",
        "(i32, f32) -> ((i1) -> i1)",
        "memref<4x?xf32, strided<[?, 1], offset: ?>>",
        "affine_set<(d0) : (d0 - 10 >= 0)>",
        '#other.attr<"a > b", [1, {x}]>',
        "@outer::@inner",
        '@"two words"',
        "array<f32: 1.000000e+00>",
        "array<i1: true, false>",
        "array<i64>",
        '"tab\\09 quote\\22 \\C3\\A9 \\FF"',
    ],
)
def test_text_that_prints_as_it_was_written(text):
    assert show(read(text)) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dense<[1, 2]> : tensor<3xi32>", "has 2 numbers, but tensor<3xi32> holds 3"),
        ("dense<> : tensor<3xi32>", "has 0 numbers"),
        ("dense<[[1], [2]]> : tensor<1x2xi32>", "brackets of this constant do not have the shape"),
        ("dense<[1, two]> : tensor<2xi32>", "but found 'two]'"),
        ("dense<[1 2, 3]> : tensor<2xi32>", "expected a number"),
        ("dense<[1,,3]> : tensor<3xi32>", "expected a number"),
        ("dense<[]> : tensor<1xi32>", "has 0 numbers"),
        ("dense<1.5> : tensor<i32>", "expected a value of type i32, but found '1.5'"),
        ("dense<true> : tensor<f32>", "expected a value of type f32"),
        ("dense<256> : tensor<i8>", "256 does not fit in i8"),
        ("dense<-1> : tensor<ui8>", "-1 does not fit in ui8"),
        ("dense<0x1FFFF> : tensor<f16>", "does not fit in the 16 bits"),
        ("dense<1> : tensor<?xi32>", "static shape"),
        ("dense<1> : tensor<2x!other.thing>", "cannot have the type"),
        ('dense<"0x123"> : tensor<2xi8>', "even number of hex digits"),
        ('dense<"0x12G4"> : tensor<2xi8>', "hex digits"),
        ('dense<"0x010203"> : tensor<2xi8>', "has 3 bytes, but tensor<2xi8> holds 2"),
        ('dense<"0x01', "never closed"),
        (f"{2**100} : i128", "wider than the 64 bits"),
        ("1.0 : f80", "cannot hold values of type f80"),
        ("1 : tensor<i32>", "a number cannot have the type"),
        ("tensor<tensor<f32>>", "cannot have elements of type"),
        ("tensor<4xf33>", "expected a type, but found 'f33'"),
        ("{a, a}", "'a' is given twice"),
        ("#nowhere", "the alias #nowhere is not defined"),
        ("#other.attr<[>", "never closed"),
        ('"open', "a string in quotes"),
        ("affine_map<(i) -> (j)>", "'j' is not a dimension"),
        ("affine_map<(i) -> (i mod 0)>", "positive divisor"),
        (f"affine_map<(i) -> (i * {2**63})>", "does not fit in 64 bits"),
    ],
)
def test_bad_attributes(text, message):
    assert message in refusal(read, text)


@pytest.mark.parametrize(
    ("constant", "warning"),
    [
        ("dense<70000.0> : tensor<f16>", "70000.0 does not fit in f16, and is read as inf"),
        ("dense<[1.0, -500.0]> : tensor<2xf8E4M3FN>", "-500.0 does not fit in f8E4M3FN, and is read as nan"),
        ("1.0e999 : f64", "1.0e999 does not fit in f64, and is read as inf"),
        ("dense<[3.40282347E+38, 0x7F800000]> : tensor<2xf32>", None),
    ],
)
def test_a_float_that_overflows_gets_a_warning(constant, warning, caplog):
    pyre.parse(f"module attributes {{a.b = {constant}}} {{}}")
    assert caplog.messages == ([f"the constant {warning}"] if warning else [])
