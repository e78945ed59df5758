"""Ops, regions and whole files, read and printed."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyre
from core.programs import DOUBLE, SUBTRACT, refusal
from pyre.ir import F32, Attr, Block, Builder, Dialect, Op, Operand, f16, f32
from pyre.plugin import Entry, hookimpl
from pyre.registry import registry
from pyre.text import print_op

PROGRAM = """\
#map = affine_map<(d0) -> (d0 * 2)>
!row = tensor<4xf32>
#loc = loc("model.py":3:4)
module @model attributes {other.version = 1 : i32} {
  func.func private @declared(i32 {other.note}) -> (i32, i32)
  func.func @"two words"(%x: !row {other.map = #map} loc(#loc), %n: i32) -> (!row {other.name = "y"}, i32) {
    %w = arith.constant dense_resource<weights> : !row loc(#late)
    %y = "arith.addf"(%x, %w) {other.in = #other.wrap<#map, "#map">} : (!row, !row) -> !row loc("add"(#loc))
    %pair:2 = call @declared(%n) : (i32) -> (i32, i32)
    %first, %second = func.call @declared(%pair#1) : (i32) -> (i32, i32)
    %c = arith.cmpi slt, %pair#0, %second : i32
    %z = scf.if %c -> i32 {
      scf.yield %first : i32
    } else {
      scf.yield %n : i32
    }
    return %y, %z : !row, i32
  }
}
#late = loc(callsite(#loc at #loc))
{-#
  dialect_resources: { builtin: { weights: "0x040000000000803F000000400000404000008040" } }
#-}
"""

BLOCKS = """\
"other.value"() : () -> i32
%top = "other.value"() : () -> i32
func.func @f(%x: i32) -> i32 {
  "other.br"()[^second] : () -> ()
^third(%y: i32):
  %sum = arith.addi %later, %y : i32
  return %sum : i32
^second:
  %later = "other.regions"(%x) ({}, {
  ^entry:
  }, {
    "other.use"(%x) : (i32) -> ()
  }) : (i32) -> i32
  "other.br"(%later)[^third] : (i32) -> ()
}
"""


def parse(text):
    return pyre.parse(text, allow_unregistered=True)


def test_aliases_and_resources_are_resolved():
    function = parse(PROGRAM).symbol("two words")
    weights, add, *_ = function.body.block
    np.testing.assert_array_equal(weights.result.constant, np.float32([1, 2, 3, 4]), strict=True)
    assert add.attrs["other.in"].body == 'affine_map<(d0) -> (d0 * 2)>, "#map"'
    assert (add.loc.line, add.loc.column, add.loc.debug) == (8, 10, 'loc("add"(#loc))')


@pytest.mark.parametrize("form", [{}, {"generic": True}, {"locations": True}], ids=str)
@pytest.mark.parametrize("text", [PROGRAM, BLOCKS, "", "module {}\nmodule @b { module {} }"], ids=range(4))
class TestRoundTrip:
    def test_pyre_reads_what_it_prints(self, text, form):
        assert str(parse(print_op(parse(text), **form))) == str(parse(text))

    def test_mlir_reads_what_pyre_prints_and_back(self, text, form, mlir_opt):
        flags = ["--mlir-print-op-generic"] * ("generic" in form) + ["--mlir-print-debuginfo"] * ("locations" in form)
        printed = mlir_opt(print_op(parse(text), **form), "--allow-unregistered-dialect", *flags)
        assert str(parse(printed)) == str(parse(text))


def test_operand_segments_stay_only_where_they_may_mean_something():
    segments = "operandSegmentSizes = array<i32>"
    module = parse(f'module attributes {{{segments}}} {{ "other.op"() <{{{segments}}}> : () -> () }}')
    assert [bool(op.attrs) for op in (module, *module.regions[0].block)] == [False, True]


def test_locations_are_the_exporters_or_else_the_files():
    text = print_op(parse(PROGRAM), locations=True)
    assert "#late = loc(callsite(#loc at #loc))" in text
    assert 'loc("add"(#loc))' in text
    assert 'loc("<string>":11:10)' in text


def test_a_syntax_string_gives_both_the_parser_and_the_printer(toy):
    assert "toy.double %arg0 : tensor" in str(parse(DOUBLE.replace("%x :", "%x times 1 :")))
    module = parse(DOUBLE.replace("%x :", "%x times 3 {other.flag} :"))
    assert "toy.double %arg0 times 3 {other.flag} : tensor<2x2xf32>" in str(module)
    assert '"toy.double"(%arg0) <{times = 3 : i64}> {other.flag}' in print_op(module, generic=True)


scaling = Dialect("scaling")


@scaling.op("scale")
class Scale(Op):
    operand = Operand()
    factor = Attr(F32)
    syntax = "$operand by $factor attr-dict : type($operand, $result)"


class ScalingHooks:
    @hookimpl
    def pyre_dialects(self):
        return [Entry("scaling", f"{__name__}:scaling")]


@pytest.mark.parametrize(
    ("written", "printed"), [("-0.1", "-1.000000e-01"), ("2", "2.000000e+00"), ("0x7F800000", "0x7F800000")]
)
def test_a_float_in_a_syntax_has_no_type_after_it(written, printed):
    with registry().including(ScalingHooks()):
        text = str(parse(f"func.func @f(%x: f32) {{ %0 = scaling.scale %x by {written} : f32 return }}"))
        assert f"scaling.scale %arg0 by {printed} : f32\n" in text
        assert str(parse(text)) == text


def test_the_builder_takes_an_attribute_by_its_field_or_by_its_name_in_the_text():
    build = Builder(block := Block([f32]))
    by_field = build.op("arith.truncf", *block.arguments, type=f16, rounding="upward")
    by_text = build.op("arith.truncf", *block.arguments, type=f16, roundingmode="upward")
    assert by_field.attrs == by_text.attrs != {}


def in_function(body):
    return f"func.func @f(%x: i32, %t: tensor<2xf32>) {{\n{body}\nreturn\n}}"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%0 = arith.addi %x, %y : i32", "2:21: error: %y is not defined"),
        ("%0 = arith.addi %x, %x : i64", "arith.addi uses %x as i64, but it is i32"),
        ("%x = arith.addi %x, %x : i32", "%x is defined twice"),
        ("%0:2 = arith.addi %x, %x : i32", "has 1 result, but the text names 2"),
        (f"%0:{2**62}, %1:9 = arith.addi %x, %x : i32", f"has 1 result, but the text names {2**62 + 9}"),
        ("%0:0 = arith.addi %x, %x : i32", "%0 must stand for at least 1 result, not 0"),
        ("%0, arith.addi %x, %x : i32", "expected a name, such as %x, but found 'arith.addi'"),
        ("%0 = shape.assuming_all", "needs at least 1 witness"),
        ('arith.addi %x, %x {a = "\ud800\\n"} : i32', "2:25: error: U+D800 is not a character"),
        ("%0 = arith.addi %x %x : i32", "2:20: error: expected ',', but found '%x'"),
        ("%0 = arith.addj %x, %x : i32", "unknown op 'arith.addj'; did you mean 'arith.add"),
        ("%0 = airth.addi %x, %x : i32", "unknown dialect 'airth'; did you mean 'arith'?"),
        ('"other.op"() : () -> ()', "unknown dialect 'other'"),
        ("retrun", "unknown op 'retrun'"),
        ('%0 = "arith.addi"(%x, %x) : (i32) -> i32', "has 2 operands but 1 type"),
        ('%0 = "arith.addi"(%x) : (i32) -> i32', "has 1 operand, but takes 2"),
        ('"arith.addi"(%x, %x) : (i32, i32) -> ()', "has 1 result, not 0"),
        ('%0 = "arith.addi"(%x, %x) ({}) : (i32, i32) -> i32', "has 0 regions, not 1"),
        ('%0 = "arith.addi"(%x, %x) : (i32, i32) -> i64', "declares its result as i64, but its operands give i32"),
        ('%0 = "arith.constant"() : () -> i32', "needs the attribute 'value'"),
        ("%0 = arith.addi %0, %x : i32", "not defined on every path"),
        ("%0 = toy.double %x : i32", "needs 'operand' to be a ranked tensor, not i32"),
        ("%0 = toy.double %t times -1 : tensor<2xf32>", "toy.double cannot double -1 times"),
        (f"%0 = toy.double %t times {2**63} : tensor<2xf32>", "does not fit in i64"),
        ('%0 = toy.double %t {times = "two"} : tensor<2xf32>', "has a wrong 'times': expected an integer"),
        ("%0 = toy.opaque %x : i32", "has only the generic form"),
        ("%0 = arith.constant dense_resource<gone> : tensor<2xf32>", "dense_resource<gone> is not in this file"),
        ("return", "must be the last op of its block"),
        ("func.call @g() : () -> ()", "calls @g, which is not a function"),
        ("func.call @f(%x) : (i32) -> ()", "but @f has (i32, tensor<2xf32>) -> ()"),
        ("module { %0 = arith.addi %x, %x : i32 }", "%x is not defined"),
    ],
)
def test_bad_ops(toy, body, message):
    assert message in refusal(pyre.parse, in_function(body))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SUBTRACT * 2, "the symbol @main is defined twice"),
        ("func.func @f() {\n}", "does not end in a terminator"),
        ('func.func @f() { "other.br"()[^gone] : () -> () }', "the block ^gone is not defined"),
        ("func.func @f() { return ^a: return ^a: return }", "this block is defined twice"),
        ('func.func @f() { ^a: "other.br"()[^a] : () -> () }', "never to the first"),
        ("{-# dialect_resources: {", "never closed"),
        ('"arith.nothing"() : () -> ()', "unknown op 'arith.nothing'"),
    ],
)
def test_bad_structure(text, message):
    assert message in refusal(parse, text)


@settings(max_examples=150)
@given(st.lists(st.lists(st.integers(1, 5), max_size=2), min_size=6, max_size=6), st.integers(0, 5), st.integers(0, 5))
def test_a_value_is_usable_exactly_where_every_path_defines_it(successors, definer, user):
    text = "func.func @f() {\n"
    for block, targets in enumerate(successors):
        text += f"^b{block}:\n"
        text += '%v = "other.value"() : () -> i32\n' * (block == definer)
        text += '"other.use"(%v) : (i32) -> ()\n' * (block == user)
        text += f'"other.br"()[{", ".join(f"^b{t}" for t in targets)}] : () -> ()\n'
    reached = {0} - {definer}  # without passing the definition
    for _ in successors:
        reached |= {target for block in reached for target in successors[block]} - {definer}
    if user in reached:
        assert "not defined on every path" in refusal(parse, text + "}")
    else:
        assert len(parse(text + "}").functions[0].body.blocks) == 6


@settings(max_examples=300)
@given(st.sampled_from([PROGRAM, BLOCKS]), st.integers(0, 2**32))
def test_a_damaged_program_is_read_or_refused(text, seed):
    random = Random(seed)
    start, source = random.randrange(len(text)), random.randrange(len(text))
    damaged = text[:start] + text[source : source + random.randrange(6)] + text[start + random.randrange(6) :]
    try:
        printed = str(parse(damaged))
    except pyre.Error as error:
        assert type(error) is pyre.Error and error.loc
    else:
        assert str(parse(printed)) == printed


def test_a_file_cut_anywhere_in_a_function_is_refused():
    for end in range(SUBTRACT.index("{") + 1, SUBTRACT.rindex("}")):
        assert refusal(parse, SUBTRACT[:end]).startswith("<string>:")


REPEATS = """\
func.func @f(%a: i32, %b: i32, %x: i64) {
  %0 = arith.subi %a, %a : i32
  %1 = arith.subi %a, %b : i32
  %2 = arith.subi %b, %a : i32
  %3 = arith.subi %1, %2 {other.name = "%a"} : i32
  %4 = arith.subi %2, %1 {other.name = "%a"} : i32
  %5 = arith.subi %a, %b : i32
  %6 = arith.subi %b, %a : i32
    loc("next line")
  %7 = arith.subi %a, %b : i32
  return
}
"""


def test_lines_that_repeat_keep_their_own_operands_attributes_and_places():
    module = parse(REPEATS)
    ops = list(module.functions[0].body.block)
    assert str(module) == str(parse(" ".join(REPEATS.split())))
    assert '%3 = arith.subi %1, %2 {other.name = "%a"}' in str(module) and "%6 = arith.subi %arg1, %arg0" in str(module)
    assert [(op.loc.line, op.loc.column) for op in ops[:8]] == [(line, 8) for line in (2, 3, 4, 5, 6, 7, 8, 10)]
    assert [op.loc.debug for op in ops[5:8]] == [None, 'loc("next line")', None]
    assert len({id(op.attrs) for op in ops}) == len(ops)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%5 = arith.subi %a, %x", "7:8: error: arith.subi uses %x as i32, but it is i64"),
        ("%5 = arith.subi %a, %7", "7:8: error: arith.subi uses a value that is not defined on every path"),
        ("%1 = arith.subi %a, %b", "7:3: error: %1 is defined twice"),
    ],
)
def test_a_line_that_repeats_a_right_one_is_still_checked(line, message):
    assert message in refusal(parse, REPEATS.replace("%5 = arith.subi %a, %b", line))
