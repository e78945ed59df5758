"""Narrow weights keep their width and their meaning, and the option `weights` rounds wide ones."""

import logging

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyre
from pyre.ir import i8, i32
from pyre.passes import PassManager
from pyre.target import create_target
from pyre_codegen.machine import Dot
from pyre_stablehlo import tensors
from pyre_x86 import cpus
from pyre_x86 import target as x86

CPUS = [
    name
    for name in ("x86-64", "haswell", "skylake-avx512", "cascadelake")
    if x86.X86.is_host() and cpus.CPUS[name].features <= cpus.host().features
]
MACHINES = [{"cpu": name} for name in CPUS] or [{}]
WIDTHS = {
    ml_dtypes.bfloat16: 16,
    np.float16: 16,
    ml_dtypes.float8_e4m3fn: 8,
    np.int8: 8,
    np.uint8: 8,
    ml_dtypes.int4: 4,
    ml_dtypes.uint4: 4,
    ml_dtypes.float4_e2m1fn: 4,
    ml_dtypes.int2: 2,
}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def codes(dtype, *shape):
    if "int" not in np.dtype(dtype).name:
        return normal(*shape).astype(dtype)
    room = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(room.min, room.max, shape, endpoint=True).astype(dtype)


def program(compute, *arguments, **weights):
    """`arguments` has an element type and a shape for each."""
    module = tensors.ModuleBuilder("net")
    function = module.function("main")
    given = [function.argument(f"x{i}", *argument) for i, argument in enumerate(arguments)]
    results = compute(*given, **{name: function.weight(name, array) for name, array in weights.items()})
    function.returns(results if isinstance(results, list) else [results])
    return module.finish()


def decoded(w, zeros, scales):
    """For numpy's arrays and the builder's tensors alike. The blocks go along the rows of `w`."""
    blocks = w.astype("float32").reshape([w.shape[0], scales.shape[1], -1])
    return ((blocks - zeros.astype("float32")) * scales).reshape(w.shape)


def quantized(dtype, columns, depth, blocks):
    shape = columns, blocks, 1
    return {"w": codes(dtype, columns, depth), "zeros": codes(np.int8, *shape) // 64, "scales": normal(*shape)}


def linear(x, **weights):
    return x @ decoded(**weights).transposed


def stored_bytes(executable):
    return len(executable.program.store().sections["weights"])


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("dtype", WIDTHS, ids=lambda dtype: dtype.__name__)
def test_a_weight_is_stored_once_at_its_width_for_any_rows(dtype):
    weights = quantized(dtype, 192, 256, 2)
    executable = pyre.compile(program(linear, ("float32", ["n", 256]), **weights), cache=False)
    assert stored_bytes(executable) < 192 * 256 * WIDTHS[dtype] / 8 + 4000
    for rows in 1, 2, 3, 47, 48, 200:
        x = normal(rows, 256)
        assert error(executable(x), x @ decoded(**weights).T) < 1e-6


@settings(max_examples=25)
@given(
    st.sampled_from(list(WIDTHS)),
    st.sampled_from([1, 5, 60, "n"]),
    st.sampled_from([(130, 96, 3), (97, 130, 1), (200, 63, 9), (16, 1024, 1), (1, 16384, 128)]),
    st.sampled_from(MACHINES),
)
def test_each_weight_is_decoded_exactly(dtype, rows, sizes, machine):
    weights, x = quantized(dtype, *sizes), np.eye(60 if rows == "n" else rows, sizes[1], 2, np.float32)
    executable = pyre.compile(program(linear, ("float32", [rows, sizes[1]]), **weights), **machine)
    np.testing.assert_array_equal(executable(x), x @ decoded(**weights).T)


@pytest.mark.parametrize("target", ["riscv32", "spirv"])
@pytest.mark.parametrize("rows", [1, 9])
def test_other_targets_keep_weights_narrow(target, rows, runnable):
    runnable(target)
    weights, x = quantized(ml_dtypes.int4, 512, 128, 2), normal(rows, 128)
    executable = pyre.compile(program(linear, ("float32", x.shape), **weights), target, cache=False)
    assert sum(map(len, executable.program.store().sections.values())) < 512 * 128 * 0.85  # with its code
    assert error(executable(x), x @ decoded(**weights).T) < 1e-6
    wide = program(lambda x, w: x @ w, ("float32", x.shape), w=normal(128, 128))
    assert 1e-3 < error(pyre.compile(wide, target, weights="int8")(x), x @ normal(128, 128)) < 1e-2


def test_bytes_that_hold_few_values_are_packed_too():
    weights, x = quantized(ml_dtypes.uint4, 128, 256, 1), normal(3, 256)
    weights["w"] = weights["w"].astype(np.uint8) + 100
    executable = pyre.compile(program(linear, ("float32", x.shape), **weights), cache=False)
    assert stored_bytes(executable) < 128 * 256 * 0.6
    assert error(executable(x), x @ decoded(**weights).T) < 1e-6


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.int4, np.float16])
@pytest.mark.parametrize("side", [4, 14])
def test_a_convolution_decodes_its_filters(dtype, side):
    weights, x = quantized(dtype, 48, 32 * 9, 1), normal(1, 32, side, side)

    def convolve(x, w, **others):
        return tensors.conv(x, (decoded(w, **others) if others else w).reshape([48, 32, 3, 3]))

    executable = pyre.compile(program(convolve, ("float32", x.shape), **weights), cache=False)
    assert stored_bytes(executable) < 48 * 32 * 9 * WIDTHS[dtype] / 8 * 1.4 + 1000
    want = pyre.compile(program(convolve, ("float32", x.shape), w=decoded(**weights)), "interpreter")(x)
    assert error(executable(x), want) < 1e-6


def tied(ids, w, **others):
    table = decoded(w, **others) if others else w
    return [rows := tensors.take(table, ids, 0), rows @ table.transposed]


@pytest.mark.parametrize(
    ("dtype", "option", "bits"),
    [(ml_dtypes.int4, "exact", 4), (ml_dtypes.int4, "int8", 4), (np.int8, "exact", 8), (np.float16, "exact", 16)],
)
def test_an_embedding_shares_a_narrow_weight(dtype, option, bits):
    weights, ids = quantized(dtype, 1000, 256, 2), np.array([999, 0, 517], np.int32)
    executable = pyre.compile(program(tied, ("int32", ["n"]), **weights), weights=option, cache=False)
    (rows, scores), table = executable(ids), decoded(**weights)
    assert stored_bytes(executable) < 1024 * 256 * bits / 8 + 35_000  # the scales are small, and stored twice
    np.testing.assert_array_equal(rows, table[ids])
    assert error(scores, table[ids] @ table.T) < (1e-6 if option == "exact" else 1e-2)


@pytest.mark.parametrize(("option", "bits"), [("bf16", 16), ("int8", 8.5), ("int4", 8.5)])
def test_a_rounded_embedding_is_stored_once_in_at_least_8_bits(option, bits):
    table, ids = normal(1000, 128), np.array([999, 0, 517], np.int32)
    executable = pyre.compile(program(tied, ("int32", ["n"]), w=table), weights=option, cache=False)
    assert stored_bytes(executable) <= 1056 * 128 * bits / 8 + 8000
    for got, want in zip(executable(ids), (table[ids], table[ids] @ table.T)):
        assert error(got, want) < 1e-2


def plainly_rounded(w, bits):
    """With one scale for each 32 numbers, which comes from the largest."""
    blocks, top = w.reshape(-1, 32), 1 << bits - 1
    peak = np.take_along_axis(blocks, abs(blocks).argmax(1)[:, None], 1)
    scale = peak / (-8 if bits == 4 else 127)
    return (np.rint(blocks / scale).clip(-top, top - 1) * scale).reshape(w.shape)


@pytest.mark.parametrize("bits", [4, 8])
def test_the_scales_beat_those_that_follow_from_the_largest_number(bits, caplog):
    w, x = normal(256, 128) ** 3, np.eye(128, dtype=np.float32)
    with caplog.at_level(logging.WARNING, "pyre"):
        module = program(lambda x, w: x @ w.transposed, ("float32", x.shape), w=w)
        executable = pyre.compile(module, weights=f"int{bits}", cache=False)
    assert f"rounded 1 weight to int{bits}, from 0.131 MB to {w.size * (bits + 0.5) / 8e6:.3g} MB" in caplog.text
    assert stored_bytes(executable) == w.size * (bits + 0.5) / 8 + 4 * 128
    assert error(executable(x).T, w) < error(plainly_rounded(w, bits), w)


def test_small_weights_of_large_activations_keep_their_digits():
    sizes = np.where(np.arange(128) % 16, 1, 10).astype(np.float32)
    v, w, x = normal(256, 128) / sizes, normal(160, 128) / sizes, normal(5, 128) * sizes
    module = program(lambda x, v, w: [x @ v.transposed, x @ w.transposed], ("float32", x.shape), v=v, w=w)
    for got, weight in zip(pyre.compile(module, weights="int4")(x), (v, w)):
        assert error(got, x @ weight.T) < 0.5 * error(x @ plainly_rounded(weight, 4).T, x @ weight.T)


@pytest.mark.parametrize(("rows", "last", "bits"), [("n", 1, 16), (1, 1, 16), (100, 1, 32), ("n", 1.001, 32)])
def test_floats_that_came_from_bf16_go_back_where_reading_them_takes_the_time(rows, last, bits):
    w = normal(128, 192).astype(ml_dtypes.bfloat16).astype(np.float32)
    w[-1, -1], x = last, np.eye(128, dtype=np.float32)[-(128 if rows == "n" else rows) :]
    executable = pyre.compile(program(lambda x, w: x @ w, ("float32", [rows, 128]), w=w), cache=False)
    assert stored_bytes(executable) == w.size * bits / 8
    np.testing.assert_array_equal(executable(x), w[-len(x) :])


@pytest.mark.parametrize("machine", MACHINES, ids=str)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4])
def test_only_the_option_rounds_activations(machine, dtype):
    weights = quantized(dtype, 77, 256, 4)
    executable = pyre.compile(program(linear, ("float32", ["n", 256]), **weights), weights="int8", **machine)
    for rows in 1, 7, 20:
        whole = codes(np.int8, rows, 256).clip(-127).astype(np.float32)
        whole[:, ::32], whole[:, 32:64] = 127, 0  # so that rounding them to bytes loses nothing
        assert error(executable(whole), whole @ decoded(**weights).T) < 3e-5
        x = normal(rows, 256)
        assert 1e-6 < error(executable(x), x @ decoded(**weights).T) < 1e-2
    x[3, 5] = np.nan
    assert np.array_equal(np.isnan(executable(x)), np.broadcast_to(np.isnan(x[:, 5:6]), (20, 77)))


@pytest.mark.parametrize("place", ["last", "given"])
def test_one_row_of_many_is_multiplied_by_dots(place):
    def net():
        def one_row(x, at, w):
            return x.box([x.shape[0] - 1 if place == "last" else at, 0], [1, 256]) @ w

        return program(one_row, ("float32", ["n", 256]), ("int32", []), w=normal(256, 96))

    module, passes = net(), PassManager(create_target("x86", cpu="haswell"))
    passes.run(module, "stablehlo-to-linalg,linalg-to-kernels,kernel-round-weights{to=int8},kernel-round-activations")
    assert "kernel.dot" in str(module)
    executable = pyre.compile(net(), weights="int8")
    for rows in 1, 2, 70:
        x = normal(rows, 256)
        assert error(executable(x, np.int32(rows - 1)), x[-1:] @ normal(256, 96)) < 2e-2


def test_the_scales_of_a_narrow_weight_are_not_rounded():
    weights, x = quantized(ml_dtypes.int4, 512, 1024, 32), normal(2, 1024)
    executable = pyre.compile(program(linear, ("float32", x.shape), **weights), weights="int4")
    assert error(executable(x), x @ decoded(**weights).T) < 1e-2


@pytest.mark.parametrize("bits", [4, 8])
def test_a_machine_with_only_signed_dots(bits, monkeypatch):
    """The interpreter runs the kernels, so no such CPU is needed."""
    monkeypatch.setattr(x86, "dots_for", lambda _: (Dot(lhs=i8, rhs=i8, depth=4, total=i32),))
    weights, x = quantized(np.int8 if bits == 8 else ml_dtypes.int4, 40, 256, 2), normal(3, 256)
    module = program(linear, ("float32", x.shape), **weights)
    PassManager(create_target("x86")).run(module, "stablehlo-to-linalg,linalg-to-kernels,kernel-round-activations")
    assert "kernel.dot [i8, i8]" in str(module)
    assert error(pyre.compile(str(module), "interpreter")(x), x @ decoded(**weights).T) < 1e-2


@pytest.mark.parametrize(("option", "most"), [("bf16", 3e-3), ("int8", 1e-2), ("int4", 0.1)])
@pytest.mark.parametrize("shape", [(64, 32, 3, 3), (256, 100, 1, 1), (32, 997, 1, 1)])
def test_filters_of_any_depth_are_rounded(option, most, shape):
    w, x = normal(*shape), normal(2, shape[1], 6, 5)

    def net():
        return program(lambda x, w: tensors.conv(x.tanh(), w).maximum(0), ("float32", x.shape), w=w)

    assert 1e-4 < error(pyre.compile(net(), weights=option)(x), pyre.compile(net(), "interpreter")(x)) < most


@pytest.mark.parametrize("w", [normal(64, 64), np.where(np.eye(128), -np.inf, normal(128, 128))], ids=["small", "inf"])
def test_what_cannot_gain_is_not_rounded(w, caplog):
    x = np.ones((2, len(w)), np.float32)
    with caplog.at_level(logging.WARNING, "pyre"):
        module = program(lambda x, w: x @ w, ("float32", x.shape), w=w)
        np.testing.assert_allclose(pyre.compile(module, weights="int4", cache=False)(x), x @ w, atol=1e-5)
    assert "no large weight to round" in caplog.text
