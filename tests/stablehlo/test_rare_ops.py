"""The rarer ops are loaded when a program has one. Each case needs a process that has not loaded them yet."""

import subprocess
import sys

import pytest


def output(script):
    done = subprocess.run([sys.executable, "-c", f"if True:\n{script}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_common_ops_need_nothing_that_is_rare():
    script = """
        import sys, pyre, pyre.passes
        program = '''func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %0 = stablehlo.negate %x : tensor<2xf32>
          return %0 : tensor<2xf32>
        }'''
        pyre.passes.PassManager().run(module := pyre.parse(program), "stablehlo-decompose,stablehlo-to-linalg")
        print("linalg.generic" in str(module), [name for name in sys.modules if name.endswith((".rare", ".compound"))])

        from pyre_stablehlo.lower import lowering
        from pyre_stablehlo.ops import stablehlo
        before = {kind: lowering.of(kind) + stablehlo.canonicalization.of(kind) for kind in stablehlo.loaded()}
        from pyre_stablehlo.decompose.compound import _PATTERNS
        from pyre_stablehlo.lower import control_flow, dynamic, indexing, sorting
        after = {kind: lowering.of(kind) + stablehlo.whole().canonicalization.of(kind) for kind in before}
        print([kind.name for kind in before if before[kind] != after[kind] + _PATTERNS.of(kind)])
    """
    assert output(script) == "True []\n[]"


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
