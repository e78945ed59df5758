"""No file is lost or laid open, and a loaded program depends on none."""

import gc
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyre
from core.programs import SUBTRACT, refusal
from pyre.storage import cache
from pyre.testing import run_command

A = np.float32([1, 2, 3, 4])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("model").write_text(SUBTRACT)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.posix
@pytest.mark.parametrize(
    "command",
    [
        "compile model -o model",
        "compile model -o ./link",
        "compile link --emit llvm -o model",
        "compile model.h -o model.o",
        "run model --output model",
        "run model --input x.npz --expect y.npy --output y.npy",
        "view model -o model",
        "view model.html",
        "view model --input x.npz -o x.npz",
        "opt model --mlir-elide-elementsattrs-if-larger=1 -o model",
        "opt model.tflite -o model.tflite",
        "reduce model --input x.npz -o x.npz",
        "reduce model --test ./model.h -o model.h",
        "translate model --serialize-spirv -o model",
        "translate model --deserialize-spirv -o model",
    ],
)
def test_no_command_replaces_its_input_with_another_kind_of_file(command):
    Path("link").symlink_to("model")
    for name in ("model.h", "model.html", "model.tflite"):
        Path(name).write_text(SUBTRACT)
    np.savez("x.npz", A, A)
    np.save("y.npy", A)
    before, outcome = contents(), run_command(*command.split())
    assert outcome.status == 1 and "is an input of this command" in outcome.stderr and contents() == before


def test_the_standard_input_is_an_input_too():
    with Path("model").open() as file:
        done = subprocess.run([sys.executable, "-m", "pyre", "compile", "-o", "model"], stdin=file, capture_output=True)
    assert done.returncode == 1 and Path("model").read_text() == SUBTRACT


def test_a_file_may_be_replaced_by_its_own_kind():
    np.save("x.npy", A)
    assert run_command("opt", "model", "-o", "model").status == 0
    assert run_command("run", "model", "--input", "x.npy", "--input", "x.npy", "--output", "x.npy").status == 0
    assert "%arg0" in Path("model").read_text() and np.load("x.npy").tolist() == [1, 4, 9, 16]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("view --seconds 0", "model.html"),
        *(("compile --target spirv --emit spv -o .", name) for name in ("manifest.json", "weights.bin")),
    ],
)
def test_a_file_that_was_not_named_is_replaced_only_if_pyre_wrote_it(command, name):
    Path(name).write_text("{}")
    before, outcome = contents(), run_command(*command.split(), "model")
    assert outcome.status == 1 and "Pyre did not write it" in outcome.stderr and contents() == before
    Path(name).unlink()
    for text in SUBTRACT, SUBTRACT.replace("4x", "5x"):
        Path("model").write_text(text)
        before = contents()
        assert run_command(*command.split(), "model").status == 0 and contents() != before


def test_two_results_do_not_share_a_file():
    text = "func.func @main(%x: f32) -> (f32, f32) { return %x, %x : f32, f32 }"
    assert "two results" in run_command("run", "--output", "y.npy", "--output", "./y.npy", stdin=text).stderr
    assert run_command("run", "--output", "y.npz", stdin=text).status == 0 and len(np.load("y.npz")) == 2


def test_only_pyres_own_header_is_replaced():
    Path("model.h").write_text("#pragma once\n")
    before, outcome = contents(), run_command("compile", "model", "-o", "model.a")
    assert outcome.status == 1 and "Pyre did not write it" in outcome.stderr and contents() == before
    Path("model.h").unlink()
    for name in ("first", "second"):
        assert run_command("compile", "model", "--name", name, "-o", "model.O").status == 0
        assert f"{name}_main" in Path("model.h").read_text() and f"{name}_main".encode() in Path("model.O").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        *(f"compile -o m.{suffix}" for suffix in ("C", "h", "exe", "mlir", "onnx", "spv")),
        "compile --emit obj -o m.so",
        "compile --emit artifact -o m.so.1",
        "compile --emit lib -o m.obj",
        "compile --emit artifact -o m.o",
        "compile --emit llvm -o m.s",
        "run --output y.csv",
        "opt -o m.pyre",
        "view -o m.png",
    ],
)
def test_an_output_is_what_its_suffix_says(command):
    outcome = run_command(*command.split(), "model")
    assert outcome.status == 1 and "which is not what ." in outcome.stderr and os.listdir() == ["model"]


@pytest.mark.parametrize("output", ["m.pyre", "m.o"])
def test_an_empty_program_replaces_nothing(output):
    assert "<stdin> is empty" in run_command("compile", "-o", output).stderr and os.listdir() == ["model"]


def test_saving_minds_the_suffix_too():
    assert "end it in .pyre" in refusal(pyre.compile(SUBTRACT).save, "m.so")


@pytest.mark.posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode(mode):
    (path := Path("m.pyre")).touch()
    path.chmod(mode)
    pyre.compile(SUBTRACT).save(path)
    assert path.stat().st_size and path.stat().st_mode & 0o777 == mode
    assert [entry.stat().st_mode & 0o777 for entry in cache.directory().iterdir()] == [0o600]


def test_a_loaded_program_outlives_its_file():
    pyre.compile(SUBTRACT).save("m.pyre")
    executables = [pyre.load("m.pyre"), pyre.compile(SUBTRACT)]
    for path in (Path("m.pyre"), *cache.directory().iterdir()):
        path.write_bytes(bytes(path.stat().st_size))
    assert [executable(A, A).tolist() for executable in executables] == [[1, 4, 9, 16]] * 2


@pytest.mark.linux
def test_only_mmap_shares_pages_and_nothing_holds_a_descriptor():
    pyre.compile(SUBTRACT).save(path := Path("m.pyre").resolve())
    descriptors, maps = len(os.listdir("/proc/self/fd")), Path("/proc/self/maps")
    kept = [pyre.load(path), pyre.compile(SUBTRACT), pyre.compile(Path("model"))]
    assert str(path) not in maps.read_text()
    kept.append(pyre.load(path, mmap=True))
    gc.collect()
    assert str(path) in maps.read_text() and len(os.listdir("/proc/self/fd")) <= descriptors
    assert kept.pop()(A, A).tolist() == [1, 4, 9, 16]
    gc.collect()
    assert str(path) not in maps.read_text()


@pytest.mark.parametrize(
    ("target", "compiled", "running", "other"),
    [
        ("x86", {"cpu": "haswell"}, {"threads": 2, "cache": False}, {"cpu": "x86-64"}),
        ("x86", {"cpu": "x86-64"}, {}, {"cpu": "host"}),
        ("x86", {"threads": 1}, {"threads": 2}, {"profile": True}),
        ("x86", {"fast-min-max": "true"}, {}, {"fast_min_max": False}),
        ("riscv32", {"features": "+m,+f", "abi": "ilp32f"}, {"instruction_limit": 10**6}, {"abi": "ilp32"}),
        ("spirv", {"features": "-int64"}, {"device": "0"}, {"features": ""}),
    ],
)
def test_load_follows_an_option_or_refuses_it(target, compiled, running, other, runnable):
    runnable(target)
    pyre.compile(SUBTRACT, target, **compiled).save("m.pyre")
    pickle.loads(pickle.dumps(pyre.load("m.pyre", **running))).save("again.pyre")
    for path in ("m.pyre", "again.pyre"):
        assert f"to change the option '{next(iter(other))}'" in refusal(pyre.load, path, **other)
        for key, value in (compiled | running).items():
            assert pyre.load(path, **{key: value})(A, A).tolist() == [1, 4, 9, 16]


@pytest.mark.parametrize(
    ("text", "size"),
    [("100M", 100 << 20), ("1.5 GiB", 3 << 29), ("2kb", 2000), ("1e9", 10**9), ("0", 0), ("", 4 << 30)],
)
def test_the_size_of_the_cache(text, size, monkeypatch):
    monkeypatch.setenv("PYRE_CACHE_BYTES", text)
    assert cache.limit() == size


@pytest.mark.parametrize("text", ["lots", "-1", "1,5G", "M"])
def test_a_size_that_is_none(text, monkeypatch):
    monkeypatch.setenv("PYRE_CACHE_BYTES", text)
    assert "PYRE_CACHE_BYTES must be a size" in refusal(pyre.compile, SUBTRACT)


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("PYRE_CACHE_DIR", "~/kept")
    pyre.compile(SUBTRACT)
    assert len(os.listdir(tmp_path / "kept")) == 1 and os.listdir() == ["model"]
