"""Assertions in compiled code, on every target."""

import pickle

import numpy as np
import pytest

import pyre
from common import transformed
from pyre.debug.check import run_checked
from pyre.driver.building import build
from pyre.runtime.interpreted import Interpreter
from pyre.target import create_target


@pytest.fixture(params=["interpreter", "host", "riscv32", "spirv"])
def target(request, runnable):
    runnable(request.param)
    return request.param


def outcome(executable, *inputs):
    """The results as lists, or the assertion's message."""
    try:
        return [result.tolist() for result in executable.run("main", inputs)]
    except pyre.InternalError:
        raise
    except pyre.Error as error:
        return error.message.partition("fails: ")[2] or error.message


LOOKUP = """
func.func @main(%table: tensor<5x3xf32>, %ids: tensor<Nxi64>) -> tensor<Nx3xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i64
  %five = arith.constant 5 : i64
  %n = tensor.dim %ids, %c0 : tensor<Nxi64>
  %wide = tensor.empty(%n) : tensor<?x3xf32>
  %empty = tensor.cast %wide : tensor<?x3xf32> to tensor<Nx3xf32>
  %rows = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]} ins(%ids : tensor<Nxi64>) outs(%empty : tensor<Nx3xf32>) {
  ^bb0(%id: i64, %unused: f32):
    %below = arith.cmpi slt, %id, %five : i64
    cf.assert %below, "too large"
    %above = arith.cmpi sge, %id, %zero : i64
    cf.assert %above, "negative"
    %i = arith.index_cast %id : i64 to index
    %j = linalg.index 1 : index
    %element = tensor.extract %table[%i, %j] : tensor<5x3xf32>
    linalg.yield %element : f32
  } -> tensor<Nx3xf32>
  return %rows : tensor<Nx3xf32>
}"""
TABLE = np.arange(15, dtype="f").reshape(5, 3)


@pytest.mark.parametrize("size", ["2", "?"])
def test_a_lookup_fails_and_goes_on_working(target, size, tmp_path):
    text = LOOKUP.replace("N", size)
    compiled = pyre.compile(text, target)
    compiled.save(tmp_path / "lookup.pyre")
    cached, loaded = pyre.compile(text, target), pyre.load(tmp_path / "lookup.pyre")
    for lookup in compiled, cached, loaded, pickle.loads(pickle.dumps(compiled)):
        found = [outcome(lookup, TABLE, ids) for ids in ([4, 99], [-1, 0], [-1, 5], [4, 1])]
        assert found == ["too large", "negative", "too large", [TABLE[[4, 1]].tolist()]]


def test_the_error_names_the_place(tmp_path):
    (path := tmp_path / "lookup.mlir").write_text(LOOKUP.replace("N", "1"))
    with pytest.raises(pyre.Error, match=r"negative\nnote: the assertion is at lookup.mlir:15:5$"):
        pyre.compile(path)(TABLE, [-1])


def test_a_target_needs_to_know_nothing_of_them():
    class Printing(Interpreter):
        accepts, pipeline = {"func", "linalg", "tensor", "scf", "arith"}, "linalg-core"

        def compile(self, module):
            return pyre.compile(str(module)).program

    lookup = pyre.Executable(build(pyre.parse(LOOKUP.replace("N", "1")), Printing(Printing.Options())))
    assert np.array_equal(lookup(TABLE, np.array([2])), TABLE[[2]])
    with pytest.raises(pyre.Error, match="too large"):
        lookup(TABLE, np.array([5]))


def test_each_pass_is_checked_across_the_lowering(caplog):
    def run(ids):
        return run_checked(pyre.parse(LOOKUP.replace("N", "?")), "main", [TABLE, ids], "", create_target("host"))

    assert np.array_equal(run(np.array([3, 0])), [TABLE[[3, 0]]])
    assert not caplog.text
    with pytest.raises(pyre.Error, match="too large"):
        run(np.array([3, 5]))


def function(arguments, result, body):
    numbers = "".join(f"%c{n} = arith.constant {n} : index  %i{n} = arith.constant {n} : i32\n" for n in (0, 1, 4))
    return f"func.func @main({arguments}) -> {result} {{ {numbers} {body}\n return %r : {result} }}"


def positive(value, message="not positive"):
    return f'{value}_ok = arith.cmpi sgt, {value}, %i0 : i32  cf.assert {value}_ok, "{message}"\n'


# It ends only from a number that is even and not negative, since it counts in 64 bits.
def countdown(start):
    return f"""%wide = arith.extsi {start} : i32 to i64
    %zero = arith.constant 0 : i64
    %two = arith.constant 2 : i64
    %end:2 = scf.while (%left = %wide, %count = %i0) : (i64, i32) -> (i64, i32) {{
      %more = arith.cmpi ne, %left, %zero : i64
      scf.condition(%more) %left, %count : i64, i32
    }} do {{
    ^bb0(%left: i64, %count: i32):
      %less = arith.subi %left, %two : i64
      %next = arith.addi %count, %i1 : i32
      scf.yield %less, %next : i64, i32
    }}
    """


V = "tensor<4xi32>"
# The arguments, the result and the body of a function, and what it gives for some inputs.
CASES = {
    "the first failure wins": (
        "%x: i32, %y: i32",
        "i32",
        positive("%x", "x") + positive("%y", "y") + "%r = arith.divsi %x, %y : i32",
        [((0, 0), "x"), ((1, 0), "y"), ((6, 2), [3])],
    ),
    "a branch that is not taken": (
        "%x: i32, %c: i1",
        "i32",
        f"scf.if %c {{ {positive('%x')} }} %r = arith.addi %x, %i1 : i32",
        [((0, False), [1]), ((0, True), "not positive")],
    ),
    "a switch": (
        "%x: i32, %k: index",
        "i32",
        f"%r = scf.index_switch %k -> i32 case 3 {{ {positive('%x')} scf.yield %x : i32 }}"
        " default { scf.yield %i4 : i32 }",
        [((0, 2), [4]), ((0, 3), "not positive"), ((7, 3), [7])],
    ),
    "blocks": (
        "%x: i32, %c: i1",
        "i32",
        f"cf.cond_br %c, ^check, ^end ^check: {positive('%x')} cf.br ^end ^end: %r = arith.addi %x, %x : i32",
        [((-1, False), [-2]), ((-1, True), "not positive")],
    ),
    "a later trip": (
        f"%v: {V}",
        "i32",
        f"%r = scf.for %i = %c0 to %c4 step %c1 iter_args(%sum = %i0) -> i32 {{ %x = tensor.extract %v[%i] : {V}\n"
        f"{positive('%x')} %next = arith.addi %sum, %x : i32  scf.yield %next : i32 }}",
        [(([1, 0, 1, 1],), "not positive"), (([1, 2, 3, 4],), [10])],
    ),
    "an endless for with it inside": (
        "%x: i32, %n: index",
        "i32",
        f"%r = scf.for %i = %c0 to %n step %c4 iter_args(%left = %x) -> i32 {{ {positive('%left')}"
        "%next = arith.subi %left, %i1 : i32  scf.yield %next : i32 }",
        [((3, 2**63 - 1), "not positive"), ((3, 9), [0]), ((0, 0), [0])],
    ),
    "an endless for after it": (
        "%x: i32, %n: index",
        "i32",
        positive("%x") + "%r = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> i32 {"
        "%next = arith.muli %y, %y : i32  scf.yield %next : i32 }",
        [((-3, 2**62), "not positive"), ((3, 2), [81])],
    ),
    "an endless while after it": (
        "%x: i32",
        "i32",
        positive("%x") + countdown("%x") + "%r = arith.addi %end#1, %i0 : i32",
        [((-1,), "not positive"), ((6,), [3])],
    ),
    "an endless while in a nest": (
        f"%v: {V}",
        V,
        f"%r = linalg.map ins(%v : {V}) outs(%v : {V}) (%x: i32, %y: i32) {{ {positive('%x')} {countdown('%x')}"
        "linalg.yield %end#1 : i32 }",
        [(([2, 4, -1, 2],), "not positive"), (([2, 4, 6, 2],), [[1, 2, 3, 1]])],
    ),
    "a nest whose result is not used": (
        f"%v: {V}",
        "i32",
        f"%u = linalg.map ins(%v : {V}) outs(%v : {V}) (%x: i32, %y: i32) {{ {positive('%y')} linalg.yield %x : i32 }}"
        "%r = arith.addi %i1, %i1 : i32",
        [(([1, 1, 1, 0],), "not positive"), (([1, 1, 1, 1],), [2])],
    ),
    "a nest without points": (
        "%x: i32, %v: tensor<0xi32>",
        "tensor<0xi32>",
        "%r = linalg.map ins(%v : tensor<0xi32>) outs(%v : tensor<0xi32>) (%a: i32, %b: i32) {"
        f"{positive('%x')} linalg.yield %a : i32 }}",
        [((0, np.zeros(0, "i")), [[]])],
    ),
    "a running total": (
        "%m: tensor<2x3xi32>, %start: tensor<2xi32>",
        "tensor<2xi32>",
        "%r = linalg.reduce ins(%m : tensor<2x3xi32>) outs(%start : tensor<2xi32>) dimensions = [1] (%x: i32, %t: i32)"
        f" {{ %sum = arith.addi %x, %t : i32  {positive('%sum')} linalg.yield %sum : i32 }}",
        [(([[1, 1, 1], [1, -2, 5]], [0, 0]), "not positive"), (([[1, 1, 1], [1, -2, 5]], [0, 2]), [[3, 6]])],
    ),
    "positions alone": (
        "%n: index",
        V,
        '%r = tensor.generate { ^bb0(%i: index): %ok = arith.cmpi ne, %i, %n : index  cf.assert %ok, "met"\n'
        f"tensor.yield %i4 : i32 }} : {V}",
        [((3,), "met"), ((4,), [[4] * 4])],
    ),
    "a forall": (
        f"%v: {V}",
        "i32",
        f"scf.forall (%i) in (4) {{ %x = tensor.extract %v[%i] : {V}  {positive('%x')} }}"
        "%r = arith.addi %i1, %i1 : i32",
        [(([1, 1, 0, 1],), "not positive"), (([1, 1, 1, 1],), [2])],
    ),
    "a witness that is not used": (
        "%c: i1",
        "i32",
        '%w = shape.cstr_require %c, "required"  %r = arith.addi %i1, %i1 : i32',
        [((False,), "required"), ((True,), [2])],
    ),
    "witnesses that are assumed": (
        "%c: i1, %d: i1",
        "i32",
        '%v = shape.cstr_require %c, "c"  %w = shape.cstr_require %d, "d"  %all = shape.assuming_all %v, %w\n'
        "%r = shape.assuming %all -> (i32) { shape.assuming_yield %i4 : i32 }",
        [((True, False), "d"), ((True, True), [4])],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_wherever_it_stands(name, target):
    *parts, runs = CASES[name]
    executable = pyre.compile(function(*parts), target, cache=False)
    assert [outcome(executable, *inputs) for inputs, _ in runs] == [want for _, want in runs]


@pytest.mark.parametrize(
    ("name", "fitting", "other", "message"),
    [("eq", [2, 3], [2, 1], "differ"), ("broadcastable", [1, 3], [3, 3], "do not broadcast")],
)
def test_constraints_on_sizes_that_are_data(name, fitting, other, message):
    sizes = "tensor<2xindex>"
    body = f"%w = shape.cstr_{name} %a, %b : {sizes}, {sizes}  %r = arith.addi %i1, %i1 : i32"
    executable = pyre.compile(function(f"%a: {sizes}, %b: {sizes}", "i32", body))
    assert [outcome(executable, [2, 3], b) for b in (fitting, other)] == [[2], f"the shapes {message}"]


SUM = "iter_args(%y = %c0) -> index { %z = arith.addi %y, %i : index  scf.yield %z : index }"


@pytest.mark.parametrize(
    ("body", "want", "message"),
    [
        (f"%r = scf.for %i = %c0 to %c4 step %n {SUM}", 6, "needs a positive step"),
        ("%r = tensor.dim %m, %n : tensor<2x3xi32>", 3, "dimension"),
        (
            "%p = tensor.pad %m low[0, %n] high[0, 0] { ^bb0(%i: index, %j: index): tensor.yield %i4 : i32 }"
            " : tensor<2x3xi32> to tensor<2x4xi32>  %e = tensor.extract %p[%c0, %c0] : tensor<2x4xi32>\n"
            "%r = arith.index_cast %e : i32 to index",
            4,
            "tensor.pad .*give",
        ),
    ],
)
def test_data_that_an_op_does_not_take(body, want, message, target):
    executable, m = (
        pyre.compile(function("%n: index, %m: tensor<2x3xi32>", "index", body), target),
        np.eye(2, 3, 0, "i"),
    )
    with pytest.raises(pyre.Error, match=message):
        executable(-1, m)
    assert executable(1, m) == want


def test_a_failed_call_leaves_the_state(target):
    body = "%old = ml_program.global_load @sum : i32  %r = arith.addi %old, %x : i32\n"
    body += "ml_program.global_store @sum = %r : i32\n" + positive("%x")
    text = "ml_program.global private mutable @sum(10 : i32) : i32\n" + function("%x: i32", "i32", body)
    executable = pyre.compile(text, target)
    assert [outcome(executable, x) for x in (1, -5, 2)] == [[11], "not positive", [13]]


def test_dynamic_shapes_are_lowered_as_they_are():
    text = LOOKUP.replace("N", "?").replace("tensor<?x3x", "tensor<?x?x").replace("(%n)", "(%n, %m)")
    lowered = transformed(text.replace("%ids: ", "%m: index, %ids: "), "lower-assertions")
    assert "cf.assert" not in str(lowered)
    lookup = pyre.compile(str(lowered), "interpreter")
    assert [outcome(lookup, TABLE, m, [5]) for m in (2, 0)] == ["too large", [[[]]]]
    assert outcome(lookup, TABLE, 2, [1]) == [[[3, 4]]]


def test_assertions_can_be_added_after_others_are_lowered():
    lowered = transformed(function(*CASES["the first failure wins"][:3]), "lower-assertions")
    head, _, tail = str(lowered).rpartition("return")
    added = '%differ = arith.cmpi ne, %arg0, %arg1 : i32  cf.assert %differ, "equal"'
    executable = pyre.compile(f"{head.removesuffix('func.')} {added} return {tail}")
    assert [outcome(executable, *inputs) for inputs in ((0, 1), (2, 2), (4, 2))] == ["x", "equal", [2]]
