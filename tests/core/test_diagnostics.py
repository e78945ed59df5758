"""What bad input gets: a place, a caret and a short message, whatever the input's size or form."""

import bz2
import gzip
import lzma
import pickle
import tracemalloc

import pytest

import pyre
from core.programs import SUBTRACT, identity, refusal
from pyre.testing import run_command


def test_a_diagnostic_has_a_place_a_caret_and_a_note(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(SUBTRACT.replace("%0, %b : tensor<4x", "%0, %b : tensor<5x"))
    outcome = run_command("run", "model.mlir", "--target", "interpreter")
    assert (outcome.status, outcome.stdout) == (1, "")
    assert outcome.stderr.splitlines() == [
        "model.mlir:3:8: error: arith.subf uses %0 as tensor<5xf32>, but it is tensor<4xf32>",
        "  3 |   %1 = arith.subf %0, %b : tensor<5xf32>",
        "    |        ^~~~~~~~~~",
        "model.mlir:2:8: note: %0 is defined here, as tensor<4xf32>",
    ]


def test_an_error_crosses_processes_without_its_source():
    with pytest.raises(pyre.Error) as caught:
        pyre.parse("// " + "x" * 10_000 + "\nnonsense")
    data = pickle.dumps(caught.value)
    assert len(data) < 300 and "2:1: unknown op 'nonsense'" in str(pickle.loads(data))


LONG = 2_000_000
HUGE_LINES = {
    "hex": lambda: f'#a = dense<"0x{"AB" * LONG}"> : tensor<4xf32>',
    "list": lambda: f"#a = dense<[{'1, ' * LONG}1]> : tensor<4xf32>",
    "number": lambda: f"#a = {'9' * LONG} : i32",
    "name": lambda: f"%{'v' * LONG} = arith.constant 1 : i8 arith.addi %{'v' * LONG}, %{'v' * LONG} : i32",
    "op": lambda: "arith." + "x" * LONG,
    "symbol": lambda: f'func.func private @"{"界" * LONG}"() ' * 2,
    "unclosed": lambda: '#a = "' + "é" * LONG,
}


@pytest.mark.parametrize("kind", HUGE_LINES)
def test_a_diagnostic_is_short_on_a_huge_line(kind):
    assert "<string>:1:" in refusal(pyre.parse, HUGE_LINES[kind]())


def test_control_characters_of_a_program_do_not_reach_the_terminal():
    assert "\x1b" not in refusal(pyre.parse, 'func.func private @"\\1B[2J"() // \x1b[2J\n' * 2)


DEEP = 100_000
TOO_DEEP = {
    "modules": lambda: "module {" * DEEP + "}" * DEEP,
    "regions": lambda: '"other.op"() ({' * DEEP,
    "lists": lambda: "#a = " + "[" * DEEP + "]" * DEEP,
    "dictionaries": lambda: "#a = " + "{a = " * DEEP,
    "tuples": lambda: "!a = " + "tuple<" * DEEP,
    "function types": lambda: "!a = " + "() -> (" * DEEP,
    "signs": lambda: "#a = affine_map<(i) -> (" + "-" * DEEP + "i)>",
    "parentheses": lambda: "#a = affine_map<(i) -> " + "(" * DEEP,
    "divisions": lambda: "#a = affine_map<(i) -> (i" + " mod 7" * DEEP + ")>",
    "aliases": lambda: "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(DEEP)),
}


@pytest.mark.parametrize("kind", TOO_DEEP)
def test_nesting_is_limited(kind):
    assert "nested more than 64 deep" in refusal(pyre.parse, TOO_DEEP[kind](), allow_unregistered=True)


def test_nesting_within_the_limit_is_read_run_and_printed():
    text = "func.func @f(%c: i1) {" + "scf.if %c {" * 60 + "}" * 60 + "return }"
    assert run_command("opt", "--cse", "--inline", "--check-each", stdin=text).stdout.count("scf.if") == 60
    assert pyre.compile(text, "interpreter")(True) == ()
    assert (
        str(pyre.parse(f"module attributes {{t.m = affine_map<(i) -> (i{' mod 7' * 60})>}} {{}}")).count("mod 7") == 60
    )


def test_aliases_cannot_double_without_end():
    text = "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(50))
    assert "stand for more than" in refusal(pyre.parse, text)


def test_rank_and_size_are_limited():
    assert pyre.parse(identity(f"tensor<{'1x' * 32}f32>"))
    assert "at most 32 dimensions" in refusal(pyre.parse, identity(f"tensor<{'1x' * 33}f32>"))
    assert "fewer than 2^56 elements" in refusal(pyre.parse, identity(f"tensor<{2**40}x{2**40}xf32>"))


@pytest.mark.parametrize("target", ["interpreter", "host"])
def test_a_splat_that_no_machine_holds_is_read_but_not_compiled(target):
    type = f"tensor<{10**12}xf32>"
    text = f"func.func @f() -> {type} {{\n %0 = arith.constant dense<1.0> : {type}\n return %0 : {type} }}"
    assert "dense<1.000000e+00>" in run_command("opt", "--canonicalize", "--cse", stdin=text).stdout
    assert "2:7: error: arith.constant needs 3,725 GiB" in refusal(pyre.compile, text, target)


def test_weights_take_half_of_their_text_and_no_more():
    size = 16 << 20
    text = f'%0 = arith.constant dense<"0x{"3F80" * (size // 2)}"> : tensor<{size // 4}xf32>'
    pyre.parse(SUBTRACT)  # imports are not what is measured
    tracemalloc.start()
    try:
        pyre.parse(text).clone()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size + (10 << 20)


COMMENTED = "// café, 模型\n" + SUBTRACT
SAVED = {
    "utf-8": COMMENTED.encode(),
    "byte-order mark": COMMENTED.encode("utf-8-sig"),
    "utf-16": COMMENTED.encode("utf-16"),
    "big-endian utf-16": ("\ufeff" + COMMENTED).encode("utf-16-be"),
    "utf-16 without a mark": COMMENTED.encode("utf-16-le"),
    "big-endian utf-16 without a mark": COMMENTED.encode("utf-16-be"),
    "utf-32": COMMENTED.encode("utf-32"),
    "no-break spaces": COMMENTED.replace(" ", "\xa0").encode(),
    "latin-1": COMMENTED.encode("latin-1", "replace"),
    "crlf": COMMENTED.replace("\n", "\r\n").encode(),
    "cr": COMMENTED.replace("\n", "\r").encode(),
    "tabs, no last newline": SUBTRACT.replace("  ", "\t").strip().encode(),
    "dump header": f"// -----// IR Dump After CSE (cse) //----- //\n{SUBTRACT}".encode(),
    "old dump header": f"*** IR Dump After CSE ***\n{SUBTRACT}".encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(form, tmp_path):
    path = tmp_path / "modèle (1).mlir"
    path.write_bytes(SAVED[form])
    assert str(pyre.parse(path)) == str(pyre.parse(SAVED[form])) == str(pyre.parse(SUBTRACT))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ML\xefR\x0dMLIR22\0", "MLIR bytecode; `mlir-opt FILE`"),
        (b"\x1c\0\0\0TOSA\x14\0", "a TOSA flatbuffer; give it as a file"),
        (b"\x03\x02\x23\x07\0\0\1\0", "a SPIR-V binary"),
        (gzip.compress(SUBTRACT.encode(), mtime=0), "`gzip -dc FILE`"),
        (lzma.compress(SUBTRACT.encode()), "`xz -dc FILE`"),
        (bz2.compress(SUBTRACT.encode()), "`bzip2 -dc FILE`"),
        (b"\x18\0\0\0TOSA\0\0", "a TOSA flatbuffer; give it as a file"),
        (b"\1\2\0\3", "a binary file"),
    ],
    ids=range(8),
)
def test_binary_formats_are_named(data, message):
    assert message in refusal(pyre.parse, data)


def test_a_name_that_is_not_text_can_be_shown():
    outcome = run_command("run", "--target", "interpreter", stdin=SUBTRACT.replace("@main", '@"\\FF\\FE"'))
    assert outcome.status == 0 and "seeded random" in outcome.stderr


def test_a_size_that_an_op_declares_is_checked_where_its_operand_is_dynamic():
    text = """func.func @main(%x: tensor<?xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
      %0 = stablehlo.transpose %x, dims = [0] : (tensor<?xf32>) -> tensor<4xf32>
      %1 = stablehlo.add %0, %y : tensor<4xf32>
      return %1 : tensor<4xf32> }"""
    executable = pyre.compile(text, "interpreter")
    assert executable([1.0] * 4, [2.0] * 4).tolist() == [3] * 4
    for size in (1, 3):  # numpy would broadcast the first, and fail on the second
        message = refusal(executable, [1.0] * size, [2.0] * 4)
        assert f"2:12: error: stablehlo.transpose gives a result of the shape [{size}], but declares" in message


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("%0 = arith.constant \u22121 : i32", "U+2212, minus sign"),
        ("%0 = \u201carith.constant\u201d() : () -> i32", "U+201C, left double quotation mark"),
        ("%0 = arith.\u200bconstant 1 : i32", "U+200B, zero width space"),
        ("%0 = arith.constant dense<[1,\xa02]> : tensor<2xi32>", "U+00A0, no-break space"),
    ],
)
def test_a_character_that_looks_like_another_is_named(line, name):
    assert name in refusal(pyre.parse, line)


def test_colour_codes_are_named():
    assert "a terminal's colour code" in refusal(pyre.parse, f"\x1b[1m{SUBTRACT}\x1b[0m")


def test_what_is_not_a_program(tmp_path):
    assert "No such file" in refusal(pyre.parse, tmp_path / "absent.mlir")
    assert "Is a directory" in refusal(pyre.parse, tmp_path)
    assert "pathlib.Path('model.mlir')" in refusal(pyre.parse, "model.mlir")
    assert "pyre.load('model.pyre')" in refusal(pyre.compile, "model.pyre")
    assert "not NoneType" in refusal(pyre.compile, None, "interpreter")
