"""Rewrites and the rarer ops are loaded when a program needs them. Seeing that takes a new process."""

import pkgutil
import subprocess
import sys

import pytest

from pyre_stablehlo import decompose, lower
from pyre_stablehlo.ops import stablehlo
from pyre_stablehlo.ops.derived import Derived


def output(script):
    done = subprocess.run([sys.executable, "-c", f"if True:\n{script}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_program_loads_only_the_rewrites_of_its_ops():
    script = """
        import sys, pyre, pyre.passes
        program = '''func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %0 = stablehlo.negate %x : tensor<2xf32>
          return %0 : tensor<2xf32>
        }'''
        pyre.passes.PassManager().run(module := pyre.parse(program), "stablehlo-decompose,stablehlo-to-linalg")
        print("linalg.generic" in str(module), *(name for name in sys.modules if name.startswith("pyre_st")))
    """
    lowered, *modules = output(script).split()
    assert lowered == "True" and "pyre_stablehlo.lower.elementwise" in modules
    assert not [name for name in modules if name.endswith((".rare", ".tensors", ".contractions", ".quant"))]


def test_the_tables_name_real_functions_and_every_op():
    covered = set()
    for package, table in ((decompose, decompose.DECOMPOSITIONS), (lower, lower.LOWERINGS)):
        for reference, mnemonics in table.items():
            assert callable(pkgutil.resolve_name(f"{package.__name__}.{reference}"))
            covered.update(mnemonics.split())
    assert covered <= set(stablehlo.ops)
    others = {name for name, kind in stablehlo.ops.items() if name not in covered and not issubclass(kind, Derived)}
    by_target, with_their_partners = {"scatter", "sort", "reduce_window"}, {"async_done", "return"}
    with_their_types = {"get_tuple_element", "tuple", "uniform_dequantize", "uniform_quantize"}
    assert others == by_target | with_their_partners | with_their_types


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("%0 = stablehlo.replica_id : tensor<ui32>", "stablehlo.replica_id"),
        ("func.func private @f(!stablehlo.future<f32)", "expected ',' or '>'"),
        ("func.func private @f() attributes {a = #stablehlo.gather<nonsense = 1>}", "has a wrong 'a'"),
        ("%0 = stablehlo.gathr", "did you mean 'stablehlo.gather'"),
    ],
)
def test_an_op_a_type_or_an_attribute_loads_them(text, wanted):
    script = f"""
        import pyre
        try:
            print(pyre.parse({text!r}))
        except pyre.Error as error:
            print(error.message)
    """
    assert wanted in output(script)
