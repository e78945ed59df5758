"""Memory, submissions and the state, on devices that are smaller or less forgiving than lavapipe."""

import gc
import math
import pickle
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import pyre
from common import tensor
from pyre.testing import assert_matches_interpreter
from pyre_spirv.codegen import schedules
from pyre_spirv.vulkan import api, memory
from pyre_spirv.vulkan.device import Device
from spirv.kernels import counting, matmul, reduction, stepping

DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8, "i4": ml_dtypes.int4}
BIG, ROW = "tensor<256x128xf32>", "tensor<1x128xf32>"
BIG_BYTES, ONES = 256 * 128 * 4, np.ones((1, 128), np.float32)
CACHES = f"""
ml_program.global private mutable @a(dense<0.0> : {BIG}) : {BIG}
ml_program.global private mutable @b(dense<2.0> : {BIG}) : {BIG}
ml_program.global private mutable @calls(dense<5> : tensor<i32>) : tensor<i32>
func.func @main(%new: {ROW}, %at: index) -> (tensor<i32>, f32) {{
  %old = ml_program.global_load @a : {BIG}
  %a = tensor.insert_slice %new into %old[%at, 0] [1, 128] [1, 1] : {ROW} into {BIG}
  ml_program.global_store @a = %a : {BIG}
  %calls = ml_program.global_load @calls : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %more = arith.addi %calls, %one : tensor<i32>
  ml_program.global_store @calls = %more : tensor<i32>
  %rows = arith.constant 256 : index
  %inside = arith.cmpi ult, %at, %rows : index
  cf.assert %inside, "no such row"
  %zero = arith.constant 0 : index
  %corner = tensor.extract %a[%zero, %zero] : {BIG}
  return %more, %corner : tensor<i32>, f32
}}
func.func @read() -> ({BIG}, {BIG}) {{
  %a = ml_program.global_load @a : {BIG}
  %b = ml_program.global_load @b : {BIG}
  return %a, %b : {BIG}, {BIG}
}}
func.func @swap() {{
  %a = ml_program.global_load @a : {BIG}
  %b = ml_program.global_load @b : {BIG}
  ml_program.global_store @a = %b : {BIG}
  ml_program.global_store @b = %a : {BIG}
  return
}}
func.func @add(%rows: tensor<?x128xf32>) {{
  %old = ml_program.global_load @b : {BIG}
  %zero = arith.constant 0 : index
  %n = tensor.dim %rows, %zero : tensor<?x128xf32>
  %b = tensor.insert_slice %rows into %old[0, 0] [%n, 128] [1, 1] : tensor<?x128xf32> into {BIG}
  ml_program.global_store @b = %b : {BIG}
  return
}}"""
STATIC_CACHES = CACHES[: CACHES.index("func.func @add")]
COUNTER = """
ml_program.global private mutable @n(dense<0> : tensor<i32>) : tensor<i32>
func.func @main() -> tensor<i32> {
  %n = ml_program.global_load @n : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %next = arith.addi %n, %one : tensor<i32>
  ml_program.global_store @n = %next : tensor<i32>
  return %next : tensor<i32>
}"""


def weight(number, width, element):
    most = 100 if element == "i8" else 7
    return np.random.default_rng(number).integers(-most, most + 1, (width, width))


def layers(count, width, rows, element="f32"):
    """Products with weights that are stored as `element`."""
    x, stored, w = tensor([rows, width], "f32"), tensor([width, width], element), tensor([width, width], "f32")
    lines = []
    for i in range(count):
        bits = weight(i, width, element).astype(DTYPES[element]).tobytes().hex()
        lines += [
            f'%s{i} = stablehlo.constant dense<"0x{bits}"> : {stored}',
            f"%w{i} = stablehlo.convert %s{i} : ({stored}) -> {w}",
            f"%x{i + 1} = stablehlo.dot_general %x{i}, %w{i}, contracting_dims = [1] x [0] : ({x}, {w}) -> {x}",
        ]
    return f"func.func @main(%x0: {x}) -> {x} {{ {' '.join(lines)} return %x{count} : {x} }}"


def signs(*shape):
    return np.random.default_rng(0).integers(-1, 2, shape).astype(np.float32)


def sums(executable):
    return [each.sum() / 128 for each in executable.run("read", [])]


def shrink(device, monkeypatch, size, **more):
    limits = replace(device.limits, binding_bytes=size, buffer_bytes=size)
    monkeypatch.setattr(device, "limits", replace(limits, **more))


# Memory


@pytest.mark.parametrize("limit", ["maxBufferSize", "maxMemoryAllocationSize"])
def test_the_largest_buffer_is_read_from_the_device(device, driver, limit):
    def lower(real, physical, properties):
        real(physical, properties)
        while not hasattr(properties, limit):
            properties = properties._kept[-1]  # the next in the chain
        setattr(properties, limit, 3 << 20)

    driver.instead["GetPhysicalDeviceProperties2"] = lower
    again = Device(device._physical)
    assert (again.limits.buffer_bytes, again.limits.binding_bytes) == (2 << 20, 2 << 20)
    assert device.limits.buffer_bytes >= 1 << 30 and device.most_allocations >= 4096  # as Vulkan promises


@pytest.mark.parametrize(
    ("text", "inputs", "options"),
    [
        (layers(3, 40, 30), [signs(30, 40)], {}),
        (reduction("maxsi", [3, 3001], 1, "i8"), None, {"features": "-storage8"}),
        (matmul(50, 30, 45, "f16", "f16"), None, {}),
        (counting(1500), [np.arange(1500, dtype=np.int32), np.array(3, np.int32)], {}),
    ],
    ids=["weights", "bytes", "halves", "loop"],
)
def test_memory_is_split_over_buffers(device, driver, monkeypatch, text, inputs, options):
    shrink(device, monkeypatch, 4096, binding_bytes=2048)
    assert_matches_interpreter(text, inputs, "spirv", **options)
    assert max(arguments[1].size for arguments in driver.of("CreateBuffer")) == 4096


def test_shared_bindings_end_with_their_buffer(device, monkeypatch):
    shrink(device, monkeypatch, 4096, bindings=6)
    x = tensor([200], "i32")
    sums = [f"%s{i} = arith.muli %s{i - 1}, %x{i} : {x}" for i in range(1, 7)]
    arguments = ", ".join(f"%x{i}: {x}" for i in range(1, 7))
    text = f"func.func @main(%s0: {x}, {arguments}) -> {x} {{ {' '.join(sums)} return %s6 : {x} }}"
    assert_matches_interpreter(text, target="spirv")


def test_a_saved_program_with_larger_buffers_is_refused(device, monkeypatch):
    stored = pickle.dumps(pyre.compile(layers(1, 40, 30), "spirv"))
    monkeypatch.setattr(device, "limits", replace(device.limits, buffer_bytes=8192))
    with pytest.raises(pyre.Error, match="its buffers end at 8,192; compile the program again"):
        pickle.loads(stored)(signs(30, 40))


def test_more_than_the_heap_is_refused_before_anything_is_allocated(device, driver, monkeypatch):
    small = api.MemoryProperties(count=1, heapCount=1)
    small.types[0].flags, small.heaps[0].size = 0xF, 10_000
    monkeypatch.setattr(device, "memory", small)
    shrink(device, monkeypatch, 4096)
    with pytest.raises(pyre.Error, match=r"cannot get [\d,]+ bytes for the arena from .*: it has 10,000"):
        pyre.compile(reduction("addi", [3, 1000], 1, "i32"), "spirv").run(
            "main", [np.ones((3, 1000), np.int32), np.ones(3, np.int32)]
        )
    assert sum(driver.allocated()) < 1000


@pytest.mark.parametrize("after", range(4))
def test_running_out_of_memory_is_a_diagnostic_and_leaks_nothing(device, driver, after):
    gc.collect()
    before, executable = set(device.connect().allocations), pyre.compile(layers(1, 8, 1), "spirv")
    driver.fail("AllocateMemory", -2, after)
    with pytest.raises(pyre.Error, match=r"cannot get [\d,]+ bytes for the .*: the device is out of memory"):
        executable(signs(1, 8))
    assert np.array_equal(executable(signs(1, 8)), pyre.compile(layers(1, 8, 1), "interpreter")(signs(1, 8)))
    del executable
    gc.collect()
    assert device.connect().allocations == before


def test_allocations_are_counted(device, monkeypatch):
    gc.collect()
    monkeypatch.setattr(device, "most_allocations", len(device.connect().allocations) + 2)
    with pytest.raises(pyre.Error, match=r"all of its \d+ allocations are in use"):
        pyre.compile(layers(1, 8, 1), "spirv")(signs(1, 8))


def test_transfers_suit_a_discrete_gpu(device, driver, monkeypatch):
    driver.be_discrete(device, monkeypatch)
    shrink(device, monkeypatch, 1 << 16)
    monkeypatch.setattr(memory, "_UPLOAD_BYTES", 1000)
    assert_matches_interpreter(layers(2, 40, 30), [signs(30, 40)], "spirv")
    assert_matches_interpreter(counting(500), [np.arange(500, dtype=np.int32), np.array(3, np.int32)], "spirv")
    executable = pyre.compile(STATIC_CACHES, "spirv")
    executable(ONES, 200)
    assert sums(executable.copy()) == [1, 512]
    assert driver.of("FlushMappedMemoryRanges") and driver.of("InvalidateMappedMemoryRanges")


@pytest.mark.parametrize("features", ["", "-storage8,-storage16,-float16"])
@pytest.mark.parametrize(
    ("element", "weights", "bits"),
    [
        *[(element, "exact", bits) for element, bits in [("f16", 16), ("bf16", 16), ("i8", 8), ("i4", 4)]],
        *[("f32", weights, bits) for weights, bits in [("bf16", 16), ("int8", 8), ("int4", 4)]],
    ],
)
def test_narrow_weights_stay_narrow_and_variants_share_them(driver, element, weights, bits, features):
    gc.collect()  # an earlier program may have the same weights on the device
    executable = pyre.compile(layers(1, 512, "?", element), "spirv", weights=weights, features=features)
    for x in signs(1, 512), signs(16, 512):
        np.testing.assert_allclose(executable(x), x @ weight(0, 512, element), atol=30 if "int" in weights else 0)
    inputs_and_results, scales = 2 * (1 + 16) * 512 * 4, 2 * 512 * 16 * 2 if "int" in weights else 0
    assert 0 <= driver.copied() - inputs_and_results - scales - 512 * 512 * bits // 8 < 8192


# Submissions


def workgroups(submission):
    return sum(math.prod(command[-3:]) for command in submission if command[0] == "CmdDispatchBase")


@pytest.mark.parametrize("widest", [65535, 5], ids=["row", "rows"])
@pytest.mark.parametrize("text", [matmul(200, 20, 400), reduction("addi", [2, 7000], 0, "i32")], ids=["tiled", "plain"])
def test_a_large_dispatch_is_submitted_in_parts(device, driver, monkeypatch, text, widest):
    monkeypatch.setattr(schedules, "_WIDEST_GRID", widest)
    assert_matches_interpreter(text, target="spirv")
    (whole,) = filter(None, map(workgroups, driver.submissions))
    driver.forget()
    monkeypatch.setattr(device, "work_at_once", 10_000)
    assert_matches_interpreter(text, target="spirv")
    parts = list(map(workgroups, driver.submissions))
    assert sum(parts) == whole and max(parts) <= whole / 4


def test_a_long_loop_is_submitted_in_parts(device, driver, monkeypatch):
    assert_matches_interpreter(stepping(500, "%fixed"), target="spirv")
    assert len(driver.submissions) == 1
    monkeypatch.setattr(device, "work_at_once", 100_000)
    assert_matches_interpreter(stepping(500, "%fixed"), target="spirv")
    assert 5 < len(driver.submissions) < 100


def test_a_large_copy_is_submitted_in_parts(driver, monkeypatch):
    monkeypatch.setattr(memory, "_COPY_BYTES", 1024)
    assert_matches_interpreter(reduction("addi", [2, 1000], 0, "i32"), target="spirv")
    sizes = [sum(command[-1].size for command in each if command[0] == "CmdCopyBuffer") for each in driver.submissions]
    assert max(sizes) == 1024 and sum(sizes) >= 16_000


def test_long_loops_do_not_reach_a_driver_that_cuts_them_short(device, monkeypatch):
    limits = device.limits
    monkeypatch.setattr(device, "limits", replace(limits, features=limits.features | {"long-loops"}))
    short, long = (pickle.dumps(pyre.compile(matmul(n, k, n), "spirv")) for n, k in [(64, 1000), (1024, 40_000)])
    monkeypatch.setattr(device, "limits", limits.without("-long-loops"))
    assert pickle.loads(short)(signs(64, 1000), signs(1000, 64), signs(64, 64)).any()
    with pytest.raises(pyre.Error, match="needs long-loops, which"):
        pickle.loads(long)(*(np.zeros(shape, np.float32) for shape in [(1024, 40_000), (40_000, 1024), (1024, 1024)]))


# A lost device


@pytest.mark.parametrize("call", ["QueueSubmit", "QueueWaitIdle"])
def test_a_lost_device_is_opened_again(driver, call):
    first, second, x = pyre.compile(layers(2, 8, 1), "spirv"), pyre.compile(layers(1, 8, 1), "spirv"), signs(1, 8)
    expected = first(x), second(x)
    driver.forget()
    driver.fail(call, -4)
    with pytest.raises(pyre.Error, match=r"device was lost.*the next call opens it again"):
        first(x)
    assert np.array_equal(expected, (first(x), second(x)))
    assert len(driver.of("CreateDevice")) == 1


def test_a_device_that_does_not_open_at_once_is_tried_again(device, driver):
    device.connect()
    executable = pyre.compile(COUNTER, "spirv")
    driver.lose_device()
    driver.fail("CreateDevice", -3)
    for message in "was lost", "initialization failed":
        with pytest.raises(pyre.Error, match=message):
            executable()
    assert executable() == 1


def test_a_lost_connection_is_destroyed_with_its_last_user(device, driver):
    device.connect().is_lost = True  # so that no earlier test has anything on the next one
    executable = pyre.compile(layers(1, 8, 1), "spirv")
    executable(signs(1, 8))
    lost = device.connect().handle
    driver.lose_device()
    with pytest.raises(pyre.Error):
        executable(signs(1, 8))
    executable(signs(1, 8))
    gc.collect()
    assert any(handle is lost for handle, _ in driver.of("DestroyDevice"))


@pytest.mark.parametrize("loser", ["itself", "another"])
def test_a_lost_state_is_reported_until_a_reset(driver, loser):
    executable, untouched = pyre.compile(COUNTER, "spirv"), pyre.compile(COUNTER, "spirv")
    assert [executable(), executable()] == [1, 2]
    driver.lose_device()
    with pytest.raises(pyre.Error, match="device was lost"):
        (executable if loser == "itself" else untouched)()
    for use in executable, executable, executable.copy:
        with pytest.raises(pyre.Error, match=r"state was lost .* call reset\(\)"):
            use()
    assert untouched() == 1
    executable.reset()
    assert executable() == 1


# State


@pytest.mark.parametrize("text", [STATIC_CACHES, CACHES], ids=["static", "variants"])
def test_state_stays_on_the_device_and_is_updated_in_place(driver, text):
    executable = pyre.compile(text, "spirv")
    assert executable(ONES, 3) == (6, 0)
    driver.forget()
    assert executable(3 * ONES, 0) == (7, 3)
    assert driver.copied() < 1024 and max(map(workgroups, driver.submissions)) < 8
    with pytest.raises(pyre.Error, match="no such row"):
        executable(7 * ONES, 256)
    assert executable(ONES, 4) == (8, 3) and sums(executable) == [5, 512]


@pytest.mark.parametrize("size", [1 << 30, BIG_BYTES * 2, BIG_BYTES // 2])
def test_functions_and_variants_share_the_state(device, monkeypatch, size):
    shrink(device, monkeypatch, min(size, device.limits.binding_bytes))
    executable = pyre.compile(CACHES, "spirv")
    executable(ONES, 255)
    executable.run("add", [np.zeros((2, 128), np.float32)])
    executable.run("swap", [])
    other = executable.copy()
    executable.run("add", [np.full((3, 128), 2, np.float32)])
    assert (sums(executable), sums(other), sums(pickle.loads(pickle.dumps(other)))) == ([508, 7], [508, 1], [0, 512])
    executable.reset()
    assert (sums(executable), executable(ONES, 0), other(ONES, 1)) == ([0, 512], (6, 1), (7, 0))


def test_a_reset_records_nothing_again(driver):
    executable = pyre.compile(STATIC_CACHES, "spirv")
    executable(ONES, 0)
    executable.reset()
    driver.forget()
    assert executable(ONES, 1) == (6, 0) and not driver.of("CmdDispatchBase")


@pytest.mark.parametrize("bindings", [2, 32])
def test_state_goes_through_the_arena_where_bindings_are_too_few(device, driver, monkeypatch, bindings):
    monkeypatch.setattr(device, "limits", replace(device.limits, bindings=bindings))
    text = "".join(f"ml_program.global private mutable @{name}(dense<1.0> : {BIG}) : {BIG}\n" for name in "abc")
    loads = " ".join(f"%{name} = ml_program.global_load @{name} : {BIG}" for name in "abc")
    text += f"""func.func @main() -> {BIG} {{ {loads}
      %ab = arith.addf %a, %b : {BIG}
      %sum = arith.addf %ab, %c : {BIG}
      ml_program.global_store @a = %b : {BIG}
      ml_program.global_store @b = %c : {BIG}
      ml_program.global_store @c = %sum : {BIG}
      return %sum : {BIG}
    }}"""
    executable = pyre.compile(text, "spirv")
    assert [executable().mean() for _ in range(3)] == [3, 5, 9]
    driver.forget()
    assert executable().mean() == 17 and (bindings > 2 or driver.copied() >= 7 * BIG_BYTES)


@pytest.mark.parametrize(("text", "inputs"), [(COUNTER, ()), (STATIC_CACHES, (ONES, 0))], ids=["small", "in place"])
def test_an_interrupt_leaves_the_old_state_or_asks_for_a_reset(driver, text, inputs):
    def interrupt(real, queue):
        real(queue)
        del driver.instead["QueueWaitIdle"]
        raise KeyboardInterrupt

    executable = pyre.compile(text, "spirv")
    executable(*inputs)
    driver.instead["QueueWaitIdle"] = interrupt
    with pytest.raises(KeyboardInterrupt):
        executable(*inputs)
    if text is COUNTER:
        assert executable() == 2
    else:
        with pytest.raises(pyre.Error, match=r"@main stopped while it was updating the state; call reset\(\)"):
            sums(executable)
