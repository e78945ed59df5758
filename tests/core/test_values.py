"""A value is taken as it is meant, or refused: on the command line, in numpy's files and as Python's lists."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import pyre
from core.programs import identity, refusal
from pyre.testing import run_command


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(type, *flags):
    return run_command("run", "--target", "interpreter", *flags, stdin=identity(f"tensor<{type}>"))


@pytest.mark.parametrize(
    ("type", "body", "printed"),
    [
        ("2x2xi8", "[[1, 2], [3, 4]]", "1 2 3 4"),
        ("2x2xi8", "[1 2][3 4]", "1 2 3 4"),
        ("2x2xi8", "((1, 2), (3, 4))", "1 2 3 4"),
        ("1x1xi8", "[[7]]", "7"),
        ("0x2xi8", "[]", ""),
        ("2xi8", "0xFF 0X7f", "-1 127"),
        ("3xi1", "[True, FALSE, 1]", "true false true"),
        ("2xcomplex<f32>", "[(1,2), (3,4)]", "(1.0,2.0) (3.0,4.0)"),
        ("2xcomplex<f32>", "(1,2)", "(1.0,2.0) (1.0,2.0)"),
        ("4xf32", "3.4028235e38 1e-60 -Infinity NaN", "3.4028235e+38 0.0 -inf nan"),
        ("f8E4M3FN", "450", "448"),
    ],
)
def test_literals(type, body, printed):
    assert echo(type, "--input", f"{type}={body}").stdout == f"{type}={printed}\n"


@pytest.mark.parametrize("flag", ["--input", "--expect"])
@pytest.mark.parametrize(
    ("literal", "message"),
    [
        ("2x3xf32=[[1,2],[3,4],[5,6]]", "brackets do not have the shape of 2x3xf32"),
        ("2x2xf32=[[1,2,3],[4]]", "brackets"),
        ("2x2xf32=(1,2,3,4)", "brackets"),
        ("2xf32=[1", "brackets"),
        ("4xf32=[1]", "brackets"),
        ("2xcomplex<f32>=(1,2,3) (4)", "brackets"),
        ("f16=70000", "70000 does not fit in f16, which holds -65504 to 65504"),
        ("f32=-1e39", "does not fit"),
        ("f64=1e400", "does not fit"),
        ("complex<f32>=(0,1e39)", "does not fit"),
        ("f8E4M3FN=inf", "does not fit"),
        ("f4E2M1FN=8", "does not fit"),
        ("f4E2M1FN=nan", "does not fit"),
        ("f8E8M0FNU=-1", "does not fit"),
        ("i8=200", "200 does not fit in i8, which holds -128 to 127"),
        ("i64=9223372036854775808", "does not fit"),
        ("i4=8", "does not fit"),
        ("ui8=-1", "does not fit"),
        ("i1=-1", "does not fit"),
    ],
)
def test_literals_that_do_not_fit(flag, literal, message):
    outcome = echo(literal.partition("=")[0], flag, literal)
    assert outcome.status == 1 and message in outcome.stderr and not outcome.stdout


@pytest.mark.parametrize("flag", ["--input", "--expect"])
@pytest.mark.parametrize(
    ("type", "array", "message"),
    [
        ("2xf16", np.ones(2, ml_dtypes.bfloat16), "raw elements of 2 bytes"),
        ("2xi8", np.ones(2, ml_dtypes.float8_e4m3fn), "raw elements of 1 byte"),
        ("2xi4", np.ones(2, ml_dtypes.float8_e4m3fn), "more than the 4 bits"),
        ("2xf32", np.ones(2, "i2,i2"), "records with the fields f0, f1"),
        ("2xbf16", np.ones(2, "i1,i1"), "records"),
    ],
)
def test_files_that_do_not_fit(flag, type, array, message):
    np.save("x.npy", array)
    np.savez("x.npz", x=array)
    for file in ("x.npy", "x.npz"):
        outcome = echo(type, flag, file)
        assert outcome.status == 1 and message in outcome.stderr


def test_suffixes_in_any_case():
    assert echo("2xi4", "--input", "2xi4=-8 7", "--output", "Y.NPY").status == 0
    assert echo("2xi4", "--input", "Y.NPY", "--output", "Z.NPZ").status == 0
    assert echo("2xi4", "--input", "Z.NPZ").stdout == "2xi4=-8 7\n" and np.load("Z.NPZ").files == ["arr_0"]


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("1x2xi8", [np.array([300, 1])]),
        ("2xi4", [100, 1]),
        ("1xui8", [np.int64(-1)]),
        ("ui4", 16),
        ("1xi48", [1 << 47]),
        ("1xi48", np.array([1 << 47])),
        ("2xi64", [1 << 63, -1]),
        ("1xui64", [1 << 64]),
        ("1xf16", [70000]),
        ("f32", 1e39),
        ("complex<f32>", 1e39j),
        ("1xf8E4M3FN", [1000.0]),
    ],
)
def test_numbers_that_do_not_fit(type, value):
    assert "does not fit in" in refusal(pyre.compile(identity(f"tensor<{type}>"), "interpreter"), value)


@pytest.mark.parametrize(
    ("type", "value"),
    [("2xi4", [-8, 7]), ("2xui64", [(1 << 64) - 1, 1]), ("2xf16", [65504, -np.inf]), ("0xi8", []), ("i1", True)],
)
def test_numbers_that_just_fit(type, value):
    assert pyre.compile(identity(f"tensor<{type}>"), "interpreter")(value).tolist() == value


def subtract(a="%a: f32", b="%b: f32", before=""):
    first, second = a.partition(":")[0], b.partition(":")[0]
    return f"""{before}
    func.func @main({a}, {b})
        -> (f32 {{jax.result_info = "result['less']"}}, f32 {{jax.result_info = "result['same']"}}) {{
      %r = arith.subf {first}, {second} : f32
      return %r, {first} : f32, f32 }}"""


def save(file="in.npz", **numbers):
    np.savez(file, **{name: np.float32(number) for name, number in numbers.items()})


def first_result(text, *flags):
    outcome = run_command("run", "--target", "interpreter", *flags, stdin=text)
    return outcome.stdout.partition("\n")[0] or outcome.stderr


@pytest.mark.parametrize(
    ("text", "a", "b"),
    [
        (subtract(), "a", "b"),
        (subtract(), "%a", "arg1"),
        (subtract("%arg1: f32", "%arg0: f32"), "arg1", "arg0"),
        (subtract('%0: f32 loc("a")', '%1: f32 loc("b"("f.py":1:2))'), "a", "b"),
        (subtract("%0: f32 loc(#a)", "%1: f32 loc(#b)", '#a = loc("p[\'w\']")\n#b = loc("p.b")'), "p['w']", "b"),
        (subtract('%0: f32 {jax.arg_info = "a"}', '%1: f32 {tf_saved_model.index_path = ["b"]}'), "a", "b"),
    ],
    ids=range(6),
)
def test_an_archive_goes_by_name(text, a, b):
    save(**{b: 1, a: 10})
    assert first_result(text, "--input", "in.npz") == "f32=9.0"


def test_names_last_through_the_cache_files_and_passes():
    save(b=1, a=10)
    Path("m.mlir").write_text(subtract())
    assert run_command("compile", "m.mlir", "-o", "m.pyre").status == 0
    for words in ("m.mlir", "m.pyre", "m.mlir --check-each", "m.mlir --pipeline cse"):
        assert run_command("run", *words.split(), "--input", "in.npz").stdout.startswith("f32=9.0\n")
    Path("m.mlir").write_text(subtract("%b: f32", "%a: f32"))  # the same module, but for its names
    assert run_command("run", "m.mlir", "--pipeline", "cse", "--input", "in.npz").stdout.startswith("f32=-9.0\n")


@pytest.mark.parametrize("form", [[], ["--mlir-print-op-generic"]])
def test_printed_locations_keep_the_names(form):
    save(b=1, a=10)
    text = subtract("%0: f32 {my.note} loc(#a)", '%1: f32 loc("b")', '#a = loc("a")')
    printed = run_command("opt", "--mlir-print-debuginfo", *form, stdin=text).stdout
    assert first_result(printed, "--input", "in.npz") == "f32=9.0"


def test_other_values_fill_the_places_that_names_leave():
    save(a=10)
    assert first_result(subtract(), "--input", "f32=1", "--input", "in.npz") == "f32=9.0"
    assert "nothing is given for value 1, 'b'" in first_result(subtract(), "--input", "in.npz")
    assert "'a' in in.npz is given already" in first_result(subtract(), "--input", "in.npz", "--input", "in.npz")
    np.savez("in.npz", np.float32(10), b=np.float32(1))
    assert first_result(subtract(), "--input", "in.npz") == "f32=9.0"


@pytest.mark.parametrize("value", ["b=f32=1", "1=f32=1", "b=one.npy", "b=x=1.npy", "b=in.npz"])
def test_a_value_may_have_a_name(value):
    save(other=1)
    for file in "one.npy", "x=1.npy":
        np.save(file, np.float32(1))
    assert first_result(subtract(), "--input", value, "--input", "f32=10") == "f32=9.0"
    assert "'b' in b=f32=2 is given already" in first_result(subtract(), "--input", value, "--input", "b=f32=2")


def test_a_name_must_be_the_programs_and_take_one_array():
    save(a=10, b=1)
    for value in "c=f32=1", "c=in.npz":
        assert f"'{value}' names 'c', which is not a name" in first_result(subtract(), "--input", value)
    assert "in.npz has 2 arrays, and 'a' takes one" in first_result(subtract(), "--input", "a=in.npz")


def test_what_looks_like_a_name_may_be_a_type_or_part_of_a_path():
    np.save("b=10.npy", np.float32(10))
    assert first_result(subtract(), "--input", "b=10.npy", "--input", "f32=1") == "f32=9.0"
    text = "func.func @main(%f32: f32) -> f32 { return %f32 : f32 }"
    assert first_result(text, "--input", "f32=3") == first_result(text, "--input", "f32=f32=3") == "f32=3.0"


def test_a_named_file_is_not_replaced():
    np.save("want.npy", np.float32(1))
    outcome = echo("f32", "--input", "f32=2", "--expect", "0=want.npy", "--output", "want.npy")
    assert outcome.status == 1 and np.load("want.npy") == 1


def test_random_values_of_a_chosen_shape():
    assert echo("?x?xi64", "--input", "2x5xi64=random").stdout == echo("2x5xi64", "--input", "random").stdout != ""
    assert "cannot read the value" in echo("?xi64", "--input", "?xi64=random").stderr


def test_the_notice_of_random_inputs_shows_how_to_choose_them():
    example = echo("?x2xi64").stderr.split()[-1]
    assert echo("?x2xi64", "--input", example).stdout == "3x2xi64=1 1 1 1 1 1\n"


def test_foreign_names_go_in_order_and_a_mix_is_refused():
    save(y=10, x=1)
    assert first_result(subtract(), "--input", "in.npz") == "f32=9.0"
    save(b=1, x=10)
    assert "has 'b', which is a name in the program, and 'x'" in first_result(subtract(), "--input", "in.npz")


def test_expected_results_go_by_name_too():
    save(a=10, b=1)
    save("want.npz", same=10, less=9)
    assert run_command("run", "--input", "in.npz", "--expect", "want.npz", stdin=subtract()).status == 0
    save("none.npz")
    assert "--expect gives 0" in first_result(subtract(), "--input", "in.npz", "--expect", "none.npz")
