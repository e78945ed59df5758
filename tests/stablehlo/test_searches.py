"""Argmax and argmin, which are lowered to two reductions, and reducers that only look alike."""

import numpy as np
import pytest

import pyre
from pyre.passes import PassManager

SEARCH = """func.func @main(%x: tensor<6x40xT>) -> tensor<6xi32> {
  %at = stablehlo.iota dim = 1 : tensor<6x40xi32>
  %start = stablehlo.constant dense<INITIAL> : tensor<T>
  %first = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = stablehlo.reduce(%x init: %start), (%at init: %first) across dimensions = [1]
    : (tensor<6x40xT>, tensor<6x40xi32>, tensor<T>, tensor<i32>) -> (tensor<6xT>, tensor<6xi32>)
  reducer(%a: tensor<T>, %b: tensor<T>) (%i: tensor<i32>, %j: tensor<i32>) {
    %wins = stablehlo.compare WINS, %a, %b : (tensor<T>, tensor<T>) -> tensor<i1>
    %nan = stablehlo.compare NE, %a, %a : (tensor<T>, tensor<T>) -> tensor<i1>
    %keeps = stablehlo.or %wins, %nan : tensor<i1>
    %same = stablehlo.compare EQ, %a, %b : (tensor<T>, tensor<T>) -> tensor<i1>
    %before = stablehlo.compare LT, %i, %j : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %ties = stablehlo.and %same, %before : tensor<i1>
    %stays = stablehlo.or %keeps, %ties : tensor<i1>
    %value = stablehlo.select %keeps, %a, %b : tensor<i1>, tensor<T>
    %index = stablehlo.select %stays, %i, %j : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<T>, tensor<i32>
  }
  return %r#1 : tensor<6xi32>
}"""
STARTS = {  # for argmax, and for argmin
    "f32": ("0xFF800000", "0x7F800000"),
    "bf16": ("0xFF80", "0x7F80"),
    "i32": ("-2147483648", "2147483647"),
    "ui8": ("0", "255"),
}


def search(type="f32", wins="GT"):
    text = SEARCH.replace("T>", f"{type}>")
    return text.replace("INITIAL", STARTS[type][wins == "LT"]).replace("WINS", wins)


def rows(text):
    """With ties, zeros of both signs, NaNs, and nothing but one extreme of the type."""
    type = pyre.parse(text).functions[0].function_type.inputs[0]
    x = np.random.default_rng(1).integers(0, 5, (6, 40)).astype(type.dtype)
    if type.is_float:
        x[0], x[1], x[2], x[2, 7:] = -np.inf, np.inf, -0.0, 0.0
        x[3, [5, 11, 38]] = np.inf, np.nan, np.nan
    else:
        x[0], x[1] = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    x[4, 39] = 9
    return x


def is_split(text, before=""):
    module = pyre.parse(text)
    PassManager().run(module, f"{before}stablehlo-to-linalg")
    return str(module).count('"reduction"') == 2


@pytest.mark.parametrize("wins", ["GT", "LT"])
@pytest.mark.parametrize("type", STARTS)
def test_a_search_finds_the_first_extreme_or_nan(type, wins):
    text = search(type, wins)
    x = rows(text)
    want = (np.argmax if wins == "GT" else np.argmin)(x.astype(np.float64), 1)
    assert is_split(text)
    assert is_split(text, "canonicalize{fold-broadcasts},")
    np.testing.assert_array_equal(pyre.compile(text)(x), want)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0xFF800000", "9.5"),
        ("dense<0>", "dense<77>"),
        ("dim = 1", "dim = 0"),
        ("stablehlo.iota dim = 1", "stablehlo.constant dense<3>"),
        ("LT, %i, %j", "GT, %i, %j"),
        ("GT, %a, %b", "GT, %a, %b, TOTALORDER"),
        ("NE, %a, %a", "NE, %b, %b"),
    ],
)
def test_another_reducer_keeps_its_meaning(old, new):
    text = search().replace(old, new)
    x = rows(text)
    assert not is_split(text)
    np.testing.assert_array_equal(pyre.compile(text)(x), pyre.compile(text, "interpreter")(x))


RESPELLED = """%older = stablehlo.compare LE, %b, %a : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %value = stablehlo.maximum %a, %b : tensor<i32>
    %index = stablehlo.select %older, %i, %j : tensor<i1>, tensor<i32>
    """


def test_another_spelling_is_a_search_too():
    text = search("i32")
    text = text[: text.index("%wins")] + RESPELLED + text[text.index("stablehlo.return") :]
    assert is_split(text)
    np.testing.assert_array_equal(pyre.compile(text)(x := rows(text)), x.argmax(1))
