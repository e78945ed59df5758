"""Devices, artifacts and emitted shaders."""

import ctypes
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pyre
from pyre.testing import run_command
from pyre_spirv.limits import Limits
from pyre_spirv.vulkan import api
from pyre_spirv.vulkan.device import _float_controls
from spirv.kernels import counting, matmul, reduction

SCALED = """func.func @main(%x: tensor<3xf64>) -> tensor<3xf64> {
  %w = arith.constant dense<[2.0, 3.0, 4.0]> : tensor<3xf64>
  %0 = arith.mulf %x, %w : tensor<3xf64>
  return %0 : tensor<3xf64>
}"""


def python(*arguments, text="", **environment):
    environment = (
        os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])} | environment
    )
    return subprocess.run([sys.executable, *arguments], input=text, text=True, capture_output=True, env=environment)


def test_a_saved_program_runs_again(device, tmp_path):
    pyre.compile(SCALED, "spirv").save(tmp_path / "scaled.pyre")
    assert list(pyre.load(tmp_path / "scaled.pyre")(np.ones(3))) == [2, 3, 4]


def test_a_saved_program_names_what_another_device_lacks(device, tmp_path, monkeypatch):
    pyre.compile(SCALED, "spirv").save(tmp_path / "scaled.pyre")
    monkeypatch.setattr(device, "limits", device.limits.without("-float64"))
    with pytest.raises(pyre.Error, match=r"needs float64, which .* lacks; compile it again"):
        pyre.load(tmp_path / "scaled.pyre")(np.ones(3))


def test_later_calls_only_submit(driver):
    exe = pyre.compile(SCALED, "spirv")
    first = exe(np.ones(3))
    driver.forget()
    assert list(exe(np.full(3, 2.0))) == [4, 6, 8] and list(first) == [2, 3, 4]
    made = [name for name, *_ in driver.calls if not name.startswith(("Destroy", "Free", "Flush", "Invalidate"))]
    assert made == ["QueueSubmit", "QueueWaitIdle"]


def test_threads_may_share_a_program(device):
    exe = pyre.compile(SCALED, "spirv")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: exe(np.full(3, float(n)))[0], range(40))) == list(range(0, 80, 2))


def test_a_device_is_chosen_by_its_number_or_its_name(device):
    for wish in (0, device.name[:5].upper()):
        assert list(pyre.compile(SCALED, "spirv", device=str(wish))(np.ones(3))) == [2, 3, 4]
    with pytest.raises(pyre.Error, match=r"no Vulkan device 'abacus'; the devices are 0 \("):
        pyre.compile(SCALED, "spirv", device="abacus")


@pytest.mark.parametrize("features", ["+int64", "int64", "-int63"])
def test_features_can_only_be_dropped(device, features):
    with pytest.raises(pyre.Error, match="the option 'features' takes -int64, "):
        pyre.compile(SCALED, "spirv", features=features)


def test_too_few_bindings_are_a_diagnostic(device, monkeypatch):
    monkeypatch.setattr(device, "limits", replace(device.limits, binding_bytes=256, bindings=4))
    with pytest.raises(pyre.Error, match="needs 19 bindings of up to 256 bytes, and the device has 4"):
        pyre.compile(reduction("addi", [2, 256 + 32], 0, "i32"), "spirv")


def test_too_many_elements_are_a_diagnostic(device):
    with pytest.raises(pyre.Error, match="needs to count to 8,589,934,592"):
        pyre.compile(reduction("addi", [1 << 33], 0, "i8"), "spirv")


@pytest.mark.parametrize(
    ("system", "names", "advice"),
    [
        ("linux", ["libvulkan.so.1"], "apt install libvulkan1"),
        ("windows", ["vulkan-1.dll"], "the maker of your GPU"),
        ("macos", ["/sdk/lib/libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib", "libMoltenVK.dylib"], "brew"),
    ],
)
def test_without_a_loader_a_message_says_what_to_install(monkeypatch, system, names, advice):
    def refuse(name):
        tried.append(name)
        raise OSError

    tried = []
    monkeypatch.setenv("VULKAN_SDK", "/sdk")
    monkeypatch.setattr(api, "HERE", SimpleNamespace(system=system))
    monkeypatch.setattr(api, "ctypes", SimpleNamespace(CDLL=refuse))
    with pytest.raises(pyre.Error, match=f"no Vulkan loader; .*{advice}"):
        api._loader.__wrapped__()
    assert [name for name in tried if name in names] == names


@pytest.mark.linux
def test_a_portability_driver_is_found(device, tmp_path):
    """The loader treats it as it does MoltenVK."""
    if not (found := next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), None)):
        pytest.skip("lavapipe is not installed")
    manifest, path = json.loads(found.read_text()), tmp_path / "portable.json"
    manifest["file_format_version"], manifest["ICD"]["is_portability_driver"] = "1.0.1", True
    path.write_text(json.dumps(manifest))
    drivers = {"VK_ICD_FILENAMES": str(path), "VK_DRIVER_FILES": str(path)}
    script = "import sys, numpy, pyre; print(pyre.compile(sys.stdin.read(), 'spirv')(numpy.ones(3)))"
    assert python("-c", script, text=SCALED, **drivers).stdout == "[2. 3. 4.]\n"
    unasked = "from pyre_spirv.vulkan import device; device._PORTABILITY_ENUMERATION = b''; device.find_device()"
    assert "there is no device" in python("-c", unasked, **drivers).stderr


def test_the_portability_subset_is_enabled_where_it_is_offered(device, driver, monkeypatch):
    monkeypatch.setattr(device, "_extensions", device._extensions | {b"VK_KHR_portability_subset"})
    driver.fail("CreateDevice", -3)
    with pytest.raises(pyre.Error):
        device._open()
    ((_, info, _, _),) = driver.of("CreateDevice")
    assert b"VK_KHR_portability_subset" in (ctypes.c_char_p * info.extensionCount).from_address(info.extensions)


@pytest.mark.parametrize(
    ("independence", "has", "modes"),
    [
        (1, (1, 0, 0), [16]),
        (0, (1, 0, 1), [16, 64]),
        (0, (1, 1, 0), []),
        (2, (1, 1, 1), [16, 32, 64]),
        (2, (1, 0, 1), []),
    ],
)
def test_float_modes_are_set_together_where_the_device_ties_them(independence, has, modes):
    controls = _float_controls(api.FloatControlsProperties(denormIndependence=independence, denormPreserve=has))
    limits = Limits(float_controls=controls)
    assert limits.float_modes([16]) == [("DenormPreserve", width) for width in modes]
    assert not limits.without("-float-controls").float_modes([16])


def test_a_saved_program_names_the_float_mode_that_another_device_lacks(device, monkeypatch):
    monkeypatch.setattr(device, "limits", replace(device.limits, float_controls=(("float-controls", (32, 64)),)))
    stored = pickle.dumps(pyre.compile(SCALED, "spirv"))
    monkeypatch.setattr(device, "limits", replace(device.limits, float_controls=(("float-controls", (32,)),)))
    with pytest.raises(pyre.Error, match="needs SignedZeroInfNanPreserve for f64, which"):
        pickle.loads(stored)(np.ones(3))


def test_without_a_device_shaders_can_be_emitted_but_not_run(tmp_path, validate):
    none = {"VK_ICD_FILENAMES": str(tmp_path / "none.json"), "VK_DRIVER_FILES": str(tmp_path / "none.json")}
    ran = python("-m", "pyre", "run", "--target", "spirv", text=SCALED, **none)
    assert ran.returncode == 1 and "mesa-vulkan-drivers" in ran.stderr
    emitted = python(
        "-m", "pyre", "compile", "--target=spirv", "--emit=spv", "-o", tmp_path / "out", text=SCALED, **none
    )
    assert not emitted.returncode, emitted.stderr
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    (step,) = manifest["functions"]["main"]["steps"]
    assert "Float64" in manifest["kernels"][step["dispatch"]]["capabilities"]
    validate((tmp_path / f"out/{step['dispatch']}.spv").read_bytes())
    (weights,) = (binding for binding in step["bindings"] if binding["memory"] == "weights")
    assert list(np.fromfile(tmp_path / "out/weights.bin", count=3, offset=weights["offset"])) == [2, 3, 4]


@pytest.mark.parametrize(
    "text", [matmul(20, 20, 20), counting(2), reduction("maximumf", [2, 300], 1)], ids=map(str, range(3))
)
def test_emitted_shaders_can_be_read_back(text, tmp_path, validate):
    assert not run_command("compile", "--target=spirv", "--emit=spv", "-o", tmp_path / "out", stdin=text).status
    for path in (tmp_path / "out").glob("*.spv"):
        read = run_command("translate", "--deserialize-spirv", path)
        assert not run_command("translate", "--serialize-spirv", "-o", path, stdin=read.stdout).status, read.stderr
        validate(path.read_bytes())


@pytest.mark.linux
def test_the_validation_layers_find_nothing(device):
    script = """
import gc, numpy as np, pyre
from dataclasses import replace
from pyre_spirv.vulkan.device import find_device
from pyre.testing import assert_matches_interpreter as check
from spirv.kernels import *
check(matmul(20, 20, 20, "f16", "f16"), target="spirv")
check(reduction("maxsi", [2, 300], 1, "i8"), target="spirv")
check(counting(500), [np.arange(500, dtype=np.int32), np.array(3, np.int32)], "spirv")
check(stepping(500, "%fixed"), target="spirv")
from spirv.test_vulkan_runtime import CACHES, ONES
stateful = pyre.compile(CACHES, "spirv")
stateful(ONES, 0)
stateful.copy().run("swap", [])
device = find_device()
device.connect().is_lost = True
device.limits = replace(device.limits, binding_bytes=4096, buffer_bytes=4096)
device.work_at_once = 10_000
check(matmul(100, 20, 100), target="spirv")
del stateful
gc.collect()
print(sum("libVkLayer_khronos_validation" in line for line in open("/proc/self/maps")) > 0)
"""
    layers = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    }
    done = python("-c", script, **layers)
    if done.stdout == "False\n" and not os.environ.get("CI"):
        pytest.skip("the validation layers are not installed")
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr


def test_a_forked_process_gets_a_diagnostic_and_does_not_hang(device, monkeypatch):
    exe = pyre.compile(SCALED, "spirv")
    exe(np.ones(3))
    monkeypatch.setattr(device, "_process", os.getppid())
    with pytest.raises(pyre.Error, match="cannot be used after a fork"):
        exe(np.ones(3))
