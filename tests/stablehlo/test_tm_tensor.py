"""torch-mlir's tm_tensor, in the interpreter and compiled, against numpy."""

import numpy as np
import pytest

import pyre
from common import symbolic_executable, tensor

RNG = np.random.default_rng(0)
ELEMENTS = {"float32": "f32", "int32": "i32", "int64": "i64", "bool": "i1"}


def normal(*shape):
    return RNG.standard_normal(shape).astype("float32")


def program(head, inputs, outputs, body="", dynamic=False):
    """One op on the function's arguments. With `dynamic`, every size above 2 is left open."""

    def type_of(x):
        return tensor(["?" if dynamic and n > 2 else n for n in x.shape], ELEMENTS[x.dtype.name])

    types = [type_of(x) for x in (*inputs, *outputs)]
    results, count = ", ".join(types[len(inputs) :]), len(inputs)
    groups = [("ins", range(count)), ("outs", range(count, len(types)))]
    operands = " ".join(
        f"{word}({', '.join(f'%x{i}' for i in at)} : {', '.join(types[i] for i in at)})" for word, at in groups if at
    )
    names = ", ".join(f"%r{i}" for i in range(len(outputs)))
    return f"""func.func @main({", ".join(f"%x{i}: {type}" for i, type in enumerate(types))}) -> ({results}) {{
      %half = arith.constant 0.5 : f32
      {names} = tm_tensor.{head} {operands} {body} -> {results}
      return {names} : {results} }}"""


def body(lines, type="f32", more=""):
    return f"{{ ^bb0(%a: f32, %b: f32{more}): {lines} tm_tensor.yield %c : {type} }}"


@pytest.fixture(params=["interpreter", "static", "dynamic"])
def check(request):
    def check(head, inputs, outputs, body, *wanted):
        text = program(head, inputs, outputs, body, request.param == "dynamic")
        assert str(pyre.parse(str(pyre.parse(text)))) == str(pyre.parse(text))
        executable = symbolic_executable(text, "interpreter" if request.param == "interpreter" else "host")
        for got, want in zip(executable.run("main", [*inputs, *outputs]), wanted, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)

    return check


def test_running_sum(check):
    x = normal(3, 40)
    head, adds = "scan dimension(1) inclusive(true)", body("%c = arith.addf %a, %b : f32")
    check(head, [x], [x * 0, normal(3)], adds, x.cumsum(1), x.sum(1))


def test_exclusive_scan_with_any_body(check):
    x, totals = normal(5, 3), [normal(3)]
    for row in x[:-1]:
        totals.append(totals[-1] * 0.5 - row)
    decays = body("%h = arith.mulf %a, %half : f32 %c = arith.subf %h, %b : f32")
    check("scan dimension(0) inclusive(false)", [x], [x * 0, totals[0]], decays, totals, totals[-1])


def test_scatter_of_rows_with_a_repeated_and_a_wrong_index(check):
    whole, rows, at = normal(5, 3), normal(4, 3), np.array([[1], [4], [1], [5]], "int32")
    want = whole.copy()
    np.subtract.at(want, at[:3, 0], rows[:3])
    head = "scatter {dimension_map = array<i64: 0>} unique_indices(false)"
    check(head, [rows, at], [whole], body("%c = arith.subf %b, %a : f32"), want)


def test_scatter_of_elements_by_swapped_coordinates(check):
    whole, items, at = normal(4, 5), normal(3, 1, 1), np.array([[4, 0], [2, 3], [0, 0]])
    want = whole.copy()
    want[at[:, 1], at[:, 0]] = items.ravel()
    head = "scatter {dimension_map = array<i64: 1, 0>} unique_indices(true)"
    check(head, [items, at], [whole], "{ ^bb0(%a: f32, %b: f32): tm_tensor.yield %a : f32 }", want)


@pytest.mark.parametrize("predicate", ["ole", "olt"])
def test_sort_is_stable(check, predicate):
    x = normal(9, 3).round()
    compares = body(f"%c = arith.cmpf {predicate}, %a, %b : f32", "i1", ", %i: i64, %j: i64")
    check("sort dimension(0)", [], [x, np.indices(x.shape)[0]], compares, np.sort(x, 0), x.argsort(0, kind="stable"))


def test_top_k(check):
    x = normal(3, 9).round()
    x[0, 1:] = -np.inf
    outputs = [np.full((3, 4), -np.inf, "float32"), np.zeros((3, 4), "int32")]
    order, compares = (-x).argsort(1, kind="stable")[:, :4], body("%c = arith.cmpf ogt, %a, %b : f32", "i1")
    check("topk dimension(1)", [x], outputs, compares, np.take_along_axis(x, order, 1), order)


@pytest.mark.parametrize(("attrs", "scale"), [("", 0.5), ("{scale = 0.1 : f64}", 0.1)])
def test_attention_with_a_row_that_is_masked_whole(check, attrs, scale):
    query, keys, values, mask = normal(2, 3, 4), normal(2, 5, 4), normal(2, 5, 6), np.tri(3, 5, -1, bool)
    powers = np.exp(query @ keys.swapaxes(1, 2) * scale) * mask
    want = powers / (powers.sum(-1, keepdims=True) + 1e-30) @ values
    check(f"attention {attrs}", [query, keys, values, np.stack([mask, mask])], [normal(2, 3, 6)], "", want)


@pytest.mark.parametrize(
    ("head", "inputs", "outputs", "message"),
    [
        ("scan dimension(2) inclusive(true)", [(3, 4)], [(3, 4), (3,)], "works along dimension 2"),
        ("scan dimension(0) inclusive(true)", [(3, 4)], [(3, 4), (3,)], "needs its accumulator to be tensor<4xf32>"),
        ("scan dimension(0) inclusive(true)", [(3, 4)], [(3, 4)], "1 in `ins` and 2 in `outs`, not 1 and 1"),
        ("scatter {dimension_map = array<i64: 0>} unique_indices(true)", [(2,), (2, 1)], [(3,)], "needs integers"),
        ("sort dimension(0)", [], [(3,)], r"yields \(f32\), but it must yield \(i1\)"),
    ],
)
def test_invalid_ops(head, inputs, outputs, message):
    arrays = [[normal(*shape) for shape in shapes] for shapes in (inputs, outputs)]
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(program(head, *arrays, body("%c = arith.addf %a, %b : f32")))
