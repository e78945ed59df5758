"""Each schedule and each kind of control flow, against the interpreter or numpy."""

import json
from dataclasses import replace

import numpy as np
import pytest

import pyre
from common import tensor
from pyre.passes import PassManager
from pyre.target import create_target
from pyre.testing import assert_matches_interpreter
from spirv.kernels import CONVOLUTION, counting, matmul, reduction, stepping

pytestmark = pytest.mark.usefixtures("device")


def check(text, kind, inputs=None, **options):
    """`kind` is the schedule that some kernel must have. Returns the function's steps."""
    manifest = pyre.compile(text, "spirv", **options).program.store().metadata
    assert any(name.startswith(kind) for name in manifest["kernels"]), list(manifest["kernels"])
    assert_matches_interpreter(text, inputs, "spirv", **options)
    return manifest["functions"]["main"]["steps"]


@pytest.mark.parametrize(
    "text",
    [
        matmul(64, 32, 128),
        matmul(67, 37, 70),
        matmul(9, 8, 200),
        matmul(20, 17, 9, batch=[3]),
        matmul(33, 40, 12, "i8", "i32"),
        matmul(16, 24, 16, "f16", "f16"),
        matmul(40, 20, 40, "f64", "f64"),
        matmul(10, 9, 10, "complex<f32>", "complex<f32>"),
        CONVOLUTION,
    ],
    ids=["whole", "edges", "flat", "batch", "i8", "f16", "f64", "complex", "convolution"],
)
def test_contractions_are_tiled(text):
    check(text, "tiled")


def test_the_least_device_gets_smaller_tiles(device, monkeypatch):
    monkeypatch.setattr(device, "limits", replace(device.limits, invocations=128, shared_bytes=16384, bindings=4))
    check(matmul(70, 40, 70, "f64", "f64"), "tiled")


@pytest.mark.parametrize("features", ["", "-subgroups"])
@pytest.mark.parametrize(
    ("name", "element"),
    [("addf", "f32"), ("addf", "f64"), ("muli", "i32"), ("maxsi", "i8"), ("minui", "i16"), ("xori", "i1")],
)
def test_rows_are_reduced_by_workgroups(name, element, features):
    check(reduction(name, [3, 301], 1, element), "cooperative", features=features)


@pytest.mark.parametrize("name", ["maximumf", "minimumf", "maxnumf", "minnumf"])
def test_subgroups_keep_nan_and_the_sign_of_zero(name):
    x = np.tile(np.linspace(-5, -1, 200, dtype=np.float32), (6, 1))
    x[1, 77], x[2], x[3], x[4], x[5] = np.nan, np.nan, 0.0, -0.0, -x[5]
    x[3, 9], x[4, 150] = -0.0, 0.0
    text, inputs = reduction(name, [6, 200], 1), [x, x[:, 0].copy()]
    got, want = (pyre.compile(text, target)(*inputs) for target in ("spirv", "interpreter"))
    np.testing.assert_array_equal(got, want)
    assert list(np.signbit(got[3:5])) == [name.startswith("min")] * 2


def test_columns_get_an_invocation_each():
    check(reduction("addf", [70, 300], 0), "pointwise")


def passes(text, **options):
    steps = pyre.compile(text, "spirv", **options).program.store().metadata["functions"]["main"]["steps"]
    return [step["pass"] for step in steps]


def test_a_long_ordered_reduction_takes_several_passes():
    x, text = np.arange(200_000, dtype=np.int32).reshape(2, -1), reduction("subi", [2, 100_000], 1, "i32")
    assert passes(text, features="-long-loops") == [0, 1, 2, 3]
    got = pyre.compile(text, "spirv", features="-long-loops")(x, x[:, 1])
    np.testing.assert_array_equal(got, x[:, 1] - x.sum(axis=1, dtype=np.int32))


def test_only_a_device_that_cuts_loops_short_needs_those_passes(device, monkeypatch):
    monkeypatch.setattr(device, "limits", replace(device.limits, features=device.limits.features | {"long-loops"}))
    assert passes(reduction("subi", [2, 100_000], 1, "i32")) == [0]


def test_a_workgroup_takes_several_passes_too(monkeypatch):
    monkeypatch.setattr("pyre_spirv.codegen.trips.BUDGET", 3)
    assert len(check(reduction("addi", [2, 2000], 1, "i32"), "cooperative", features="-long-loops")) == 3


@pytest.mark.parametrize("element", ["f32", "complex<f32>"])
def test_a_tile_takes_several_passes_too(element, monkeypatch):
    monkeypatch.setattr("pyre_spirv.codegen.trips.BUDGET", 40)
    assert len(check(matmul(35, 70, 20, element, element, [2]), "tiled", features="-long-loops")) == 3


def test_a_tile_gets_through_more_steps_than_lavapipe_allows_at_once():
    """The order of this sum is not free, so it is not cut into parts."""
    a, b, c = tensor([8, 70_000], "i32"), tensor([70_000, 8], "i32"), tensor([8, 8], "i32")
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", "k, n", "m, n"))
    text = f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %0 = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"]}}
        ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
      ^bb0(%x: i32, %y: i32, %total: i32):
        %product = arith.muli %x, %y : i32
        %less = arith.subi %total, %product : i32
        linalg.yield %less : i32
      }} -> {c}
      return %0 : {c}
    }}"""
    x, exe = np.arange(560_000, dtype=np.int32).reshape(8, -1), pyre.compile(text, "spirv")
    assert list(exe.program.store().metadata["kernels"]) == ["tiled_0"]
    np.testing.assert_array_equal(exe(x, x.T, x[:, :8]), x[:, :8] - x @ x.T)


@pytest.mark.parametrize(
    ("text", "kind", "dispatches"),
    [
        (reduction("addf", [1 << 17], 0), "cooperative", 2),
        (reduction("maximumf", [2, 50_021], 1), "cooperative", 3),
        (reduction("xori", [1009, 70], 0, "i8"), "pointwise", 3),
        (reduction("addi", [3, 2, 20_011], [0, 2], "i32"), "cooperative", 3),
        (matmul(9, 2048, 12, "i8", "i32"), "tiled", 2),
        (matmul(1, 512, 130), "pointwise", 2),
    ],
    ids=["whole", "rows", "columns", "two axes", "matmul", "matvec"],
)
def test_a_long_reduction_with_few_results_is_cut_into_parts(text, kind, dispatches):
    steps = check(text, kind)
    assert len(steps) == dispatches and steps[0]["groups"][0] >= 4


@pytest.mark.parametrize(
    ("shape", "order", "element"),
    [([64, 96], [1, 0], "f32"), ([3, 45, 9], [0, 2, 1], "i1"), ([33, 2, 20], [2, 1, 0], "complex<f64>")],
)
def test_transposes_go_through_workgroup_memory(shape, order, element):
    x, y = tensor(shape, element), tensor([shape[i] for i in order], element)
    text = f"""func.func @main(%x: {x}, %y: {y}) -> {y} {{
      %0 = stablehlo.transpose %x, dims = {order} : ({x}) -> {y}
      %1 = stablehlo.add %0, %y : {y}
      return %1 : {y}
    }}"""
    check(text, "transposed")


def test_many_workgroups_make_a_grid(monkeypatch):
    monkeypatch.setattr("pyre_spirv.codegen.schedules._WIDEST_GRID", 4)
    assert check(reduction("addi", [2, 2500], 0, "i32"), "pointwise")[0]["groups"] == [4, 3, 1]


def test_a_tensor_may_be_larger_than_a_binding(device, monkeypatch):
    monkeypatch.setattr(device, "limits", replace(device.limits, binding_bytes=1024))
    assert len(check(reduction("addi", [2, 600], 0, "i32"), "pointwise")[0]["bindings"]) == 5 + 3 + 3


def test_tensors_share_bindings_where_there_are_too_few(device, monkeypatch):
    monkeypatch.setattr(device, "limits", replace(device.limits, bindings=4))
    x, count = tensor([5]), 7
    sums = "\n".join(f"%s{i} = arith.subf {f'%s{i - 1}' if i > 1 else '%x0'}, %x{i} : {x}" for i in range(1, count))
    arguments = ", ".join(f"%x{i}: {x}" for i in range(count))
    steps = check(f"func.func @main({arguments}) -> {x} {{\n{sums}\nreturn %s{count - 1} : {x} }}", "pointwise")
    assert len(steps[0]["bindings"]) == 1


def integers(size, n):
    return [np.arange(size, dtype=np.int32), np.array(n, np.int32)]


@pytest.mark.parametrize("n", [0, 7])
def test_the_host_drives_loops_around_large_kernels(n):
    steps = json.dumps(check(counting(500), "pointwise", integers(500, n)))
    assert '"while"' in steps and '"if"' in steps


def test_the_host_does_not_wait_in_a_counted_loop():
    steps = json.dumps(check(stepping(500, "%fixed"), "pointwise", integers(500, 5)))
    assert '"repeat": 300' in steps and '"while"' not in steps


@pytest.mark.parametrize("size", [4, 500])
def test_a_loop_may_end_where_the_data_says(size):
    check(stepping(size, "%n"), "serial", integers(size, 20))


def test_a_small_counted_loop_is_one_dispatch():
    assert all("dispatch" in step for step in check(stepping(4, "%fixed"), "serial", integers(4, 5)))


def test_a_small_loop_of_any_length_stays_on_the_device():
    """It is far more than lavapipe lets one invocation do."""
    exe, (x, n) = pyre.compile(counting(2), "spirv"), integers(2, 100_001)
    want = x.copy()
    for i in range(n):
        want = want + i if i & 1 else want ^ x
    assert '"if"' not in json.dumps(exe.program.store().metadata)
    got, count = exe(x, n)
    assert (list(got), count) == (list(want), n)


@pytest.mark.parametrize(
    "text", [counting(2), counting(500), stepping(500, "%fixed"), stepping(4, "%n")], ids=map(str, range(4))
)
def test_outlining_keeps_what_a_program_computes(text):
    module, target = pyre.parse(text), create_target("spirv")
    PassManager(target).run(module, target.pipeline)
    inputs = integers(module.functions[0].function_type.inputs[0].count, 9)
    for got, want in zip(*(pyre.compile(each, "interpreter").run("main", inputs) for each in (str(module), text))):
        np.testing.assert_array_equal(got, want)


def test_a_loop_that_the_driver_cuts_short_is_a_diagnostic(device):
    exe = pyre.compile(
        """func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
          %0 = linalg.map ins(%x : tensor<2xi32>) outs(%x : tensor<2xi32>) (%n: i32, %unused: i32) {
            %one = arith.constant 1 : i32
            %r = scf.for %i = %one to %n step %one iter_args(%a = %one) -> i32 : i32 {
              %b = arith.xori %a, %i : i32
              scf.yield %b : i32
            }
            linalg.yield %r : i32
          }
          return %0 : tensor<2xi32>
        }""",
        "spirv",
    )
    try:
        assert list(exe(np.array([5, 100_001], np.int32))) == [5, 100_001]
    except pyre.Error as error:
        assert "llvmpipe" in device.name and "run longer than" in error.message
    assert list(exe(np.array([5, 60_001], np.int32))) == [5, 60_001]
