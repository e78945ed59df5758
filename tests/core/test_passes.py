"""The core's passes as a whole, pipelines, and the choice of lowerings."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyre
from common import transformed
from core.programs import DOUBLE, SUBTRACT, refusal
from pyre.debug.check import Checker
from pyre.options import convert
from pyre.passes import PassManager, parse_pipeline
from pyre.plugin import Lowering, Pipeline, hookimpl
from pyre.registry import registry


@st.composite
def programs(draw):
    """Integer arithmetic with constants, repeats, dead values, branches and calls."""
    text = ""
    for number in range(draw(st.integers(1, 3))):
        values, lines = ["%a", "%b"], []
        for i in range(draw(st.integers(1, 10))):
            x, y = (draw(st.sampled_from(values[-4:])) for _ in range(2))
            branches = f"{{ %t = arith.muli {x}, {y} : i32 scf.yield %t : i32 }} else {{ scf.yield {x} : i32 }}"
            forms = [f"arith.{name} {x}, {y} : i32" for name in ("addi", "subi", "muli", "divsi", "xori", "shli")]
            forms += [f"arith.constant {n} : i32" for n in (0, 1, -7)] + [f"scf.if %c{i} -> i32 {branches}"]
            forms += [f"call @f{callee}({x}, {y}) : (i32, i32) -> i32" for callee in range(number)]
            lines += [f"%c{i} = arith.cmpi slt, {x}, {y} : i32", f"%{i} = {draw(st.sampled_from(forms))}"]
            values.append(f"%{i}")
        body = "\n".join([*lines, f"return {values[-1]} : i32"])
        text = text.replace("func.func @", "func.func private @")
        text += f"func.func @f{number}(%a: i32, %b: i32) -> i32 {{\n{body}\n}}\n"
    return text


@given(programs(), st.permutations(["canonicalize", "cse", "dce", "inline"]))
def test_passes_keep_a_program_valid_and_its_results(text, order):
    module, passes = pyre.parse(text), PassManager()
    passes.observers.append(Checker(module))
    passes.run(module, ",".join(order))
    assert len(module.functions) == 1
    assert str(pyre.parse(str(module))) == str(module)
    assert pyre.compile(module, "interpreter")(-5, 3) == pyre.compile(text, "interpreter")(-5, 3)


def test_a_long_chain_of_ops_needs_no_recursion():
    chain = "".join(f"%{i + 1} = arith.addi %{i}, %0 : i32\n" for i in range(3000))
    text = f"func.func @f() -> i32 {{ %0 = arith.constant 1 : i32\n{chain} return %3000 : i32 }}"
    assert "arith.constant 3001 : i32" in str(transformed(text, "cse,dce,canonicalize"))


def test_passes_share_weights_with_the_original():
    text = SUBTRACT.replace("arith.mulf %a, %a :", "arith.constant dense<[1.0, 2.0, 3.0, 4.0]> :")
    module = pyre.parse(text)
    copy = module.clone()
    PassManager().run(copy, "inline,canonicalize,cse,dce")
    assert np.shares_memory(*(m.functions[0].body.block.first.result.constant for m in (module, copy)))


def calling_chain(count, body):
    """`body` is what each function does with its call of the next one."""
    texts = [body.replace("CALL", f"func.call @f{i + 1}(%c) : (i1) -> ()") for i in range(count)] + [""]
    return "".join(f"func.func {'private' * bool(i)} @f{i}(%c: i1) {{ {t} return }}\n" for i, t in enumerate(texts))


def test_inlining_is_limited_in_size_and_depth():
    assert len(transformed(calling_chain(1200, "CALL"), "inline").walk()) == 3
    assert "more than 2,000,000 ops" in refusal(transformed, calling_chain(40, "CALL CALL"), "inline")
    assert "nested more than 64 deep" in refusal(transformed, calling_chain(400, "scf.if %c { CALL }"), "inline")


@pytest.mark.parametrize("depth", [0, 40])
def test_endless_recursion_is_a_diagnostic(depth):
    body = "scf.if %c {" * depth + "func.call @f(%c) : (i1) -> ()" + "}" * depth
    executable = pyre.compile(f"func.func @f(%c: i1) {{ {body} return }}", "interpreter")
    assert "deep" in refusal(executable, True)


@pytest.mark.parametrize(
    ("pipeline", "options"),
    [
        ("toy-note", ("", 1, False, "a")),
        ("toy-note{text='a b' count=3 loud mode=b}", ("a b", 3, True, "b")),
        ("toy-note{text=a,b,count=-2,loud=false}", ("a,b", -2, False, "a")),
        ("toy-note{text= count=2}", ("", 2, False, "a")),
        ("builtin.module( func.func(toy-note{count=2}, cse), dce)", ("", 2, False, "a")),
    ],
)
def test_a_pass_gets_its_options_as_values(toy, pipeline, options):
    transformed("", pipeline)
    assert toy.log == [options]


def loosely_typed(module: "Unimported", sizes: "list[int] | None" = None, names=(), path=None):  # noqa: F821
    """Its first annotation is one that only a type checker can resolve."""


def test_options_may_be_lists_or_have_no_annotation():
    given = {"sizes": "10,20", "names": "ab,cd", "path": "out"}
    assert convert(loosely_typed, "it", given) == {"sizes": [10, 20], "names": ("ab", "cd"), "path": "out"}
    assert "must be a list, each an integer" in refusal(convert, loosely_typed, "it", {"sizes": "1,x"})


def test_a_slot_runs_its_extensions_in_their_order(toy):
    transformed("", "toy-all,@empty-slot")
    assert [text for text, *_ in toy.log] == ["first", "early", "late", "last"]


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("canonicalise", "unknown pass 'canonicalise'; did you mean 'canonicalize'?"),
        ("toy-note{cont=1}", "its options are count, loud, mode, text; did you mean 'count'?"),
        ("toy-note{count=many}", "must be an integer, not 'many'"),
        ("toy-note{mode=c}", "must be one of a, b"),
        ("cse{fast}", "it has none"),
        ("toy-all{fast}", "is a pipeline, and has no options"),
        ("@specialize{fast}", "is a slot, and has no options"),
        ("canonicalize(cse)", "'canonicalize' is a pass, not an op"),
        ("func.func(cse", "never closed"),
        ("cse)", "cannot read the pipeline from ')'"),
        ("cse{", "cannot read the pipeline from '{'"),
    ],
)
def test_bad_pipelines(toy, pipeline, message):
    assert message in refusal(parse_pipeline, pipeline)


@given(st.lists(st.sampled_from([*"{}(),=@'\" ", "cse", "canonicalize", "test-convergence", "func.func"])))
def test_any_pipeline_is_read_or_refused(pieces):
    try:
        assert {step.name for step in parse_pipeline("".join(pieces))} <= {"cse", "canonicalize"}
    except pyre.Error as error:
        assert type(error) is pyre.Error


class Hooks(SimpleNamespace):
    __hash__ = object.__hash__


def providing(**records):
    return registry().including(Hooks(**{f"pyre_{k}": hookimpl(lambda v=v: v) for k, v in records.items()}))


def test_a_pipeline_that_contains_itself():
    with providing(passes=[Pipeline("a", "cse,b"), Pipeline("b", "a")]):
        assert "a -> b -> a" in refusal(parse_pipeline, "a")


def lowered(text, *accepted):
    module = pyre.parse(text)
    PassManager().lower(module, {"builtin", "func", *accepted})
    return str(module)


def test_lowerings_are_applied_only_where_needed(toy):
    assert "toy.double" in lowered(DOUBLE, "toy", "arith")
    assert "arith.addf %arg0, %arg0" in lowered(DOUBLE, "arith")


def test_the_shortest_route_is_taken(toy):
    detour = [Lowering("toy", {"far"}, "toy-note"), Lowering("far", {"arith"}, "toy-note")]
    with providing(lowerings=detour):
        assert "arith.addf" in lowered(DOUBLE, "arith")
    assert not toy.log


def test_a_gap_names_the_dialect_and_the_op(toy):
    message = refusal(lowered, DOUBLE)
    assert "2:8: error: toy.double cannot be compiled: no installed plugin lowers the dialect 'arith'" in message


def test_a_cycle_of_lowerings(toy):
    with providing(lowerings=[Lowering("arith", {"toy"}, "cse")]):
        assert "cycle: toy -> arith -> toy" in refusal(lowered, DOUBLE)


def test_an_op_that_its_lowering_leaves(toy):
    message = refusal(lowered, str(transformed(DOUBLE, "toy-to-opaque")), "arith")
    assert "toy.opaque cannot be compiled for this target: toy-to-arith does not lower it" in message
