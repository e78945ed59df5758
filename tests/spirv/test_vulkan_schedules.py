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


def test_a_long_ordered_reduction_takes_several_passes():
    x, exe = (
        np.arange(200_000, dtype=np.int32).reshape(2, -1),
        pyre.compile(reduction("subi", [2, 100_000], 1, "i32"), "spirv"),
    )
    assert [step["pass"] for step in exe.program.store().metadata["functions"]["main"]["steps"]] == [0, 1, 2, 3]
    np.testing.assert_array_equal(exe(x, x[:, 1]), x[:, 1] - x.sum(axis=1, dtype=np.int32))


def test_a_workgroup_takes_several_passes_too(monkeypatch):
    monkeypatch.setattr("pyre_spirv.codegen.schedules.BUDGET", 3)
    assert len(check(reduction("addi", [2, 2000], 1, "i32"), "cooperative")) == 3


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
