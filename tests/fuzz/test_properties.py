"""For any program, printing then parsing is the identity, and a pass keeps it valid and keeps its results."""

import re
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import pyre
from common import transformed
from core.programs import refusal
from fuzz.families import (
    anything,
    convolution,
    draws,
    elementwise,
    exported,
    factorization,
    shapes,
    sizes,
    small_dialects,
    softmax,
    tosa_graph,
    tosa_op,
)
from pyre.debug.check import Checker
from pyre.driver.stages import prepare
from pyre.ir import Constant
from pyre.passes import PassManager
from pyre.passes.cse import structure
from pyre.plugin import Entry
from pyre.registry import registry
from pyre.target import create_target
from pyre.text import print_op
from pyre_codegen.kernel.weights import Derived

OURS = {"pyre-core", *(f"pyre-plugin-{path.name}" for path in (Path(__file__).parents[2] / "plugins").iterdir())}
PASSES = [
    record.name
    for plugin in registry().plugins
    for record in plugin.provides["passes"]
    if plugin.name in OURS and isinstance(record, Entry)
]
OPTIONS = {"x86": {"cpu": "haswell"}, "riscv32": {}, "spirv": {}}

LINALG = "tosa-to-linalg,stablehlo-to-linalg"
KERNELS = f"{LINALG},linalg-to-kernels"
BUFFERS = f"{KERNELS},complex-to-real,kernel-bufferize"
floats = elementwise("f32 f64", "math.exp math.tanh math.sin math.floor", "arith.addf arith.divf arith.maximumf")
# The passes that come first, programs that some others must change, and those others. The rest get any program.
WORK = [
    ("", exported, "canonicalize cse dce symbol-dce inline refine-shapes"),
    ("", exported, "sdy-remove-sharding chlo-legalize-to-stablehlo stablehlo-flatten-tuples"),
    ("", anything(), "stablehlo-to-linalg"),
    ("", factorization(), "stablehlo-decompose"),
    ("", small_dialects, "lift-cf-to-scf lower-assertions remove-assertions lower-affine lower-ml-program"),
    ("", small_dialects, "linalg-generalize-named-ops convert-elementwise-to-linalg"),
    ("stablehlo-decompose", draws, "lower-random"),
    ("", shapes, "convert-shape-to-std"),
    ("", tosa_graph(), "tosa-attach-target tosa-infer-shapes tosa-layerwise-constant-fold tosa-reduce-transposes"),
    ("", tosa_op("transpose_conv2d"), "tosa-optional-decompositions"),
    ("", tosa_op(), "tosa-to-linalg"),
    ("", softmax(sizes, sizes), "linalg-to-core"),
    (f"{LINALG},linalg-core", anything(), "kernel-fuse"),
    (KERNELS, anything(), "kernel-bufferize"),
    (KERNELS, softmax(st.just(8), st.integers(8192, 8200)), "kernel-spread-reductions"),
    (BUFFERS, anything(), "spirv-outline"),
    (BUFFERS, softmax(st.integers(2, 9), st.integers(2, 9)), "kernel-tile kernel-plan"),
    (BUFFERS, softmax(st.sampled_from([64, 128]), st.integers(32, 48)), "kernel-group"),
    (BUFFERS, softmax(st.integers(1, 2), st.integers(8, 12)), "kernel-wide-sums"),
    (KERNELS, convolution("f32", 32, 32, [12, 18]), "kernel-winograd"),
    (KERNELS, convolution("f32", 8, 8, range(3, 9)) | convolution("i8", 8, 8, range(3, 9)), "kernel-pack"),
    (KERNELS, convolution("i8", 32, 4, range(9, 13)), "kernel-unpad"),
    (KERNELS, convolution("f32", 32, 1, range(33, 37)), "kernel-peel"),
    (KERNELS, convolution("i8", 8, 8, range(6, 12)), "kernel-fold-zero-points"),
    (BUFFERS, tosa_op("gather") | tosa_op("scatter"), "kernel-index-to-i64"),
    (BUFFERS, tosa_op("rescale"), "kernel-bound-shifts"),
    (KERNELS, elementwise("complex<f32> complex<f64>", "stablehlo.sqrt", "stablehlo.divide"), "complex-to-real"),
    (BUFFERS, floats, "math-polynomial-approximation math-fixed-point arith-fast-min-max"),
    (BUFFERS, elementwise("f32 f64", "", "arith.addf arith.mulf arith.divf"), "arith-soft-float"),
    (BUFFERS, elementwise("f16 bf16 f8E4M3FN", "", "arith.addf arith.mulf"), "arith-emulate-unsupported-floats"),
    (BUFFERS, elementwise("i64", "", "arith.divsi arith.remui"), "arith-soft-division"),
    (f"{BUFFERS},math-polynomial-approximation", elementwise("f32", "math.sin"), "spirv-extended-products"),
]
WORK_OF = {name: (before, programs) for before, programs, names in WORK for name in names.split()}


def examples(count):
    """A seed does not shrink to a smaller program; `pyre reduce` does that."""
    return settings(max_examples=count, phases=[Phase.generate])


def manager(target="x86"):
    return PassManager(create_target(target, **OPTIONS[target]))


def checked(module, inputs, target="x86"):
    """It verifies the module after each pass, and compares its results within the documented tolerances."""
    passes = manager(target)
    passes.observers.append(Checker(module, inputs={"main": inputs}))
    return passes


def assert_reads_back(module):
    for op in module.walk():  # a weight that is laid out lazily equals only one that is made in the same way
        if isinstance(weight := op.attrs.get("value"), Derived):
            op.attrs["value"] = Constant(weight.array, weight.type)
    for generic in (False, True):
        again = pyre.parse(print_op(module, generic=generic))
        assert print_op(again, generic=True) == print_op(module, generic=True)
        assert structure(again, {}) == structure(module, {}) or any(op.successors for op in module.walk())


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_keeps_a_program_valid_and_its_results(name, caplog):
    before, programs = WORK_OF.get(name, ("", anything() | tosa_op()))
    changed = []

    @examples(3)
    @given(programs)
    def check(program):
        module = pyre.parse(program[0])
        manager().run(module, before)
        text = str(module)
        checked(module, program[1]).run(module, name)
        assert_reads_back(module)
        changed.append(str(module) != text)

    check()
    assert any(changed) or name not in WORK_OF
    assert "not checked" not in caplog.text


@pytest.mark.parametrize("target", OPTIONS)
@examples(6)
@given(anything() | tosa_op())
def test_each_stage_of_a_target_has_the_same_results_and_reads_back(target, program):
    module = pyre.parse(program[0])
    assert_reads_back(module)
    passes = checked(module, program[1], target)
    prepare(module, passes.target, passes)
    assert_reads_back(module)


@examples(8)
@given(anything() | tosa_op() | exported | small_dialects, st.permutations(PASSES))
def test_passes_in_any_order_refuse_a_program_or_leave_it_valid(program, order):
    module, passes = pyre.parse(program[0]), manager()
    for name in order:
        try:
            passes.run(attempt := module.clone(), name)
        except pyre.Error as error:
            assert not isinstance(error, pyre.InternalError), error
        else:
            module = attempt
    assert_reads_back(module)


@pytest.mark.parametrize(
    ("program", "name"),
    [
        ("%y = arith.addf %x, %x : !t return %y : !t", "spirv-outline"),
        ("kernel.group 2 { ^bb0(%i: index): kernel.yield } return %x : !t", "spirv-outline"),
        ("kernel.group 2 { ^bb0(%i: index): kernel.yield } return %x : !t", "kernel-index-to-i64"),
        ("%y = tensor.cast %x : !t to tensor<*xf32> return %y : tensor<*xf32>", "kernel-bufferize"),
    ],
)
def test_a_pass_that_is_out_of_its_place_says_so(program, name):
    text = f"!t = tensor<4xf32> func.func @main(%x: !t) -> {program.split()[-1]} {{ {program} }}"
    assert re.search("after kernel-bufferize|a static shape", refusal(transformed, text, name))


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_can_meet_a_function_without_a_body(name):
    text = """func.func private @outside(index) -> index
    func.func @main(%i: index) -> index { %0 = call @outside(%i) : (index) -> index return %0 : index }"""
    try:
        manager().run(module := pyre.parse(text), name)
    except pyre.Error as error:
        assert not isinstance(error, pyre.InternalError), error
    else:
        assert module.symbol("outside")
