"""The dialect's verifiers, and its text under mutation."""

import random
import re
from pathlib import Path

import pytest

import pyre
from pyre.passes import PassManager
from pyre.text import print_op
from pyre_spirv.binary import serialize

TEXTS = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.mlir"))]
ARGUMENTS = "%i: i32, %f: f32, %v: vector<2xf32>, %p: !spirv.ptr<!spirv.struct<(f32, i32)>, Function>"
STRUCT = "!spirv.ptr<!spirv.struct<(f32, i32)>, Function>"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%0 = spirv.IAdd %f, %f : f32", "needs 'a' to be an integer"),
        ('%0 = "spirv.FAdd"(%f, %v) : (f32, vector<2xf32>) -> f32', "needs 'b' to be f32, not vector<2xf32>"),
        ("%0 = spirv.Bitcast %v : vector<2xf32> to i32", "needs another type of as many bits"),
        ("%0 = spirv.CompositeExtract %v[2 : i32] : vector<2xf32>", "the index 2 is out of range"),
        ("%0 = spirv.CompositeConstruct %f, %v : (f32, vector<2xf32>) -> vector<4xf32>", "cannot make vector<4xf32>"),
        (f"%0 = spirv.AccessChain %p[%i] : {STRUCT}, i32 -> !spirv.ptr<f32, Function>", "needs a constant index"),
        ('%0 = spirv.Load "Function" %p ["Aligned"] : !spirv.struct<(f32, i32)>', "needs 'alignment'"),
        ("%0 = spirv.Constant [1 : i32] : !spirv.array<2 x i32>", "its value is not a !spirv.array<2 x i32>"),
        ("%0 = spirv.Undef : !spirv.array<2 x vector<5xf32>>", "SPIR-V has no type vector<5xf32>"),
        ("%0 = spirv.Variable : !spirv.ptr<f32, Workgroupe>", "did you mean 'Workgroup'"),
        ("%0 = spirv.mlir.addressof @nothing : !spirv.ptr<f32, Input>", "@nothing, which is not a spirv.GlobalV"),
        ("spirv.FunctionCall @f() : () -> ()", "has the type () -> (), but @f has"),
        ("spirv.ReturnValue %f : f32\n^next:", "returns [f32] from a function that gives []"),
        ("spirv.Branch ^next(%f : f32)\n^next:", "passes [f32] to a block that takes []"),
        ("spirv.Switch %i : i32, [default: ^a, 1: ^a, 1: ^a]\n^a:", "needs distinct literals"),
        ("spirv.mlir.loop { spirv.Branch ^a\n^a: spirv.mlir.merge }", "a header, a continue block and a merge block"),
    ],
)
def test_an_invalid_op_is_a_diagnostic(body, message):
    with pytest.raises(pyre.Error, match=re.escape(message)):
        pyre.parse(f'spirv.module Logical GLSL450 {{ spirv.func @f({ARGUMENTS}) "None" {{ {body}\nspirv.Return }} }}')


@pytest.mark.parametrize(
    "text",
    [
        'spv.module "Logical" "GLSL450" {} attributes {extensions = ["a b"]}',
        'spv.module "Logical" "GLSL450" {} attributes {extensions = [""]}',
        "spirv.module Logical GLSL450 requires #spirv.vce<v1.0, [Shader], [a.b]> {}",
    ],
)
def test_an_extension_needs_a_name_that_a_text_and_a_binary_can_both_hold(text):
    with pytest.raises(pyre.Error, match="is not the name of an extension"):
        pyre.parse(text)


@pytest.mark.parametrize("text", TEXTS, ids=["current", "old"])
def test_the_generic_form_reads_back(text):
    module = pyre.parse(text)
    assert str(pyre.parse(print_op(module, generic=True))) == str(module)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("text", TEXTS, ids=["current", "old"])
def test_a_mutated_module_never_gives_an_internal_error(text, generic):
    tokens, rng, refused = (
        re.findall(r"[%^@#!]?[\w.]+|\s+|.", print_op(pyre.parse(text), generic=generic)),
        random.Random(1),
        0,
    )
    for _ in range(60):
        at = rng.choice([i for i, token in enumerate(tokens) if token.strip()])
        alike = [
            token for token in tokens if token[0] == tokens[at][0] or token[0].isalnum() == tokens[at][0].isalnum()
        ]
        try:
            module = pyre.parse("".join([*tokens[:at], rng.choice(["", *alike]), *tokens[at + 1 :]]))
            PassManager().run(module, "canonicalize")
            serialize(module)
        except pyre.Error as error:
            assert not isinstance(error, pyre.InternalError), error
            refused += 1
    assert refused > 20
