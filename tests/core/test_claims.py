"""Targets that claim part of a program."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyre
from pyre.plugin import Entry, hookimpl
from pyre.registry import registry
from pyre.runtime.interpreted import Interpreter
from pyre.target import TargetOptions
from pyre.testing import TargetConformance, assert_matches_interpreter, run_command

T = "tensor<4xi32>"
X = np.arange(4, dtype=np.int32)


@dataclass(frozen=True)
class PickyOptions(TargetOptions):
    ops: tuple[str, ...] = ("tosa.add",)


class Picky(Interpreter):
    name, Options, accepts, rest = "picky", PickyOptions, frozenset({"func", "tosa", "stablehlo"}), "host"

    def claims(self, op):
        return op.name in self.options.ops or "*" in self.options.ops or "it is <not> on the list"


class Slow(Picky):
    name, rest = "slow", "interpreter"


class Wrong(Slow):
    name, pipeline = "wrong", "add-to-sub"


class Nests(Interpreter):
    name, Options, accepts, rest = "nests", TargetOptions, frozenset({"func", "linalg", "arith", "math"}), "host"
    before_claims = "linalg-generalize-named-ops"

    def claims(self, op):
        return op.name == "linalg.generic"


class First(Interpreter):
    name, Options, accepts, rest = "first", TargetOptions, frozenset({"func", "tosa"}), "slow"

    def claims(self, op):
        return op.name == "tosa.abs"


class Endless(Picky):
    name = rest = "endless"


def add_to_sub(module):
    for op in module.walk():
        if op.name == "tosa.add":
            op.replace([pyre.ir.Builder.before(op)("tosa.sub", *op.operands, type=op.result.type)])


class Hooks:
    @hookimpl
    def pyre_targets(self):
        return [Entry(kind.name, f"{__name__}:{kind.__name__}") for kind in (Picky, Slow, Wrong, Nests, First, Endless)]

    @hookimpl
    def pyre_passes(self):
        return [Entry("add-to-sub", f"{__name__}:add_to_sub")]


@pytest.fixture(autouse=True, scope="module")
def plugin():
    with registry().including(Hooks()):
        yield


def program(steps, results=None, type=T):
    """Each step is an op's name and its operands' numbers. The argument is number 0."""
    lines = [
        f"%v{i} = tosa.{name} {', '.join(f'%v{n}' for n in used)} : ({', '.join([type] * len(used))}) -> {type}"
        for i, (name, *used) in enumerate(steps, 1)
    ]
    results = results or [len(steps)]
    types, body = ", ".join([type] * len(results)), "\n".join(lines)
    returned = ", ".join(f"%v{n}" for n in results)
    return f"func.func @main(%v0: {type}) -> ({types}) {{\n{body}\nreturn {returned} : {types} }}"


AROUND = [("add", 0, 0), ("abs", 1), ("add", 1, 2)]  # a path leaves the first sum, and comes back to the second


def test_ops_that_a_path_leads_out_of_and_back_to_are_two_regions():
    executable = pyre.compile(program(AROUND), "picky")
    assert executable(X).tolist() == (4 * X).tolist()
    assert executable.claims.splitlines() == [
        "picky takes 2 ops, in 2 regions",
        "  picky_0: tosa.add (line 2)",
        "  picky_1: tosa.add (line 4)",
        f"{pyre.compile(program(AROUND)).target.name} gets 1 op",
        "  it is <not> on the list: tosa.abs (line 3)",
    ]
    assert pyre.compile(program(AROUND), "picky").claims == executable.claims  # from the cache


def test_a_region_reaches_past_ops_that_only_stand_between():
    steps = [("add", 0, 0), ("abs", 0), ("add", 1, 2), ("abs", 1), ("add", 3, 3), ("sub", 4, 5)]
    assert "takes 3 ops, in 1 region\n" in pyre.compile(program(steps), "slow").claims


@given(
    st.lists(st.tuples(st.sampled_from(["add", "sub", "maximum"]), *[st.integers(0, 99)] * 2), min_size=1, max_size=12)
)
@settings(max_examples=20)
def test_any_graph_gives_the_same_results(drawn):
    steps = [(name, a % i, b % i) for i, (name, a, b) in enumerate(drawn, 1)]
    assert_matches_interpreter(program(steps, [*range(0, len(steps), 3), len(steps)]), target="slow")


def test_each_result_is_a_new_array():
    results = pyre.compile(program(AROUND, [0, 1, 1]), "slow")(X)
    assert not any(np.shares_memory(a, b) for i, a in enumerate(results) for b in (X, *results[:i]))


def test_it_is_saved_and_loaded_with_the_options_of_both(tmp_path):
    executable = pyre.compile(program(AROUND), "picky", ops="tosa.abs", threads=1)
    executable.save(path := tmp_path / "split.pyre")
    for loaded in (pyre.load(path, threads=2), pickle.loads(pickle.dumps(executable))):
        assert loaded(X).tolist() == (4 * X).tolist() and "picky_0: tosa.abs" in loaded.claims
    with pytest.raises(pyre.Error, match=r"compiled already with ops=tosa\.abs"):
        pyre.load(path, ops="tosa.add")


def test_a_plan_that_does_not_fit_is_refused():
    executable = pyre.compile(program(AROUND), "slow", cache=False)
    executable.program.store().metadata["own"]["functions"]["main"]["steps"][0]["inputs"] = [7]
    with pytest.raises(pyre.Error, match=r"damaged: the steps of @main do not fit"):
        pickle.loads(pickle.dumps(executable))(X)


def test_dynamic_shapes_are_compiled_at_the_call():
    executable = pyre.compile(program(AROUND, type="tensor<?xi32>"), "picky")
    assert [executable(X[:n]).tolist() for n in (2, 3)] == [[0, 4], [0, 4, 8]]
    assert "2 regions" in executable.claims


@pytest.mark.parametrize("target", ["picky", "slow"])
def test_a_call_that_fails_after_a_region_leaves_the_state(target):
    executable = pyre.compile(
        f"""tosa.variable @total = dense<1> : {T}
        func.func @main(%x: {T}, %fine: i1) -> {T} {{
          %old = tosa.variable_read @total : {T}
          tosa.variable_write @total, %x : {T}
          %sum = tosa.add %old, %x : ({T}, {T}) -> {T}
          cf.assert %fine, "not fine"
          return %sum : {T} }}""",
        target,
        ops="*",
    )
    assert "it refers to a variable or a function: tosa.variable_read" in executable.claims
    assert executable(X, True).tolist() == [1, 2, 3, 4]
    with pytest.raises(pyre.Error, match="not fine"):
        executable(9 * X, False)
    other = executable.copy()
    executable.reset()
    assert [other(X, True).tolist(), executable(X, True).tolist()] == [[0, 2, 4, 6], [1, 2, 3, 4]]


@pytest.mark.parametrize("element", ["ui8", "!quant.uniform<i8:f32, 0.5:3>", "complex<f32>"])
@pytest.mark.parametrize("ops", ["stablehlo.add", "stablehlo.multiply"])
def test_types_that_lowerings_change_pass_between_targets(element, ops):
    text = """func.func @main(%x: T) -> T {
      %y = stablehlo.add %x, %x : T
      %z = stablehlo.multiply %y, %x : T
      return %z : T }"""
    assert_matches_interpreter(text.replace("T", f"tensor<4x{element}>"), target="picky", ops=ops)


def test_a_program_is_lowered_to_the_dialect_of_the_claims():
    assert "nests_0: 3 linalg.generic" in pyre.compile(program(AROUND), "nests").claims


class TestConformance(TargetConformance):
    target = "nests"


def test_the_rest_may_claim_a_part_too():
    executable = pyre.compile(program([*AROUND, ("sub", 3, 0)]), "first")
    assert pickle.loads(pickle.dumps(executable))(X).tolist() == (3 * X).tolist()
    assert "first_0: tosa.abs" in executable.claims and "slow takes 2 ops" in executable.claims
    with pytest.raises(pyre.Error, match="endless -> endless"):
        pyre.compile(program(AROUND), "endless")


def test_check_each_names_a_pass_of_the_claiming_target():
    assert run_command("run", "--target", "picky", "--check-each", stdin=program(AROUND)).status == 0
    outcome = run_command("run", "--target", "wrong", "--check-each", stdin=program(AROUND))
    assert outcome.status == 1 and "the pass add-to-sub of test changed result 0" in outcome.stderr


def test_a_profile_has_the_regions_and_the_kernels_of_the_rest():
    executable = pyre.compile(program(AROUND), "picky", profile=True)
    executable(X), executable(X)
    first, kernel, last = executable.program.profile("main")
    assert (first.name, last.name, first.launches, kernel.launches) == ("picky_0", "picky_1", 2, 2)
    assert first.seconds > 0 and "abs" in kernel.name


def test_a_page_of_steps_whose_inputs_have_other_ranks_than_the_program():
    text = f"""func.func @main(%x: {T}) -> tensor<2x2xi32> {{
      %shape = tosa.const_shape {{values = dense<2> : tensor<2xindex>}} : () -> !tosa.shape<2>
      %square = tosa.reshape %x, %shape : ({T}, !tosa.shape<2>) -> tensor<2x2xi32>
      %sum = tosa.add %square, %square : (tensor<2x2xi32>, tensor<2x2xi32>) -> tensor<2x2xi32>
      return %sum : tensor<2x2xi32>
    }}"""
    assert "<h2>@slow_0</h2>" in run_command("view", "--target", "slow", stdin=text).stdout


def test_the_commands_say_what_went_where(tmp_path):
    page = run_command("view", "--target", "slow", stdin=program(AROUND)).stdout
    assert "it is &lt;not&gt; on the list: tosa.abs" in page and "outline-regions" in page
    steps = [step for i in range(0, 24, 2) for step in (("add", i, i), ("abs", i + 1))]
    said = run_command("compile", "--target", "slow", "-o", tmp_path / "a.pyre", stdin=program(steps)).stderr
    assert "12 regions" in said and "and more" in said and "slow_9" not in said
