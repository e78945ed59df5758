"""The passes and the schedule for cores without vectors: their results, and what they cost."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyre
from pyre.debug.check import run_checked
from pyre.runtime.arrays import random_inputs
from pyre.target import create_target
from pyre.testing import assert_matches_interpreter
from riscv.networks import Network

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def measure(source, inputs=None, *, watch=False, **options):
    """The results, the instructions and the arena of one call. With `watch`, every access must be aligned."""
    import unicorn

    executable = pyre.compile(source, "riscv32", cache=False, **options)
    signature, misaligned = executable.signature("main"), []
    emulator = executable.program.emulator("main", signature)
    emulator.start_counting()
    if watch:

        def note(cpu, kind, address, size, value, data):
            misaligned.extend([address] * (address % size))

        emulator.cpu.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, note)
    results = emulator(inputs or random_inputs(signature.inputs))
    _, arena, stack = executable.program.store().metadata["entries"]["main"]
    assert not misaligned
    assert stack < 4096
    return results, emulator.instructions, arena


def test_a_separable_network_meets_its_budgets():
    same = (1, 1, 1, 1)
    network = Network(1, 14, 6, 8).convolve(48, 3, pad=same).convolve(size=3, pad=same).convolve(48)
    network.convolve(size=3, pad=same).convolve(48).convolve(10)
    assert_matches_interpreter(str(network), target="riscv32")
    _, instructions, arena = measure(str(network))
    assert instructions <= 4 * network.multiplies
    assert arena == 2 * 14 * 6 * 48


def test_optimizing_for_size_halves_the_code():
    network = Network(1, 8, 8, 4).convolve(8, 3).convolve(size=3).convolve(8)
    assert_matches_interpreter(str(network), target="riscv32", optimize="size")
    small, quick = (pyre.compile(str(network), "riscv32", optimize=goal).program.store() for goal in ("size", "speed"))
    assert 2 * len(small.sections["image"]) < len(quick.sections["image"])


def test_a_chain_takes_turns_at_the_ends_of_the_arena():
    network = Network(1, 8, 8, 4).convolve(28).convolve(20).convolve(18).convolve(38).convolve(4)
    assert measure(str(network))[2] == 64 * (18 + 38)


def test_each_pass_keeps_the_result():
    network = Network(1, 6, 5, 8).convolve(64).convolve(size=3, pad=(1, 1, 1, 1), shifts=(28, 36))
    module = pyre.parse(str(network))
    inputs = random_inputs(module.entry_points[0].function_type.inputs)
    (result,) = run_checked(module, "main", inputs, "", create_target("riscv32"), None, None)
    assert len(np.unique(result)) > 1


@settings(max_examples=12)
@given(
    image=st.tuples(st.integers(5, 9), st.integers(5, 9)),
    channels=st.sampled_from([None, 5]),
    size=st.integers(2, 3),
    pad=st.tuples(*[st.integers(0, 2)] * 4),
    dilation=st.integers(1, 2),
    shifts=st.sampled_from([(20, 31), (30, 44), (32, 62)]),
)
def test_windows_on_large_padded_tensors(image, channels, size, pad, dilation, shifts):
    network = Network(1, *image, 3).convolve(70).convolve(channels, size, pad=pad, dilation=dilation, shifts=shifts)
    assert_matches_interpreter(str(network), target="riscv32")


def test_bytes_and_words_stay_aligned():
    network = Network(1, 3, 3, 3).convolve(5, 3, pad=(1, 1, 1, 1)).convolve(size=3, stride=2, pad=(1, 1, 1, 1))
    measure(str(network), watch=True, features="+m,+c")


def dot(rows, steps, columns):
    a, b, c = f"tensor<{rows}x{steps}xf32>", f"tensor<{steps}x{columns}xf32>", f"tensor<{rows}x{columns}xf32>"
    return f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %0 = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %0 : {c}
    }}"""


def test_a_dot_product_is_cheap_and_rounds_about_once():
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, 500), "f"), rng.random((500, 7), "f"), np.zeros((3, 7), "f")
    (got,), instructions, _ = measure(dot(3, 500, 7), [a, b, c])
    assert (np.abs(got - a.astype(float) @ b) / np.spacing(got)).max() < 0.6
    assert instructions < 40 * 3 * 500 * 7


def test_wide_sums_of_any_magnitudes():
    rng = np.random.default_rng(1)
    scales = rng.integers(-75, 60, (200, 1)) + rng.integers(-75, 1, (200, 16)) // rng.integers(1, 20, (200, 1))
    a = (rng.standard_normal((200, 16)) * np.exp2(scales) * rng.integers(0, 4, (200, 16))).astype("f")
    b = (rng.standard_normal((16, 9)) * np.exp2(rng.integers(-8, 8, (16, 9)) + np.arange(-60, 48, 12))).astype("f")
    (got,), _, _ = measure(dot(200, 16, 9), [a, b, np.zeros((200, 9), "f")])
    exact, sizes = a.astype(float) @ b, np.abs(a.astype(float)) @ np.abs(b)
    assert np.all(np.abs(got - exact) <= np.spacing(np.abs(got)).astype(float) / 2 + sizes * 2.0**-29)


def test_wide_sums_keep_zeros_infinities_and_nans():
    rows = [[], [0], [np.inf, 1], [1, -np.inf], [np.inf, 5, -np.inf], [1, np.nan, 1], [3e38, 3e38], [-1, 1e30, -1e30]]
    rows += [[1, -1], [1e-45, 1e-45, 0], [2**24, 1, 1]]
    a = np.array([row + [-0.0] * (8 - len(row)) for row in rows], "f")
    b = np.array([[1, 0]] * 8, "f")
    (got,), _, _ = measure(dot(len(rows), 8, 2), [a, b, np.full((len(rows), 2), -0.0, "f")])
    want = np.array([-0.0, 0, np.inf, -np.inf, np.nan, np.nan, np.inf, 0, 0, 3e-45, 2**24 + 2], "f")
    np.testing.assert_array_equal(got[:, 0], want)
    assert np.signbit(got[[0, 1, 8], 0]).tolist() == [True, False, False]
    np.testing.assert_array_equal(np.isnan(got[:, 1]), ~np.isfinite(a).all(1))


def test_an_index_beyond_32_bits_still_clamps():
    source = """func.func @main(%x: tensor<4xi32>, %at: tensor<1xi64>) -> (i32, index) {
      %zero = arith.constant 0 : index
      %0 = tensor.extract %at[%zero] : tensor<1xi64>
      %1 = arith.index_cast %0 : i64 to index
      %2 = tensor.extract %x[%1] : tensor<4xi32>
      %3 = arith.addi %1, %1 : index
      return %2, %3 : i32, index
    }"""
    element, twice = pyre.compile(source, "riscv32")(np.arange(4, dtype="i4"), np.array([(1 << 32) + 1]))
    assert (element, twice) == (3, (1 << 33) + 2)


@pytest.mark.parametrize(
    "options",
    [
        {"features": ""},
        {"features": "+m,+c"},
        {"cpu": "sifive-e24", "abi": "ilp32f"},
        {"features": "+m,+d"},
        {"abi": "ilp32e"},
    ],
    ids=["rv32i", "rv32imc", "rv32imafc", "rv32imfd", "rv32em"],
)
def test_other_cores(options):
    source = """func.func @main(%x: tensor<2x9xf32>, %y: tensor<9xf64>) -> (tensor<2x9xf32>, tensor<9xf64>) {
      %empty = tensor.empty() : tensor<2x9xf32>
      %0 = linalg.softmax dimension(1) ins(%x : tensor<2x9xf32>) outs(%empty : tensor<2x9xf32>) -> tensor<2x9xf32>
      %1 = math.sin %y : tensor<9xf64>
      return %0, %1 : tensor<2x9xf32>, tensor<9xf64>
    }"""
    assert_matches_interpreter(source, target="riscv32", **options)
    measure(source, watch=True, **options)
