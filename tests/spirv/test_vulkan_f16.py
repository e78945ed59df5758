"""Arithmetic on f16 uses the device's own where that is IEEE's, and gives the same results either way."""

import json
from dataclasses import replace

import numpy as np
import pytest

import pyre
from pyre.ir import f16, f32, f64, i32, tensor
from pyre.testing import run_command
from pyre_spirv.codegen import bundle
from pyre_spirv.codegen.scalars import computes_f16
from pyre_spirv.limits import Limits
from spirv.kernels import matmul, reduction
from std.scalar_programs import assert_same, combinations, program, random_bits, special_floats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["native", "emulated"])
def shaders(request, device, monkeypatch):
    """Lavapipe keeps f16's subnormals, though it does not promise to."""
    limits, write, names = device.limits, bundle.write, set()
    if request.param == "emulated":
        limits = limits.without("-float16")
    elif not computes_f16(limits):
        if "llvmpipe" not in device.name:
            pytest.skip("the device has no exact f16")
        controls = *limits.float_controls, ("denormals", (16,))
        limits = replace(limits, features=limits.features | {"denormals"}, float_controls=controls)

    def note(module):
        names.update(op.name for op in module.walk() if f16 in op.result_types)
        return write(module)

    monkeypatch.setattr(device, "limits", limits)
    monkeypatch.setattr(bundle, "write", note)
    yield
    assert bool(names & {"spirv.FAdd", "spirv.FMul", "spirv.FConvert"}) == (request.param == "native")


def check(source, *inputs, **options):
    compiled = pyre.compile(source, "spirv", cache=False, **options).run("main", inputs)
    for got, want in zip(compiled, pyre.compile(source, "interpreter").run("main", inputs), strict=True):
        assert_same(got.ravel(), want.ravel())


@pytest.mark.usefixtures("shaders")
@pytest.mark.parametrize("features", ["", "-storage16"])
def test_each_op_rounds_to_f16(features):
    def body(a, b):
        plain = [a + b, a - b, a * b, a / b, a * b + a, (a + b) - b, a.math("fma", b, a), a.sqrt(), -a, a.maximum(b)]
        constant = [a * 0, a + -0.0, a + 0.0, a * 0.1, a * np.inf]
        return [
            x.value
            for x in (
                *plain,
                *constant,
                (a < b).select(a * a, b) * b,
                (a * b).is_nan().select(0, a * b).signed(),
                a.convert(i32),
            )
        ]

    every = random_bits(f16, 1 << 16)
    a, b = map(
        np.concatenate, zip(combinations(special_floats(f16)), (every, np.random.default_rng(0).permutation(every)))
    )
    check(program(body, [tensor(a.shape, f16)] * 2), a, b, features=features)


@pytest.mark.usefixtures("shaders")
@pytest.mark.parametrize("type", [f32, f64], ids=str)
def test_conversions_round_once(type):
    def body(x):
        return [y.value for y in (x.convert(f16), x.convert(f16).convert(type), (x * x).convert(f16) * 3)]

    every = random_bits(f16, 1 << 16)
    ties = every.astype(type.dtype) + np.spacing(every).astype(type.dtype) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), type.dtype.type([65520, 1e30, -0.0])])
    check(program(body, [tensor(x.shape, type)]), x)


@pytest.mark.usefixtures("shaders")
def test_reductions_and_products():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(-4, 5, (3, 16, 16)).astype(np.float16)
    check(matmul(16, 16, 16, "f16", "f16"), a, b, c)
    for name in ("addf", "mulf", "maximumf"):
        x = rng.choice([-1, 0.5, 1, 2], (2, 100)).astype(np.float16)
        check(reduction(name, x.shape, 1, "f16"), x, np.ones(2, np.float16))


@pytest.mark.parametrize("lacking", ["", "-float16", "-denormals", "-round-to-even", "-float-controls"])
def test_it_takes_a_device_that_promises_all_of_ieee(lacking, tmp_path):
    text, option = str(program(lambda x: x * x, [tensor([8], f16)])), f"--option=features={lacking}"
    assert not run_command("compile", "--target=spirv", "--emit=spv", option, "-o", tmp_path / "out", stdin=text).status
    (kernel,) = json.loads((tmp_path / "out/manifest.json").read_text())["kernels"].values()
    assert ("Float16" in kernel["capabilities"]) == computes_f16(Limits().without(lacking)) == (not lacking)
