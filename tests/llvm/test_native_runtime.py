"""Compiled programs in a process that lives long: threads, forks, memory, Ctrl-C and LLVM's workers."""

import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pyre
from fuzz.guards import in_child
from pyre.target import create_target
from pyre_llvm.host import runtime
from pyre_llvm.objects import workers
from pyre_x86 import cpus

# It has a temporary in the arena, and enough work for threads.
CUBE = """
func.func @main(%x: tensor<96x96xf32>) -> tensor<96x96xf32> {
  %0 = stablehlo.dot %x, %x : (tensor<96x96xf32>, tensor<96x96xf32>) -> tensor<96x96xf32>
  %1 = stablehlo.dot %0, %x : (tensor<96x96xf32>, tensor<96x96xf32>) -> tensor<96x96xf32>
  return %1 : tensor<96x96xf32>
}
"""
# It ends only if it is given false.
SPIN = """
func.func @main(%go: tensor<i1>, %x: TYPE) -> TYPE {
  %y = stablehlo.while(%a = %x) : TYPE cond { stablehlo.return %go : tensor<i1> } do {
    %b = stablehlo.sine %a : TYPE
    stablehlo.return %b : TYPE
  }
  return %y : TYPE
}
"""


def cubes_rightly(compiled, seed):
    x = np.random.default_rng(seed).integers(-3, 4, (96, 96))
    return (compiled(x.astype(np.float32)) == x @ x @ x).all()


@pytest.mark.parametrize("threads", [1, 3])
def test_one_executable_serves_many_threads(threads):
    compiled = pyre.compile(CUBE, threads=threads)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda seed: cubes_rightly(compiled, seed), range(400)))


def test_many_threads_compile_at_once():
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda seed: cubes_rightly(pyre.compile(CUBE, cache=False), seed), range(6)))


# A group keeps a row of 400 kB between its stages.
SHARES = """
func.func @main(%x: tensor<8x100000xf32>) -> tensor<8xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.exponential %x : tensor<8x100000xf32>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<8x100000xf32>, tensor<f32>) -> tensor<8xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<8xf32>) -> tensor<8x100000xf32>
  %3 = stablehlo.divide %0, %2 : tensor<8x100000xf32>
  %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.maximum across dimensions = [1]
    : (tensor<8x100000xf32>, tensor<f32>) -> tensor<8xf32>
  return %4 : tensor<8xf32>
}
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_a_group_runs_on_threads_with_small_stacks(monkeypatch, threads):
    cpu = replace(cpus.find("host"), l2_kib=1024)
    monkeypatch.setattr(cpus, "find", lambda name: cpu)
    compiled = pyre.compile(SHARES, "x86", threads=threads, cache=False)
    assert compiled.program.store().metadata["entries"]["main"][2] >= 400_000
    counts = 1000 * np.arange(1, 9)
    x = np.where(np.arange(100_000) < counts[:, None], 0, -np.inf).astype(np.float32)

    def run():
        threading.stack_size(128 << 10)  # as under musl; the helpers of a forked process get it too
        with ThreadPoolExecutor(1) as pool:
            return list(pool.map(compiled, [x] * 20))

    assert (np.array(in_child(run)) == np.float32(1) / counts.astype(np.float32)).all()


def test_a_later_call_leaves_a_result_alone():
    compiled = pyre.compile(CUBE)
    first = compiled(np.eye(96, dtype=np.float32))
    assert cubes_rightly(compiled, 0)
    assert (first == np.eye(96)).all()


@pytest.mark.linux
def test_a_forked_process_runs_and_compiles():
    """Another thread is inside the executable, and holds the pool, while the process forks."""
    compiled, done, x = pyre.compile(CUBE, threads=3), threading.Event(), np.ones((96, 96), np.float32)

    def keep_busy():
        while not done.is_set():
            compiled(x)

    def run():
        return (compiled(x) == 96**2).all(), len(os.listdir("/proc/self/task"))

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            assert [in_child(run) for _ in range(10)] == [(True, 3)] * 10
            assert in_child(lambda: (pyre.compile(CUBE, cache=False)(x) == 96**2).all())
        finally:
            done.set()
    busy.result()
    assert cubes_rightly(pyre.compile(CUBE, cache=False), 0)


@pytest.mark.parametrize(
    ("target", "variable"), [("riscv32", ""), ("host", "tosa.variable_write @last, %1 : tensor<96x96xf32>")]
)
def test_a_fork_does_not_wait_for_a_turn_that_another_thread_had(runnable, target, variable):
    """Calls take turns in the emulator, and in a program with variables."""
    runnable(target)
    text = "tosa.variable @last : tensor<96x96xf32>" + CUBE.replace("return", f"{variable}\nreturn")
    text = text.replace("96", "16")
    compiled, done, x = pyre.compile(text, target), threading.Event(), np.ones((16, 16), np.float32)
    compiled(x)
    busy = threading.Thread(target=lambda: [compiled(x).size for _ in iter(done.is_set, True)])
    busy.start()
    try:
        assert [in_child(lambda: compiled(x).max()) for _ in range(4)] == [16**2] * 4
    finally:
        done.set()
        busy.join()


@pytest.mark.linux
def test_many_calls_take_no_more_memory():
    compiled, x = pyre.compile(CUBE.replace("96", "4"), threads=2), np.ones((4, 4), np.float32)

    def resident_after(calls):
        for _ in range(calls):
            compiled(x)
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before, references = resident_after(1000), sys.getrefcount(x)
    assert resident_after(100_000) - before < 400_000
    assert sys.getrefcount(x) == references


def interrupted(function):
    """The seconds that Ctrl-C takes to end `function`."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        function()
    return time.monotonic() - start


@pytest.mark.posix
@pytest.mark.parametrize("shape", [(), (300, 300)])
def test_ctrl_c_ends_a_loop_and_the_next_call_works(shape):
    type = "".join(["tensor<", *(f"{n}x" for n in shape), "f32>"])
    compiled, x = pyre.compile(SPIN.replace("TYPE", type), threads=2), np.ones(shape, np.float32)
    seconds, result = in_child(lambda: (interrupted(lambda: compiled(True, x)), compiled(False, x)))
    assert seconds < 20
    assert (result == x).all()


# Each element counts up in twos until it is 0, which an odd one never is.
SPIN_IN_KERNEL = """
#each = affine_map<(i) -> (i)>
func.func @main(%x: TYPE) -> TYPE {
  %y = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]} outs(%x : TYPE) {
  ^bb0(%start: i32):
    %zero = arith.constant 0 : i32
    %two = arith.constant 2 : i32
    %end = scf.while (%n = %start) : (i32) -> i32 {
      %more = arith.cmpi ne, %n, %zero : i32
      scf.condition(%more) %n : i32
    } do {
    ^bb0(%n: i32):
      %next = arith.addi %n, %two : i32
      scf.yield %next : i32
    }
    linalg.yield %end : i32
  } -> TYPE
  return %y : TYPE
}
"""


@pytest.mark.posix
@pytest.mark.parametrize(("size", "threads"), [(1, 1), (8, 1), (20_000, 1), (20_000, 3)])
def test_ctrl_c_ends_a_loop_inside_a_kernel_on_whichever_thread_has_it(size, threads):
    compiled = pyre.compile(SPIN_IN_KERNEL.replace("TYPE", f"tensor<{size}xi32>"), threads=threads)
    even, last = np.full(size, -200, np.int32), np.arange(size) == size - 1
    compiled(even)
    for odd in (even + 1, even + last):
        seconds, result = in_child(lambda odd=odd: (interrupted(lambda: compiled(odd)), compiled(even)))
        assert seconds < 20 and not result.any()


@pytest.mark.posix
@pytest.mark.parametrize("target", ["interpreter", "riscv32"])
def test_ctrl_c_ends_a_loop_inside_a_kernel_on_other_targets(runnable, target):
    runnable(target)
    compiled = pyre.compile(SPIN_IN_KERNEL.replace("TYPE", "tensor<2xi32>"), target)
    assert not compiled([-2, -4]).any()
    interrupted(lambda: compiled([-2, 1]))
    assert not compiled([-2, -4]).any()


@pytest.mark.posix
def test_ctrl_c_ends_a_loop_around_shaders(runnable):
    """Inside a shader, the driver ends it."""
    runnable("spirv")
    compiled = pyre.compile(SPIN.replace("TYPE", "tensor<f32>"), "spirv")
    assert compiled(False, 1.0) == 1
    interrupted(lambda: compiled(True, 1.0))
    assert compiled(False, 2.0) == 2


@pytest.mark.posix
def test_ctrl_c_leaves_the_calls_of_other_threads_alone():
    spin, cube = pyre.compile(SPIN_IN_KERNEL.replace("TYPE", "tensor<20000xi32>")), pyre.compile(CUBE)
    with ThreadPoolExecutor(1) as pool:
        others = pool.submit(lambda: all(cubes_rightly(cube, seed) for seed in range(300)))
        interrupted(lambda: spin(np.ones(20_000, np.int32)))
    assert others.result()


def idle_worker():
    flags = create_target("host").flags
    workers.warm_up(flags)
    return workers._idle[flags][-1].process


@pytest.mark.posix
def test_ctrl_c_ends_a_compile_and_its_worker():
    def run():
        stuck = idle_worker()
        stuck.send_signal(signal.SIGSTOP)
        seconds = interrupted(lambda: pyre.compile(CUBE, cache=False))
        cubed = pyre.compile(CUBE, cache=False)(np.ones((96, 96), np.float32))
        return seconds < 20, stuck.poll(), cubed.max()

    pyre.compile(CUBE, cache=False)  # so that the interrupt finds it waiting, and not importing
    assert in_child(run) == (True, -signal.SIGKILL, 96**2)


@pytest.mark.posix
def test_ctrl_c_ends_the_command_without_a_traceback(tmp_path):
    (path := tmp_path / "spin.mlir").write_text(SPIN.replace("TYPE", "tensor<f32>"))
    script = """if True:
        import signal, sys, pyre.cli, pyre_llvm.host.runtime as runtime
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        original = runtime.Runtime.runner
        runtime.Runtime.runner = lambda *given: (original(*given), signal.setitimer(signal.ITIMER_REAL, 0.2))[0]
        pyre.cli.main(sys.argv[1:])
    """
    command = [sys.executable, "-c", script, "run", path, "--input", "i1=1", "--input", "f32=1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert done.returncode == 130
    assert "Traceback" not in done.stderr


@pytest.mark.posix
def test_a_worker_that_dies_is_an_error_and_the_next_compile_works(monkeypatch):
    send = workers._Worker.send
    with monkeypatch.context() as patch:
        patch.setattr(workers._Worker, "send", lambda self, request: (self.process.kill(), send(self, request)))
        with pytest.raises(pyre.InternalError, match="LLVM failed: its process ended with status -9"):
            pyre.compile(CUBE, cache=False)
    assert cubes_rightly(pyre.compile(CUBE, cache=False), 0)


def test_a_worker_that_died_while_idle_is_replaced():
    process = idle_worker()
    process.kill()
    process.wait()
    assert cubes_rightly(pyre.compile(CUBE, cache=False), 0)


def test_what_llvm_refuses_is_an_error():
    with pytest.raises(pyre.InternalError, match="LLVM failed"):
        workers.translate(["define nonsense"], {"triple": "x86_64-unknown-linux-gnu"})


def test_an_arena_larger_than_the_machine_is_refused():
    """Each of the tensors that the loop carries is within the limit for one."""
    huge, count = "tensor<60000000000xi32>", 64
    inits, types = ", ".join(f"%a{i} = %x" for i in range(count)), ", ".join([huge] * count)
    rotated = ", ".join(f"%a{(i + 1) % count}" for i in range(count))
    text = f"""func.func @main(%n: index, %v: i32) -> i32 {{
      %one = arith.constant 1 : index
      %x = tensor.splat %v : {huge}
      %y:{count} = scf.for %i = %one to %n step %one iter_args({inits}) -> ({types}) {{ scf.yield {rotated} : {types} }}
      %z = tensor.extract %y#0[%n] : {huge}
      return %z : i32
    }}"""
    with pytest.raises(pyre.Error, match=r"needs [\d,]{14,} bytes for its intermediate values, and this machine has"):
        pyre.compile(text)(1, 2)


@pytest.mark.parametrize("threads", [0, -1, 100_000])
def test_a_wrong_number_of_threads_is_refused(threads):
    with pytest.raises(pyre.Error, match=f"must be from 1 to 1024, not {threads}"):
        pyre.compile(CUBE, threads=threads)


PAIR = """
func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
  %0 = stablehlo.add %x, %y : tensor<2x3xf32>
  %1 = stablehlo.subtract %x, %y : tensor<2x3xf32>
  return %0, %1 : tensor<2x3xf32>, tensor<2x3xf32>
}
"""


def test_a_later_call_still_converts_or_refuses_what_is_not_a_plain_array():
    run, x = pyre.compile(PAIR), np.arange(6, dtype=np.float32).reshape(2, 3)
    run(x, x)
    unaligned = np.ndarray(x.shape, x.dtype, b"\0" + x.tobytes(), 1)
    for same in (x, np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], unaligned, x.view(np.recarray)):
        np.testing.assert_array_equal(run(x, same), [2 * x, 0 * x])
    for other in (x.reshape(3, 2), x.ravel(), x[None], x[:, :2].copy(), x.view(np.int32), None):
        with pytest.raises(pyre.Error, match="input 1"):
            run(x, other)
    with pytest.raises(pyre.Error, match="2 inputs"):
        run.run("main", [x])


def test_a_call_keeps_no_references():
    run, x, bad = pyre.compile(PAIR), np.ones((2, 3), np.float32), np.ones((3, 2), np.float32).T
    before = sys.getrefcount(x), sys.getrefcount(bad)
    for _ in range(3):
        results = run.run("main", [x, x])
        run.run("main", (x, bad))
    assert (sys.getrefcount(x), sys.getrefcount(bad)) == before
    first = weakref.ref(results[0])
    del results
    assert first() is None


def test_the_runtime_is_compiled_by_a_worker_that_is_there_already(monkeypatch):
    monkeypatch.setattr(workers, "_idle", type(workers._idle)(list))
    monkeypatch.setattr(runtime, "_objects", {})
    pyre.compile(PAIR, cache=False).program.store()
    assert len(workers._idle) == 1
