"""What a caller has set up, and keeps: its floating-point mode, its signal handlers, its collector and gevent."""

import ctypes
import gc
import pickle
import platform
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pytest

import pyre
from fuzz.guards import in_child
from llvm.test_native_runtime import CUBE, SPIN
from pyre.collector import collector_paused
from pyre.isolation import isolated
from pyre.passes import PassManager
from pyre_llvm.host import load_code

TARGETS = pytest.mark.parametrize("target", ["host", "interpreter", "riscv32", "spirv"])
LOOP = SPIN.replace("TYPE", "tensor<f32>")
libc = ctypes.CDLL(None)

# Values of x86's MXCSR.
DEFAULT, FLUSHING, UPWARD, TRAPPING = 0x1F80, 0x9FC0, 0x5F80, 0x1100
MODES = pytest.mark.parametrize("mode", [FLUSHING, UPWARD, TRAPPING], ids=["flushing", "upward", "trapping"])


def current_mode():
    libc.fegetenv(environment := (ctypes.c_uint32 * 8)())
    return environment[7] & ~0x3F


@contextmanager
def float_mode(mode):
    if platform.machine() != "x86_64":
        pytest.skip("it sets x86's register")
    libc.fegetenv(environment := (ctypes.c_uint32 * 8)())
    environment[7] = mode
    libc.fesetenv(environment)
    try:
        yield
        assert current_mode() == mode
    finally:
        environment[7] = DEFAULT
        libc.fesetenv(environment)


def bits(arrays):
    return [array.tobytes() for array in arrays]


# A subnormal that is parsed, one that is folded, one that is an argument, an inexact quotient and one by zero.
DELICATE = """
func.func @main(%x: TYPE, %y: tensor<2xf32>) -> (TYPE, TYPE, TYPE, tensor<2xf32>) {
  %tiny = arith.constant dense<1.0e-39> : TYPE
  %third = arith.constant dense<0.7> : TYPE
  %folded = arith.mulf %tiny, %third : TYPE
  %0 = arith.addf %x, %folded : TYPE
  %1 = arith.divf %third, %x : TYPE
  %2 = arith.mulf %x, %third : TYPE
  return %0, %1, %2, %y : TYPE, TYPE, TYPE, tensor<2xf32>
}
"""


@MODES
@TARGETS
def test_the_callers_mode_changes_no_result(runnable, tmp_path, target, mode):
    runnable(target)
    size, options = (1 << 18, {"threads": 5}) if target == "host" else (8, {})
    text = DELICATE.replace("TYPE", f"tensor<{size}xf32>")
    inputs = np.resize(np.float32([0, 1e-40, 3, 11]), size), [1e-40, 0.7]

    def results():
        with float_mode(mode):
            compiled = pyre.compile(text, target, cache=False, **options)
            compiled.save(tmp_path / "saved.pyre")
            copies = compiled, pyre.load(tmp_path / "saved.pyre", **options), pickle.loads(pickle.dumps(compiled))
            return [bits(each(*inputs)) for each in copies]

    got = results() if target == "spirv" else in_child(results)  # a child starts its helpers anew, and may trap
    assert got == [bits(pyre.compile(text, target, cache=False, **options)(*inputs))] * 3


@MODES
def test_the_callers_mode_changes_no_text_and_no_compile_at_a_call(mode):
    def folded():
        module = pyre.parse(DELICATE.replace("TYPE", "tensor<4xf32>"))
        PassManager().run(module, "canonicalize")
        return str(module), bits([pyre.compile(dynamic, cache=False)(np.zeros(2, np.float32))])

    dynamic = """func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
      %tiny = stablehlo.constant dense<1.0e-39> : tensor<f32>
      %sum = stablehlo.add %tiny, %tiny : tensor<f32>
      return %sum : tensor<f32> }"""
    assert in_child(float_mode(mode)(folded)) == folded()


@contextmanager
def alarm(handler, seconds, interval=0):
    """It counts the process's own time, so a busy machine changes nothing."""
    earlier = signal.signal(signal.SIGVTALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds, interval)
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        assert signal.signal(signal.SIGVTALRM, earlier) is handler


def expire(error, *_):
    raise error


def expire_without_arguments(error, number, frame):
    del number, frame
    raise error


@TARGETS
@pytest.mark.parametrize("kind", [TimeoutError, ValueError, MemoryError, SystemExit])
@pytest.mark.parametrize("function", [expire, expire_without_arguments])
def test_a_handlers_exception_ends_a_call(runnable, target, kind, function):
    runnable(target)
    compiled, error = pyre.compile(LOOP, target), kind("late")
    compiled(False, 1.0)
    with float_mode(UPWARD), pytest.raises(kind) as caught, alarm(partial(function, error), 0.005):
        compiled(True, 1.0)
    assert caught.value is error and error.__context__ is None
    assert compiled(False, 2.0) == 2


@TARGETS
def test_a_handler_runs_in_the_callers_mode(runnable, target):
    def note(*_):
        seen.append(current_mode())
        if len(seen) == 2:
            raise TimeoutError

    runnable(target)
    compiled, seen = pyre.compile(LOOP, target), []
    compiled(False, 1.0)
    inputs = np.array(True), np.ones((), np.float32)
    with float_mode(FLUSHING), pytest.raises(TimeoutError), alarm(note, 0.005, 0.02):
        compiled(*inputs)
    assert set(seen) == {FLUSHING}


@pytest.mark.parametrize("work", ["parse", "compile", "cached", "load", "save", "arguments"])
def test_a_handlers_exception_gets_through_wherever_it_comes(tmp_path, work):
    """A signal is sent as one function after another is entered."""

    class Exporter:
        __dlpack__ = staticmethod(lambda **options: x.__dlpack__(**options))

    def signal_at(count, frame, event, argument):
        if event == "call" and next(calls) == count:
            sent.append(count)
            signal.raise_signal(signal.SIGVTALRM)

    compiled, path, x = pyre.compile(LOOP), tmp_path / "loop.pyre", np.ones((), np.float32)
    compiled.save(path)
    run, step = {
        "parse": (lambda: pyre.parse(LOOP), 53),
        "compile": (lambda: pyre.compile(LOOP, cache=False), 2003),
        "cached": (lambda: pyre.compile(LOOP), 307),
        "load": (lambda: pyre.load(path)(False, x), 11),
        "save": (lambda: compiled.save(path), 3),
        "arguments": (lambda: compiled(False, Exporter()), 1),
    }[work]
    run()
    for count in range(0, 40 * step, step):
        error = (RuntimeError if work == "arguments" else TimeoutError)("late")
        calls, sent, caught = iter(range(10**9)), [], None
        with alarm(partial(expire, error), 0):
            try:
                sys.setprofile(partial(signal_at, count))
                run()
            except type(error) as raised:
                caught = raised
            finally:
                sys.setprofile(None)
        assert caught is (error if sent else None) and gc.isenabled()


def test_nothing_inside_can_swallow_a_handlers_exception():
    @isolated
    def careless():
        with suppress(BaseException):
            signal.raise_signal(signal.SIGVTALRM)

    with pytest.raises(TimeoutError), alarm(partial(expire, TimeoutError), 0):
        careless()


def test_a_handlers_exception_that_the_caller_has_caught_is_not_raised_again():
    with alarm(partial(expire, TimeoutError), 0):
        try:
            signal.raise_signal(signal.SIGVTALRM)
        except TimeoutError:
            with pytest.raises(pyre.Error, match="takes 2 inputs"):
                pyre.compile(LOOP)()


def test_the_systems_action_for_a_signal_is_kept():
    def flags():
        libc.sigaction(signal.SIGVTALRM, None, action := (ctypes.c_int * 64)())
        return action[34]

    with alarm(print, 0):
        signal.siginterrupt(signal.SIGVTALRM, False)
        before = flags()
        assert isolated(flags)() == flags() == before


def test_pauses_that_overlap_leave_the_collector_as_it_was():
    first, second = collector_paused(), collector_paused()
    for each in (first, second):
        each.__enter__()
    assert not gc.isenabled() and in_child(gc.isenabled)
    for each in (first, second):
        each.__exit__(None, None, None)
    assert gc.isenabled()
    gc.disable()
    try:
        with collector_paused():
            assert not in_child(gc.isenabled)
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_a_program_runs_where_no_thread_can_start():
    def run():
        threading.stack_size(1 << 60)
        return pyre.compile(CUBE, threads=3)(np.ones((96, 96), np.float32)).min()

    assert in_child(run) == 96**2


def test_threads_that_load_the_same_code_at_once_get_the_copy_that_stays(monkeypatch):
    def in_step(code):
        both.wait(10)
        return pages(code)

    both, pages = threading.Barrier(2), pyre.system.executable_pages
    monkeypatch.setattr(pyre.system, "executable_pages", in_step)
    with ThreadPoolExecutor(2) as pool:
        assert {*pool.map(load_code, [b"new code"] * 2)} == {load_code(b"new code")}


UNDER_GEVENT = """
import signal, sys
if sys.argv[3] == "late":
    import pyre; pyre.compile(sys.argv[1], cache=False)
import gevent, gevent.monkey
gevent.monkey.patch_all()
import numpy as np, pyre

def cube():
    return pyre.compile(sys.argv[1], threads=2, cache=False)(np.ones((96, 96), np.float32)).min()

def is_interrupted(target):
    loop = pyre.compile(sys.argv[2], target)
    loop(False, 1.0)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        loop(True, 1.0)
    except KeyboardInterrupt:
        return loop(False, 2.0) == 2

pyre.compile(sys.argv[1], cache=False)  # gevent can hang when a thread and a greenlet import one module at once
jobs = [gevent.get_hub().threadpool.spawn(cube), gevent.spawn(cube), gevent.spawn(cube)]
assert [job.get() for job in jobs] == [96**2] * 3 and not signal.pthread_sigmask(signal.SIG_BLOCK, [])
signal.signal(signal.SIGALRM, signal.default_int_handler)
assert all(gevent.spawn(is_interrupted, target).get() for target in ("host", "riscv32"))
"""


@pytest.mark.parametrize("patched", ["early", "late"])
def test_threads_compiles_and_ctrl_c_work_under_gevent(runnable, patched):
    pytest.importorskip("gevent")
    runnable("riscv32")
    command = [sys.executable, "-c", UNDER_GEVENT, CUBE, LOOP, patched]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
