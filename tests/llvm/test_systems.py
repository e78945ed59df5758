"""What each operating system does in its own way. These tests run on all of them."""

import _thread
import ctypes
import importlib
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pyre
from core.programs import SUBTRACT, refusal
from llvm.test_native_runtime import CUBE, SPIN_IN_KERNEL, cubes_rightly
from pyre import system
from pyre.target import create_target, trial
from pyre.testing import run_command
from pyre_llvm.objects import workers

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words, **options):
    return subprocess.run([sys.executable, "-m", "pyre", *words], capture_output=True, timeout=170, **options)


def names_in_use():
    sources = (file.read_text("utf-8") for top in ("core", "plugins") for file in ROOT.glob(f"{top}/**/src/**/*.py"))
    return {name for text in sources for name in re.findall(r"(?<![\w.`])system\.(\w+)", text)}


def test_this_system_has_all_that_pyre_asks_of_one():
    assert {"cores", "replace_file"} <= names_in_use() <= set(dir(system))
    l1, l2 = system.cache_sizes()
    assert system.cores() >= 1 and system.memory_bytes() > 1 << 28 and (l1 == 0 or 4096 <= l1 < l2)


def test_nothing_else_asks_which_system_this_is():
    words = re.compile(
        r"sys\.platform|os\.name|platform\.(system|machine)\(|CDLL\(None|register_at_fork|\"/(proc|dev)/"
    )
    files = [file for top in ("core", "plugins") for file in ROOT.glob(f"{top}/**/src/**/*.py")]
    assert {file.parent.name for file in files if words.search(file.read_text("utf-8"))} == {"system"}


def test_threads_share_a_pool_that_sleeps_and_wakes():
    compiled = pyre.compile(CUBE, threads=3)
    assert compiled.target.name != "interpreter"
    for _ in range(2):
        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(lambda seed: cubes_rightly(compiled, seed), range(60)))
        time.sleep(0.1)


def test_the_cache_serves_a_second_compile(monkeypatch):
    pyre.compile(CUBE)
    monkeypatch.setattr(workers, "translate", None)
    assert cubes_rightly(pyre.compile(CUBE), 0)


def test_a_file_is_saved_over_while_it_is_mapped():
    pyre.compile(CUBE).save("modèle 模型.pyre")
    first = pyre.load("modèle 模型.pyre", mmap=True)
    pyre.compile(SUBTRACT).save("modèle 模型.pyre")
    assert cubes_rightly(first, 0)
    assert pyre.load("modèle 模型.pyre")([3] * 4, [1] * 4).tolist() == [11] * 4


def test_a_file_is_saved_over_once_its_reader_has_finished():
    Path("model.pyre").write_text("old")
    threading.Timer(0.2, Path("model.pyre").open("rb").close).start()  # noqa: SIM115
    pyre.compile(SUBTRACT, "interpreter", cache=False).save("model.pyre")
    assert pyre.load("model.pyre").functions and os.listdir() == ["model.pyre"]


@pytest.mark.parametrize("other", ["system", "architecture"])
def test_a_program_for_another_machine_is_refused_by_name(other):
    name, architecture, _ = system.HERE
    if other == "system":
        name = "macos" if name == "windows" else "windows"
    else:
        architecture = "x86_64" if architecture == "aarch64" else "aarch64"
    there = system.Platform.usual(name, architecture)
    pyre.compile(SUBTRACT, architecture.partition("_")[0], triple=there.triple).save("model.pyre")
    outcome = run_command("run", "model.pyre")
    assert outcome.status == 1 and f"is compiled for {there}, and this is {system.HERE}" in outcome.stderr
    assert re.search("for (Linux|macOS|Windows) on (x86_64|aarch64),", outcome.stderr)


@pytest.mark.parametrize(
    ("flags", "written", "magic"),
    [("--target riscv32 -o m.o", "m.o", b"\x7fELF"), ("--target spirv --emit spv -o m", "m/manifest.json", b"{")],
)
def test_it_compiles_for_devices(flags, written, magic):
    assert run_command("compile", *flags.split(), stdin=SUBTRACT).status == 0
    assert Path(written).read_bytes().startswith(magic)


def test_a_result_whose_size_comes_from_data_keeps_its_pages():
    text = """func.func @main(%n: index, %x: f32) -> tensor<?xf32> {
      %0 = tensor.splat %x[%n] : tensor<?xf32>
      return %0 : tensor<?xf32>
    }"""
    compiled = pyre.compile(text)
    results = [compiled(n, n) for n in (3, 2_000_000, 5, 3_000_000)]
    del compiled
    assert [(len(each), each.min(), each.max()) for each in results] == [(n, n, n) for n in (3, 2e6, 5, 3e6)]


def test_a_call_has_the_default_rounding_and_restores_its_callers():
    compiled, a, b = pyre.compile(SUBTRACT), np.ones(4, np.float32), np.full(4, 1e-10, np.float32)
    toward_zero = (
        0x300 if system.HERE.system == "windows" else 3 << (10 if system.HERE.architecture == "x86_64" else 22)
    )
    round_by = ctypes.CDLL("ucrtbase" if system.HERE.system == "windows" else None).fesetround
    try:
        assert not round_by(toward_zero)
        result, own = compiled(a, b), a - b
    finally:
        round_by(0)
    assert (result == 2).all() and (own < 1).all()


def test_ctrl_c_ends_a_call():
    compiled = pyre.compile(SPIN_IN_KERNEL.replace("TYPE", "tensor<20000xi32>"), threads=2)
    even = np.full(20_000, -200, np.int32)
    compiled(even)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(even + 1)
    assert not compiled(even).any()


def test_ctrl_c_ends_the_wait_for_a_process():
    def press(main=threading.get_ident()):  # noqa: B008
        signal.pthread_kill(main, signal.SIGINT) if hasattr(signal, "pthread_kill") else signal.raise_signal(2)

    with system.scratch_file() as errors, system.start_process([sys.executable, "-Sc", "input()"], errors) as process:
        threading.Timer(0.2, press).start()
        with pytest.raises(KeyboardInterrupt):
            system.wait_for(process.stdout.read, process.kill)
        process.kill()


def test_reduce_takes_a_script_by_its_path():
    Path("test me.py").write_text("import sys; sys.exit('subf' not in open(sys.argv[1]).read())")
    outcome = run_command("reduce", "--test", f'"{sys.executable}" -S "{Path("test me.py").resolve()}"', stdin=SUBTRACT)
    assert outcome.status == 0 and "subf" in outcome.stdout and "mulf" not in outcome.stdout


def test_reduce_judges_in_a_process_that_is_not_forked(monkeypatch):
    monkeypatch.setattr(system, "START_METHOD", "spawn")
    text = "func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> { %0 = math.tan %x : tensor<64xf32> return %0 : tensor<64xf32> }"  # noqa: E501
    outcome = run_command("reduce", "--rtol", "0", "--atol", "0", stdin=text)
    assert outcome.status == 0 and "changes what it computes" in outcome.stderr and "math.tan" in outcome.stdout


def test_the_standard_streams_carry_all_characters_and_bytes():
    failed = command("opt", input="// 模型\n模型".encode())
    assert failed.returncode == 1 and "模型".encode() in failed.stderr
    Path("model.pyre").write_bytes(
        command("compile", "--target", "interpreter", "-o", "-", input=SUBTRACT.encode()).stdout
    )
    assert pyre.load("model.pyre")([3] * 4, [1] * 4).tolist() == [11] * 4


def test_code_for_windows_probes_its_stack_and_keeps_nothing_below_it(monkeypatch):
    frame = "define void @f(i64 %i) #0 { %a = alloca [SIZE x i8] %p = getelementptr i8, ptr %a, i64 %i store volatile i8 1, ptr %p ret void }"  # noqa: E501

    def assembly(triple, size):
        target = create_target("x86", triple=triple)
        text = f"{frame.replace('SIZE', str(size))} attributes #0 = {{ nounwind {target.abi.elf_attributes} }}"
        return workers.translate([text], target.target_machine, assembly=True)[0].decode()

    for triple, careful in (("x86_64-pc-windows-msvc", True), ("x86_64-linux-gnu", False)):
        assert (assembly(triple, 13_000).count("$4096, %rsp") == 3) == careful
        assert ("subq" in assembly(triple, 64)) == careful


# A system that has never been run


@pytest.fixture
def untried(monkeypatch):
    monkeypatch.setattr(system.Platform, "has_been_run", False)
    trial._attempt.cache_clear()
    yield
    trial._attempt.cache_clear()


def test_a_target_is_tried_once_and_then_trusted(untried, monkeypatch):
    assert create_target("host", cache=False).name != "interpreter" and not Path("cache").exists()
    assert create_target("host").name != "interpreter"
    monkeypatch.setattr(trial, "_attempt", SimpleNamespace(cache_clear=trial._attempt.cache_clear))
    assert create_target("host").name != "interpreter"


@pytest.mark.parametrize(("script", "said"), [("import os; os._exit(9)", "with status 9"), ("1 / 0", "ZeroDivision")])
def test_the_interpreter_stands_in_for_a_target_that_fails(untried, monkeypatch, caplog, script, said):
    monkeypatch.setattr(trial, "_SCRIPT", script)
    assert pyre.compile(SUBTRACT, threads=2).target.name == "interpreter"
    assert re.search(f"fails on {system.HERE}, so the interpreter is used: .*{said}", caplog.text)


def test_without_llvmlite_the_missing_targets_are_named(monkeypatch, caplog):
    pyre.compile(SUBTRACT).save("model.pyre")
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    monkeypatch.setattr(workers, "_idle", type(workers._idle)(list))
    assert pyre.compile(CUBE).target.name == "interpreter"
    assert "without llvmlite, which is not installed, these are missing: aarch64, riscv32, x86" in caplog.text
    assert run_command("plugins").stdout.count("it cannot compile without llvmlite") == 3
    assert "needs llvmlite" in refusal(pyre.compile, CUBE, "x86")
    assert pyre.load("model.pyre")([3] * 4, [1] * 4).tolist() == [11] * 4


# macOS, as far as another system can tell


@pytest.mark.posix
def test_macos_has_all_that_pyre_asks_of_a_system_and_reads_sysctl(monkeypatch):
    macos, flushed = importlib.import_module("pyre.system.macos"), []
    shared = {"ABIS", "Abi", "HERE", "MOST_THREADS", "Feature", "Platform", "thread_count", "runs_here"}
    shared |= {"run_stoppably", "start_thread"}
    assert names_in_use() - set(dir(macos)) <= shared | set(dir(system.threads))
    m1 = {"logicalcpu": 4, "cpusperl2": 4, "l1dcachesize": 128 << 10, "l2cachesize": 12 << 20}
    values = {f"hw.perflevel0.{name}".encode(): value for name, value in m1.items()} | {b"has": 1, b"lacks": 0}

    def sysctlbyname(name, value, *_):
        value._obj.value = values.get(name, 77)
        return -(name not in values)

    libc = SimpleNamespace(sysctlbyname=sysctlbyname, sys_icache_invalidate=lambda *given: flushed.extend(given))
    monkeypatch.setattr(macos, "libc", libc)
    assert (macos.cores(), macos.cache_sizes()) == (4, (128 << 10, 3 << 20))
    assert [macos.has_feature(name) for name in ("has", "lacks", "unknown")] == [1, 0, 0]
    pages = macos.executable_pages(b"code")
    assert [each.value for each in flushed] == [np.frombuffer(pages, np.uint8).ctypes.data, len(pages)]


def test_code_for_apple_leaves_x18_alone_and_keeps_its_frames(monkeypatch):
    translate, texts = workers.translate, []

    def both(modules, machine, **keywords):
        texts.extend(translate(modules, machine, flags=keywords.get("flags", ""), assembly=True))
        return translate(modules, machine, **keywords)

    monkeypatch.setattr(workers, "translate", both)
    monkeypatch.setattr("pyre_llvm.host.runtime._objects", {})
    pyre.compile(CUBE.replace("96", "?"), "aarch64", cpu="apple-m1", triple="arm64-apple-darwin").save("model.pyre")
    text = b"".join(texts).decode()
    assert {"x17", "x19"} <= (registers := set(re.findall(r"\b[xw]\d+\b", text))) and not {"x18", "w18"} & registers
    assert "sysctlbyname" in text and re.search(r"mov\sx29, sp|add\sx29, sp", text)
