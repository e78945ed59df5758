import numpy as np
import pytest

import pyre
from pyre.ir import Patterns
from pyre.passes import rewrite
from pyre.plugin import Entry, Extension, hookimpl
from pyre.registry import registry
from stablehlo.compound import every_way, normal, one_op, run

X = "tensor<3xf32>"
targets = pytest.mark.parametrize("way", ["reference", "host"])
patterns = Patterns()


@patterns("stablehlo.custom_call")
def expand_squared_erf(op, build):
    if op.target != "squared_erf":
        return None
    erf = build("chlo.erf", *op.arguments)
    return build("stablehlo.multiply", erf, erf)


def expand(module):
    rewrite(module, patterns)


class Plugin:
    @hookimpl
    def pyre_passes(self):
        return [Entry("expand-squared-erf", f"{__name__}:expand")]

    @hookimpl
    def pyre_extensions(self):
        return [Extension("stablehlo-custom-calls", "expand-squared-erf")]


def call(target, operands, results, attributes=""):
    return one_op("stablehlo.custom_call", operands, results, f'call_target_name = "{target}"{attributes}')


@every_way
def test_an_unknown_target_is_named(way):
    with pytest.raises(pyre.Error, match=r"(?s)unknown custom call @squared_erf.*stablehlo-custom-calls"):
        run(way, call("squared_erf", [X], [X]), normal(3))


@pytest.mark.parametrize(
    ("target", "advice"),
    [
        ("lapack_sgeev_ffi", "Pyre has LU"),
        ("lapack_sgetrf", "an older JAX"),
        ("cusolver_getrf_ffi", "platform 'cpu'"),
        ("xla_ffi_python_cpu_callback", "jax.debug.print"),
    ],
)
def test_a_call_that_jax_emits_is_refused_with_advice(target, advice):
    with pytest.raises(pyre.Error, match=f"(?s)unknown custom call @{target}.*{advice}"):
        pyre.compile(call(target, [X], [X]), "interpreter")(normal(3))


@targets
@pytest.mark.parametrize("type", [X, "tensor<?xf32>"])
def test_a_plugin_supplies_a_target(way, type):
    with registry().including(Plugin()):
        (got,) = run(way, call("squared_erf", [type], [type]), np.array([0, 1, -9], np.float32))
    np.testing.assert_allclose(got, [0, 0.8427008**2, 1], 1e-6)


@every_way
def test_hints_are_ignored(way):
    x = normal(3)
    np.testing.assert_array_equal(run(way, call("Sharding", [X], [X], ', mhlo.sharding = "{replicated}"'), x)[0], x)


@every_way
@pytest.mark.parametrize(
    ("target", "want"),
    [("cpu_lgamma_ffi", [0.5723649, 0, 3.1780538]), ("cpu_digamma_ffi", [-1.96351, -0.5772157, 1.5061177])],
)
def test_gamma_functions(way, target, want):
    np.testing.assert_allclose(run(way, call(target, [X], [X]), np.float32([0.5, 1, 5]))[0], want, atol=1e-5)


@targets
@pytest.mark.parametrize(
    ("test", "positions"),
    [
        (None, [1, 3]),
        ("GT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>)", [1, 3]),
        ("LT, %a, %b : (tensor<f32>, tensor<f32>)", [2, 0]),
        ("GT, %i, %j : (tensor<i32>, tensor<i32>)", [4, 3]),
    ],
)
def test_top_k_of_xla_follows_its_comparator(way, test, positions):
    results, x = ["tensor<1x2xf32>", "tensor<1x2xi32>"], np.float32([[2, 7, -1, 7, 3]])
    comparator = f"""
    func.func private @before(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {{
      %first = stablehlo.compare {test} -> tensor<i1>
      return %first : tensor<i1>
    }}"""
    for types in (results, [f"tuple<{', '.join(results)}>"]):
        source = call("TopK", ["tensor<?x5xf32>"], types, ", called_computations = [@before]" if test else "")
        values, found = run(way, source + comparator if test else source, x)
        assert (values.tolist(), found.tolist()) == (x[:, positions].tolist(), [positions])


ASSERTING = """
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %enough = stablehlo.compare GE, %size, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%enough, %size) {error_message = "{0} is too few", has_side_effect = true}
    : (tensor<i1>, tensor<i32>) -> ()
  %less = stablehlo.subtract %size, %two : tensor<i32>
  %0:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%x, %less)
    : (tensor<?xf32>, tensor<i32>) -> (tensor<?xf32>, tensor<?xi32>)
  return %0#0 : tensor<?xf32>
}"""


@targets
def test_shape_assertions_guard_sizes_that_follow_from_shapes(way):
    assert run(way, ASSERTING, np.array([3, 1, 4, 2], np.float32))[0].tolist() == [4, 3]
    cause = "cannot take these sizes" if way == "host" else "@shape_assertion failed"  # host checks before it runs
    with pytest.raises(pyre.Error, match=f"{cause}: 1 is too few"):
        run(way, ASSERTING, normal(1))


def alias(operand):
    fields = f"output_tuple_indices = [], operand_index = {operand}, operand_tuple_indices = []"
    return f", output_operand_aliases = [#stablehlo.output_operand_alias<{fields}>]"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (call("f", [X], [X], ", operand_layouts = []"), "both of operand_layouts and result_layouts"),
        (call("f", [X], [], ", operand_layouts = [dense<1> : tensor<1xindex>], result_layouts = []"), "an order of"),
        (call("f", [X], [X], ", backend_config = {}"), "dictionary with api_version 4"),
        (call("f", [X], [X], alias(1)), "alias of member 1"),
        (call("f", [X], ["tensor<4xf32>"], alias(0)), "alias an operand of tensor<3xf32>"),
        (call("f", [X], [X], ", indices_of_shape_operands = dense<0> : tensor<1xi64>"), "needs sizes"),
        (call("Sharding", [X], ["tensor<4xf32>"]), "operands give tensor<3xf32>"),
        (call("shape_assertion", [X], []), "needs a condition"),
        (call("stablehlo.dynamic_reduce_window", [X], [X]), "five tensors that give a window"),
        (call("TopK", [X], ["tensor<?xf32>", "tensor<?xi32>"]), "to tell how many elements"),
        (call("TopK", [X], ["tuple<tensor<4xf32>, tensor<4xi32>>"]), "cannot take 4 elements"),
        (call("mhlo.topk", [X], [X, X], ", mhlo.attributes = {k = 4}"), "cannot take 4 elements"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_diagnostics(source, message):
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(source)


@every_way
def test_a_shape_assertion_on_data_is_checked_in_the_call(way):
    source = one_op(
        "stablehlo.custom_call", ["tensor<i1>"], [], 'call_target_name = "shape_assertion", error_message = "no"'
    )
    assert run(way, source, True) == []
    with pytest.raises(pyre.Error, match="@shape_assertion failed: no"):
        run(way, source, False)
