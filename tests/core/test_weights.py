"""Weights are stored once, keep their names, and never become text on the way."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest

import pyre
from pyre.plugin import Entry, Extension, hookimpl
from pyre.registry import registry
from pyre.storage import cache
from pyre.testing import run_command
from pyre_stablehlo import tensors

WEIGHT = np.random.default_rng(0).integers(-3, 3, (256, 256)).astype(np.float32)
WEIGHT[-1, -1] = 257  # which is no bf16, so that it is stored as f32


def model(weights, layer=lambda x, w: x @ w.transposed, rows=(8,), name="dense<1>"):
    module = tensors.ModuleBuilder("net")
    for number, count in enumerate(rows):
        function = module.function(f"other{number}" if number else "main")
        x = function.argument("x", "float32", [count, len(weights[0])])
        for weight in weights:
            x = layer(x, function.weight(name, weight))
        function.returns([x])
    return module.finish()


class Net:
    weight = WEIGHT


def from_object(net):
    return model([net.weight])


def from_file(path):
    return model([np.load(path)]) if path.stat().st_size else None


def fail(module):
    raise ValueError


class Importing:
    @hookimpl
    def pyre_importers(self):
        return [Entry(f"{__name__}.Net", f"{__name__}:from_object"), Entry(".net", f"{__name__}:from_file")]


class Failing:
    @hookimpl
    def pyre_passes(self):
        return [Entry("fail", f"{__name__}:fail")]

    @hookimpl
    def pyre_extensions(self):
        return [Extension("before-fusion", "fail")]


@pytest.fixture
def net(tmp_path):
    with (tmp_path / "a.net").open("wb") as file:
        np.save(file, WEIGHT)
    with registry().including(Importing()):
        yield tmp_path / "a.net"


def test_an_importer_gives_a_module_for_an_object_or_a_file(net, monkeypatch):
    monkeypatch.setattr(pyre.Module, "__str__", None)
    for source in Net(), net, pyre.parse(net):
        assert np.array_equal(pyre.compile(source)(x=WEIGHT[:8]), WEIGHT[:8] @ WEIGHT.T)
    assert len(list(cache.directory().glob("*.pyre"))) == 1
    (other := Net()).weight = WEIGHT + np.eye(256, dtype="float32")[-1]
    assert np.array_equal(pyre.compile(other)(WEIGHT[:8]), WEIGHT[:8] @ other.weight.T)
    assert run_command("compile", net, "-o", net.with_suffix(".pyre")).status == 0


def test_the_commands_take_what_an_importer_gives(net):
    assert "stablehlo.dot_general" in run_command("opt", net, "--split-input-file").stdout
    assert "<td>dense&lt;1&gt;<td>" in run_command("view", net, "--seconds", 0, "-o", "-").stdout
    assert run_command("compile", net, "--target", "spirv", "--emit", "spv", "-o", net.parent / "out").status == 0
    listed = json.loads((net.parent / "out/manifest.json").read_text())["weights"]
    assert listed == [{"name": "dense<1>", "offset": 0, "bytes": WEIGHT.nbytes}]


def test_mistakes_with_importers_are_named(net):
    with pytest.raises(pyre.Error, match=r"for a file, pass pathlib\.Path"):
        pyre.compile(str(net))
    net.write_bytes(b"")
    with pytest.raises(pyre.InternalError, match=r"importer of \.net files.* returned NoneType"):
        pyre.compile(net)


def test_a_reproducer_has_the_weights(net, runnable):
    runnable("x86")
    with registry().including(Failing()), pytest.raises(pyre.InternalError):
        pyre.compile(model([WEIGHT, WEIGHT.T]))
    (saved,) = cache.directory().glob("reproducers/*.mlir")
    assert np.array_equal(pyre.compile(saved, "interpreter")(WEIGHT[:8]), WEIGHT[:8] @ WEIGHT.T @ WEIGHT)


@pytest.mark.parametrize("rows", [2, "n"])
@pytest.mark.parametrize("target", ["interpreter", "x86", "spirv", "riscv32"])
def test_an_executable_does_not_follow_the_callers_arrays(target, rows, runnable):
    runnable(target)
    weight, first, module = WEIGHT.copy(), WEIGHT[0].copy(), tensors.ModuleBuilder()
    total, main = module.variable("total", first), module.function()
    main.store(total, main.load(total) + 1)
    main.returns([main.argument("x", "float32", [rows, 256]) @ main.weight("w", weight) + main.load(total)])
    executable = pyre.compile(module.finish(), target, cache=False)
    weight[:] = first[:] = 7
    assert np.array_equal(executable(WEIGHT[:2]), WEIGHT[:2] @ WEIGHT + WEIGHT[0] + 1)


def test_a_stored_module_keeps_its_weights_as_bytes():
    stored = pickle.dumps(pyre.compile(model([WEIGHT, WEIGHT.copy()]), "interpreter"))
    assert len(stored) < 1.1 * WEIGHT.nbytes
    assert np.array_equal(pickle.loads(stored)(WEIGHT[:8]), WEIGHT[:8] @ WEIGHT.T @ WEIGHT.T)


@pytest.mark.parametrize("target", ["x86", "spirv", "riscv32"])
def test_equal_weights_of_two_functions_are_stored_once(target, runnable):
    runnable(target)
    executable = pyre.compile(model([WEIGHT, WEIGHT.copy()], rows=(8, 9)), target, cache=False)
    assert sum(map(len, executable.encoded())) < 1.5 * WEIGHT.nbytes
    assert np.array_equal(executable.run("other1", [WEIGHT[:9]])[0], WEIGHT[:9] @ WEIGHT.T @ WEIGHT.T)


@pytest.mark.parametrize("target", ["x86", "spirv", "riscv32"])
def test_variants_share_a_weight_though_other_constants_differ(target, runnable, monkeypatch):
    runnable(target)
    monkeypatch.setattr(registry().load("targets", target), "symbolic_sizes", False)
    module = model([WEIGHT], lambda x, w: x @ w + tensors.arange(x.shape[0], like=x, dtype="float32")[:, None], ["n"])
    for _ in "compiled", "from the cache":
        executable, shared = pyre.compile(module, target), set()
        for rows in 16, 17, 18:
            assert np.array_equal(executable(WEIGHT[:rows]), WEIGHT[:rows] @ WEIGHT + np.arange(rows)[:, None])
            sections = executable.program._variants.compiled["main"]((rows, 256)).program.store().sections
            shared |= {id(data) for data in sections.values() if len(data) >= WEIGHT.nbytes}
        assert len(shared) == 1
        del executable, sections


@pytest.mark.parametrize(("dtype", "most"), [("float32", 1.4), ("float16", 0.4)])
def test_folding_makes_at_most_one_copy_and_keeps_weights_narrow(dtype, most, runnable, monkeypatch):
    """It counts numpy's memory, and so not the store's. That is filled only as the folded weights are freed."""
    runnable("x86")
    weights = [np.full((1024, 1024), i, dtype) + np.eye(1024, dtype=dtype) for i in range(12)]
    module = model(weights, lambda x, w: x @ ((w.astype("float32") + 1) * 0.5).transposed, rows=(8, 9))
    pyre.compile(model([WEIGHT]), cache=False)
    target, left = registry().load("targets", "x86"), []
    compile = target.compile
    monkeypatch.setattr(
        target, "compile", lambda *given: [compile(*given), left.append(tracemalloc.get_traced_memory()[0])][0]
    )
    tracemalloc.start()
    try:
        pyre.compile(module, cache=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    size = sum(weight.nbytes for weight in weights)
    assert peak < most * size
    assert left[0] < 0.3 * size
