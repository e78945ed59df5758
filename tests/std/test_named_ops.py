"""Each named linalg op computes what the generic that MLIR makes of it computes."""

import numpy as np
import pytest

import pyre
from common import tensor
from pyre.ir import AffineMap
from pyre.passes import PassManager
from pyre.runtime.arrays import difference, random_inputs
from pyre.text import print_op
from pyre_std.dialects.linalg import LoopNest, linalg
from pyre_std.dialects.linalg.contractions import CONTRACTIONS
from pyre_std.dialects.linalg.elementwise import FUNCTIONS, Arithmetic
from pyre_std.dialects.linalg.windows import Windowed


def function(name, inputs, output, head=""):
    arguments = ", ".join(f"%a{i}: {type}" for i, type in enumerate([*inputs, output]))
    ins = f"{', '.join(f'%a{i}' for i in range(len(inputs)))} : {', '.join(inputs)}"
    op = f"linalg.{name} {head} ins({ins}) outs(%a{len(inputs)} : {output}) -> {output}"
    return f"({arguments}) -> {output} {{\n  %0 = {op}\n  return %0 : {output}\n}}"


def contractions():
    for name, _, loops, operands in [*CONTRACTIONS, ("dot", None, "k", "k k ")]:
        if loops:
            a, b, c = ([2 + loops.index(letter) for letter in letters] for letters in operands.split(" "))
            zeros = ["i32", "i32"] if name.startswith("quantized") else []
            yield function(name, [tensor(a, "i8"), tensor(b, "i16"), *zeros], tensor(c, "i32"))
    square = "tensor<3x3xi8>"
    yield function("matmul", [square] * 2, "tensor<3x3xf32>", "{cast = #linalg.type_fn<cast_unsigned>}")
    yield function("matmul", ["tensor<3x3xi1>"] * 2, "tensor<3x3xi1>")
    maps = f"indexing_maps = [{', '.join(str(AffineMap.select(3, dims)) for dims in [(2, 0), (2,), (0, 1)])}]"
    for name in ("matmul", "contract"):
        yield function(name, [square, "tensor<3xi8>"], square, maps)


def windows():
    sizes = {"n": 2, "c": 3, "f": 4, "g": 5, "m": 2}
    for name, kind in linalg.ops.items():
        if issubclass(kind, Windowed):
            rank = sum(letter in "dhw" for letter in kind.layout[0])
            strides, dilations = f"dense<{[2, 1, 3][:rank]}>", f"dense<{[1, 3, 2][:rank]}>"
            head = f"{{strides = {strides} : vector<{rank}xi64>, dilations = {dilations} : tensor<{rank}xi64>}}"
            spatial = [{"d": 9, "h": 9, "w": 9}, {"d": 2, "h": 3, "w": 2}, {"d": 2, "h": 2, "w": 3}]
            a, b, c = ([(sizes | more)[letter] for letter in letters] for letters, more in zip(kind.layout, spatial))
            inputs = [tensor(a, "i8"), tensor(b, "i8"), *["i32"] * (kind.arity - 2)]
            yield function(name, inputs, tensor(c, "i32"), head if "_" in name[5:] else "")


def elementwise():
    for kind, (arity, floats, _) in FUNCTIONS.items():
        for type in ["tensor<2x9xf32>"] * ("unsigned" not in kind) + ["tensor<2x9xi8>"] * (not floats):
            inputs = ["tensor<2x9xi1>", type, type] if arity == 3 else [type] * arity
            yield function("elementwise", inputs, type, f"kind=#linalg.elementwise_kind<{kind}>")
            name = kind.removesuffix("_signed")
            if issubclass(linalg.ops.get(name, object), Arithmetic):
                yield function(name, inputs, type)
    yield function("fill_rng_2d", ["f64", "f64", "i32"], "tensor<3x4xf64>")
    for source, target in [("i1", "i8"), ("i1", "f32"), ("i8", "i1"), ("i8", "f16"), ("f32", "i8"), ("i8", "i64")]:
        for cast in ("signed", "unsigned"):
            head = f"{{cast = #linalg.type_fn<cast_{cast}>}}"
            yield function("copy", [tensor([9], source)], tensor([9], target), head)


def program(family):
    return "\n".join(f"func.func @f{i}{text}" for i, text in enumerate(family()))


def assert_same_results(got, want):
    got, want = pyre.compile(got, "interpreter"), pyre.compile(want, "interpreter")
    for name, signature in want.functions.items():
        inputs = random_inputs(signature.inputs)
        assert not difference(got.run(name, inputs)[0], want.run(name, inputs)[0]), f"@{name}: {signature}"


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("family", [contractions, windows, elementwise])
def test_agrees_with_mlir(family, generic, mlir_opt):
    module = pyre.parse(program(family))
    assert_same_results(module, mlir_opt(print_op(module, generic=generic), "--linalg-generalize-named-ops"))


@pytest.mark.parametrize("family", [contractions, windows, elementwise])
def test_generalizing_keeps_the_results(family):
    module = pyre.parse(program(family))
    PassManager().run(module, "linalg-generalize-named-ops")
    assert {op.name for op in module.walk() if isinstance(op, LoopNest)} == {"linalg.generic"}
    assert_same_results(module, program(family))


def test_convolution_by_hand():
    head = "{strides = dense<2> : tensor<1xi64>, dilations = dense<3> : tensor<1xi64>}"
    text = function("conv_1d_nwc_wcf", ["tensor<1x8x1xi32>", "tensor<2x1x1xi32>"], "tensor<1x3x1xi32>", head)
    arrays = np.arange(8).reshape(1, 8, 1), np.array([10, 1]).reshape(2, 1, 1), np.full((1, 3, 1), 100)
    got = pyre.compile(f"func.func @main{text}", "interpreter")(*(array.astype(np.int32) for array in arrays))
    assert got.ravel().tolist() == [103, 125, 147]
