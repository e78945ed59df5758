"""`pyre opt`, with mlir-opt's command lines."""

import re

import pytest

from core.programs import SUBTRACT
from pyre.ir import op_class
from pyre.testing import run_command

WEIGHTS = """\
%large = arith.constant dense<[1, 2, 3]> : tensor<3xi8> loc("model.py":7:1)
%small = arith.constant dense<[1, 2]> : tensor<2xi8>
%splat = arith.constant dense<1> : tensor<9xi8>
"""
BAD = "%0 = arith.constant 300 : i8"


def opt(text, *flags):
    return run_command("opt", *flags, stdin=text)


@pytest.mark.parametrize(
    "flags",
    [
        ["-toy-note=text=a count=2", "-cse", "-toy-note"],
        ["--toy-note=text=a count=2", "-", "--toy-note", "--verify-each", "-mlir-disable-threading"],
        ["--pipeline", "toy-note{text=a count=2}", "--toy-note", "-canonicalize=test-convergence"],
        ["--pipeline", "toy-note{text=a count=2}", "--pipeline", "canonicalize{top-down=false},toy-note"],
        ["-pass-pipeline=builtin.module(func.func(toy-note{text=a count=2}),toy-note)"],
    ],
)
def test_ways_to_name_passes(toy, flags):
    assert opt(SUBTRACT, *flags).status == 0
    assert toy.log == [("a", 2, False, "a"), ("", 1, False, "a")]


def test_switches_take_a_value_and_the_output_an_equals_sign(tmp_path):
    flags = ["--mlir-print-op-generic=true", "-mlir-print-debuginfo=0", "--verify-each=false"]
    assert opt(SUBTRACT, *flags, f"-o={tmp_path}/out.mlir").status == 0
    assert (tmp_path / "out.mlir").read_text() == opt(SUBTRACT, "--mlir-print-op-generic").stdout


def test_wrong_usage():
    outcome = opt(SUBTRACT, "--canonicalise")
    assert outcome.status == 2 and "did you mean 'canonicalize'?" in outcome.stderr
    assert opt(SUBTRACT, "a.mlir", "b.mlir").status == 2


def test_the_output_file_is_written_only_on_success(tmp_path):
    path = tmp_path / "out.mlir"
    assert opt(SUBTRACT, "-o", path).stdout == "" and path.read_text() == opt(SUBTRACT).stdout
    assert opt(BAD, "-o", path).status == 1 and "arith.subf" in path.read_text()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_split_file_goes_on_after_an_error_and_keeps_its_line_numbers(newline):
    outcome = opt("// -----\n".join([SUBTRACT, BAD + "\n", SUBTRACT]).replace("\n", newline), "-split-input-file")
    assert outcome.status == 1 and outcome.stderr.startswith("<stdin>:8:21: error: 300 does not fit in i8")
    assert [part.count("@main") for part in outcome.stdout.split("// -----")] == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"{BAD} // expected-error {{{{does not fit}}}}", ""),
        (f"// expected-error@+2 {{{{does not fit}}}}\n\n{BAD}", ""),
        (f"// expected-error @below {{{{300}}}}\n// expected-error @below {{{{i8}}}}\n{BAD}", ""),
        (f"{BAD}\n// expected-error @above {{{{300}}}}", ""),
        (BAD + " // expected-error-re {{3{{0+}} does not fit in {{i[0-9]}}}}", ""),
        (BAD, "unexpected error: 300 does not fit"),
        (f"{BAD} // expected-error {{{{is too small}}}}", "unexpected error"),
        (f"// expected-error {{{{does not fit}}}}\n{BAD}", "unexpected error"),
        ("// expected-error {{does not fit}}", "the expected error 'does not fit' did not occur"),
    ],
)
def test_expected_errors(text, complaint):
    outcome = opt(f"{SUBTRACT}// -----\n{text}", "--split-input-file", "--verify-diagnostics")
    assert (outcome.status, bool(outcome.stderr)) == (bool(complaint),) * 2 and complaint in outcome.stderr


@pytest.mark.parametrize(("last", "complaint"), [("i8", ""), ("i32", "did not occur")])
def test_each_function_can_expect_an_error(last, complaint):
    text = "".join(
        f"func.func @f{i}(%x: {type}) -> i32 {{\n  return %x : {type} // expected-error {{{{{type}}}}}\n}}\n"
        for i, type in enumerate(["f32", "i64", last])
    )
    outcome = opt(text, "--verify-diagnostics")
    assert outcome.status == bool(complaint) and complaint in outcome.stderr


def test_a_large_broadcast_is_folded_only_if_asked():
    text = """func.func @f() -> tensor<9000x2xi8> {
      %row = stablehlo.constant dense<[1, 2]> : tensor<2xi8>
      %0 = stablehlo.broadcast_in_dim %row, dims = [1] : (tensor<2xi8>) -> tensor<9000x2xi8>
      return %0 : tensor<9000x2xi8>
    }"""
    assert "broadcast_in_dim" in opt(text, "--canonicalize").stdout
    assert "broadcast_in_dim" not in opt(text, "--canonicalize=fold-broadcasts").stdout
    assert "broadcast_in_dim" not in opt(text.replace("[1, 2]", "1"), "--canonicalize").stdout


def test_carried_text_has_a_limit_on_its_nesting():
    text = '"other.op"() {a = #other.attr<' + "[" * 20_000
    assert "nested more than 10,000 deep" in opt(text, "--allow-unregistered-dialect").stderr


def test_unregistered_dialects_are_kept_only_if_asked():
    text = '%0 = "other.op"() {a = #other.attr<1>} : () -> !other.type<2>'
    assert "--allow-unregistered-dialect" in opt(text).stderr
    assert text in opt(text, "--allow-unregistered-dialect", "--canonicalize").stdout


def test_the_generic_form():
    generic = opt(SUBTRACT, "--mlir-print-op-generic").stdout
    assert generic.startswith('"builtin.module"() ({') and '"arith.subf"(%0, %arg1)' in generic
    assert opt(generic).stdout == opt(SUBTRACT).stdout


def test_debug_information():
    assert "loc(" not in opt(WEIGHTS).stdout
    assert re.findall(r"loc\((.*)\)", opt(WEIGHTS, "--mlir-print-debuginfo").stdout)[:2] == [
        '"model.py":7:1',
        '"<stdin>":2:10',
    ]


def test_only_large_constants_are_elided():
    printed = opt(WEIGHTS, "--mlir-elide-elementsattrs-if-larger=2").stdout
    assert re.findall(r"dense\S*", printed) == ["dense_resource<__elided__>", "dense<[1,", "dense<1>"]


def test_each_dump_after_a_pass_is_a_program():
    outcome = opt(SUBTRACT, "--cse", "--dce", "--mlir-print-ir-after-all")
    assert re.findall(r"IR Dump After (\S+)", outcome.stderr) == ["cse", "dce"]
    assert opt(outcome.stderr[outcome.stderr.rindex("// -----//") :]).stdout == outcome.stdout


def test_timing():
    assert re.fullmatch(r" *[\d.]+ s  cse\n *[\d.]+ s  dce\n", opt(SUBTRACT, "--cse", "--dce", "--mlir-timing").stderr)


@pytest.mark.parametrize(
    ("flags", "dumps"),
    [
        (["--mlir-print-ir-before-all"], "Before cse, Before dce, Before cse"),
        (["--mlir-print-ir-before=dce", "-mlir-print-ir-after=cse,inline"], "After cse, Before dce, After cse"),
    ],
)
def test_the_program_is_shown_around_chosen_passes(flags, dumps):
    shown = opt(SUBTRACT, "--cse", "--dce", "--cse", *flags).stderr
    assert ", ".join(re.findall(r"IR Dump (\w+ \w+)", shown)) == dumps and shown.count("arith.subf") == 3
    assert "did you mean 'cse'" in opt(SUBTRACT, "--mlir-print-ir-after=csse").stderr


def test_a_round_trip_finds_a_printer_that_loses_something(monkeypatch):
    assert opt(SUBTRACT, "--verify-roundtrip").stdout == opt(SUBTRACT).stdout
    monkeypatch.setattr(op_class("arith.constant"), "print", lambda op, printer: " 0 : i8")
    outcome = opt("%0 = arith.constant 3 : i8", "--verify-roundtrip")
    assert outcome.status == 1 and "in the custom form" in outcome.stderr


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("sparse<[[0, 1], [1, 0]], [4, -2]> : tensor<2x2xi8>", "dense<[[0, 4], [-2, 0]]>"),
        ("sparse<[0, 2], 7> : tensor<3xi8>", "dense<[7, 0, 7]>"),
        ("sparse<> : tensor<3xi8>", "dense<0>"),
        ("sparse<[[3]], [1]> : tensor<3xi8>", "a position outside"),
        ("sparse<[[0], [1]], [1, 2, 3]> : tensor<3xi8>", "indices for each value"),
    ],
)
def test_a_sparse_constant_is_read_as_a_dense_one(given, shown):
    outcome = opt(f"%0 = arith.constant {given}")
    assert shown in outcome.stdout + outcome.stderr


@pytest.mark.parametrize(("op", "what"), [("memref.alloc", "memrefs"), ("vector.step", "the vector dialect")])
def test_what_is_left_out_is_said_to_be(op, what):
    assert f"leaves out {what}" in opt(f"%0 = {op}").stderr
