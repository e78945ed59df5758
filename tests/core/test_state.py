"""State and donated arguments: in place where a target can, and with the same results everywhere."""

import copy
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyre
from common import symbolic_executable
from pyre.testing import run_command

# Large enough to be updated in place on x86.
BIG, ROW = "tensor<256x128xf32>", "tensor<1x128xf32>"
ONES = np.ones((1, 128), np.float32)
CACHE = f"""
ml_program.global private mutable @cache(dense<0.0> : {BIG}) : {BIG}
func.func @main(%new: {ROW}, %at: index) {{
  %old = ml_program.global_load @cache : {BIG}
  %cache = tensor.insert_slice %new into %old[%at, 0] [1, 128] [1, 1] : {ROW} into {BIG}
  ml_program.global_store @cache = %cache : {BIG}
  %rows = arith.constant 256 : index
  %inside = arith.cmpi ult, %at, %rows : index
  cf.assert %inside, "no such row"
  return
}}
func.func @read() -> {BIG} {{
  %cache = ml_program.global_load @cache : {BIG}
  return %cache : {BIG}
}}
func.func @count() -> (f32, {BIG}) {{
  %old = ml_program.global_load @cache : {BIG}
  %one = arith.constant dense<1.0> : {BIG}
  %new = arith.addf %old, %one : {BIG}
  ml_program.global_store @cache = %new : {BIG}
  %zero = arith.constant 0 : index
  %first = tensor.extract %old[%zero, %zero] : {BIG}
  return %first, %new : f32, {BIG}
}}
func.func @unless_negative(%new: f32, %at: index) {{
  %old = ml_program.global_load @cache : {BIG}
  %cache = tensor.insert %new into %old[%at, %at] : {BIG}
  ml_program.global_store @cache = %cache : {BIG}
  %one = arith.constant 1 : index
  %kept = tensor.extract %cache[%one, %one] : {BIG}
  %zero = arith.constant 0.0 : f32
  %good = arith.cmpf oge, %kept, %zero : f32
  cf.assert %good, "negative"
  return
}}
func.func @fill(%turns: index) {{
  %old = ml_program.global_load @cache : {BIG}
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %ones = arith.constant dense<1.0> : {BIG}
  %new = scf.for %i = %zero to %turns step %one iter_args(%now = %old) -> {BIG} {{
    %next = arith.addf %now, %ones : {BIG}
    scf.yield %next : {BIG}
  }}
  ml_program.global_store @cache = %new : {BIG}
  return
}}"""
APPEND = f"""
ml_program.global private mutable @cache(dense<0.0> : {BIG}) : {BIG}
func.func @main(%a: tensor<?x128xf32>, %b: tensor<?x128xf32>) -> {BIG} {{
  %old = ml_program.global_load @cache : {BIG}
  %zero = arith.constant 0 : index
  %n = tensor.dim %a, %zero : tensor<?x128xf32>
  %new = arith.addf %a, %b : tensor<?x128xf32>
  %cache = tensor.insert_slice %new into %old[0, 0] [%n, 128] [1, 1] : tensor<?x128xf32> into {BIG}
  ml_program.global_store @cache = %cache : {BIG}
  return %cache : {BIG}
}}"""


@pytest.fixture(params=["interpreter", "x86", "riscv32", "spirv"])
def target(request, runnable):
    runnable(request.param)
    return request.param


def total(executable):
    return executable.run("read", [])[0].sum()


def test_reset_and_copy(target):
    first = pyre.compile(CACHE, target)
    first(ONES, 3)
    second = first.copy()
    second(ONES, 4)
    first(3 * ONES, 3)
    assert (total(first), total(second)) == (3 * 128, 2 * 128)
    first.reset()
    assert (total(first), total(second), total(pickle.loads(pickle.dumps(second)))) == (0, 2 * 128, 0)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_pythons_copies_have_a_state_of_their_own(duplicate):
    first = pyre.compile(CACHE)
    first(ONES, 3)
    second = duplicate(first)
    second(ONES, 4)
    assert (total(first), total(second)) == (128, 2 * 128)


def test_results_are_no_part_of_the_state(target):
    executable = pyre.compile(CACHE, target)
    (read,), (old, counted) = executable.run("read", []), executable.run("count", [])
    assert (read.max(), old, counted.min()) == (0, 0, 1)
    read[...] = counted[...] = 7
    assert executable.run("count", [])[0] == 1


def test_a_call_that_fails_early_leaves_the_state(target):
    executable = pyre.compile(CACHE, target)
    executable(ONES, 255)
    for inputs in (2 * ONES, 256), (2 * ONES, -1), (ONES[0], 0):
        with pytest.raises(pyre.Error):
            executable(*inputs)
    assert total(executable) == 128


def test_a_call_that_fails_late_leaves_the_old_state_or_none(target):
    executable = pyre.compile(CACHE, target)
    executable.run("unless_negative", [2, 1])
    with pytest.raises(pyre.Error, match="negative"):
        executable.run("unless_negative", [-1, 1])
    if target not in ("x86", "spirv"):
        assert total(executable) == 2
        return
    for use in total, pyre.Executable.copy:
        with pytest.raises(pyre.Error, match=r"@unless_negative stopped .* call reset\(\)"):
            use(executable)
    executable.reset()
    assert total(executable) == 0


@pytest.mark.posix
def test_an_interrupted_update_asks_for_a_reset():
    def stop(number, frame):
        raise TimeoutError

    executable = pyre.compile(CACHE, "x86")
    executable.run("fill", [1])
    before = signal.signal(signal.SIGALRM, stop)
    try:
        with pytest.raises(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            executable.run("fill", [1 << 60])
    finally:
        signal.signal(signal.SIGALRM, before)
    with pytest.raises(pyre.Error, match="reset"):
        total(executable)


def test_only_functions_that_store_overwrite_the_state():
    inner = pyre.compile(CACHE, "x86").program._inner
    assert (inner.in_place("main").overwritten, inner.in_place("count").overwritten) == ({2}, {0})
    assert (inner.in_place("read").taken, inner.in_place("read").overwritten) == ({0}, set())


def test_calls_that_share_a_state_take_turns():
    executable = pyre.compile(CACHE, "x86")
    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(lambda _: float(executable.run("count", [])[0]), range(200))
    assert sorted(seen) == list(range(200))


def test_state_with_dynamic_shapes(target):
    executable = symbolic_executable(APPEND, target)
    rows = np.ones((257, 128), np.float32)
    assert executable(rows[:3], rows[:3]).sum() == 6 * 128
    for a, b in (rows[:2], rows[:3]), (rows, rows):
        with pytest.raises(pyre.Error):
            executable(a, b)
    other = executable.copy()
    executable.reset()
    assert [each(rows[:1], 2 * rows[:1]).sum() for each in (executable, other)] == [3 * 128, 7 * 128]


def test_zeros_take_no_room_in_a_file(tmp_path):
    huge = CACHE.replace("256x", "65536x").replace("dense<0.0>", f'dense<"0x{"00" * (128 * 4 << 16)}">')
    pyre.compile(huge, "x86", cache=False).save(path := tmp_path / "m.pyre")
    assert path.stat().st_size < 100_000


def two_results(body, shape="8x8"):
    t = f"tensor<{shape}xf32>"
    return f"func.func @main(%a: {t}, %b: {t}) -> ({t}, {t}) {{ {body.replace('T', t)} : {t}, {t} }}"


BOTH = "%s = stablehlo.add %a, %b : T  %p = stablehlo.multiply %a, %b : T  return %s, %p"
BODIES = [
    BOTH,
    "return %b, %a",
    "return %a, %a",
    "%s = stablehlo.add %a, %a : T  return %s, %a",
    "%r = stablehlo.reverse %a, dims = [0] : T  %s = stablehlo.add %r, %a : T  return %s, %s",
    "%t = stablehlo.transpose %a, dims = [1, 0] : (T) -> T  %s = stablehlo.add %t, %b : T  return %s, %t",
    "%d = stablehlo.dot %a, %a : (T, T) -> T  %s = stablehlo.add %d, %b : T  %e = stablehlo.dot %s, %s : (T, T) -> T"
    "  return %e, %s",
]


def matrix(seed, size=8):
    return np.random.default_rng(seed).integers(-4, 4, (size, size)).astype(np.float32)


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(("shape", "donate"), [("37x37", [0]), ("37x37", ["b", 0]), ("?x?", [0, 1])])
def test_donating_changes_no_result(body, shape, donate):
    text = two_results(body, shape)
    executable, reference = symbolic_executable(text, donate=donate), pyre.compile(text, "interpreter")
    a, b = matrix(0, 37), matrix(1, 37)
    wanted, results = reference(a, b), executable(a, b)
    assert np.array_equal(results, wanted) and not np.shares_memory(*results)
    assert len(donate) == 2 or (np.array_equal(b, matrix(1, 37)) and not any(x is b for x in results))


def test_donated_arrays_that_must_not_be_overwritten(target):
    executable = pyre.compile(two_results(BOTH), target, donate=[0, 1])
    frozen, whole = matrix(0), matrix(1, 16)
    frozen.flags.writeable = False
    flat = whole.reshape(-1)
    for a, b in (
        (frozen, frozen.copy()),
        (x := matrix(2), x),
        (flat[:64].reshape(8, 8), flat[8:72].reshape(8, 8)),
        (whole[::2, ::2], whole[8:, 8:]),
    ):
        before, wanted = a.copy(), (a + b, a * b)
        results = executable(a, b)
        assert np.array_equal(results, wanted) and np.array_equal(a, before)
        assert all(result.flags.writeable for result in results)


def test_donation_is_kept_by_files_pickles_and_the_cache(tmp_path):
    text = two_results("%s = stablehlo.add %a, %b : T  return %s, %b", "?x8")
    assert run_command("compile", "--donate", "a", "-o", tmp_path / "m.pyre", stdin=text).status == 0
    loaded = pyre.load(tmp_path / "m.pyre")
    for executable in loaded, pickle.loads(pickle.dumps(loaded)), pyre.compile(text, donate=["a"]):
        assert executable(a := matrix(0), matrix(1))[0] is a
    assert pyre.compile(text)(a, a)[0] is not a
    assert "only the functions of a .pyre" in run_command("compile", "--donate", 0, "-o", "m.o", stdin=text).stderr


@pytest.mark.parametrize("donate", [[2], [-1], ["c"], [True], [0.0], True, {"main": [0]}, [[0]]])
def test_nonsense_is_not_donated(donate):
    with pytest.raises(pyre.Error, match=r"^error: donate"):
        pyre.compile(two_results(BOTH), "interpreter", donate=donate)
