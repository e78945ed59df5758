"""Text with `?`: compiled once, and compared with the interpreter at sizes of 0, 1, primes and more."""

import re

import numpy as np
import pytest

import pyre
from common import symbolic_executable
from stablehlo.compound import adjoint, assert_close, normal, one_op
from stablehlo.drawn import DRAWERS, Draw, binary, function, type_text

SIZES = [(0, 0), (1, 1), (0, 3), (3, 0), (1, 2), (2, 1), (7, 5), (5, 13), (2, 67)]


def outcome(executable, inputs):
    try:
        return executable.run("main", inputs)
    except pyre.Error as error:
        assert "internal error" not in str(error)
        return str(error)


def check(text, calls, refusals=False):
    compiled, reference = symbolic_executable(text, seed=0), pyre.compile(text, "interpreter", seed=0)
    for inputs in calls:
        got, want = (outcome(each, inputs) if refusals else each.run("main", inputs) for each in (compiled, reference))
        assert type(got) is type(want), ([x.shape for x in inputs], got, want)
        for a, b in () if isinstance(got, str) else zip(got, want, strict=True):
            assert a.shape == b.shape
            if a.dtype.kind in "fc":
                assert_close(a, b, 400)
            else:
                np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("seed", (0, 1, 5))
@pytest.mark.parametrize("name", sorted(set(DRAWERS) - {"broadcast_in_dim"}))
def test_a_drawn_op_answers_or_refuses_as_the_interpreter_does(name, seed):
    op, inputs, results = DRAWERS[name](draw := Draw(seed))
    calls = [inputs]
    for _ in range(12):
        other = {n: draw.one_of(n, n, 0, 1, 2, 7, n + 1) for n in range(99)}
        shapes = [[other[n] for n in x.shape] for x in inputs]
        calls.append([draw.values(shape, x.dtype, 0) if x.ndim else x for shape, x in zip(shapes, inputs)])
    types = [re.escape(type) for type in (*map(type_text, inputs), *results)]
    text = re.sub(
        rf"(?<!> : )({'|'.join(types)})", lambda t: re.sub(r"\d+x", "?x", t[0]), function(op, inputs, results)
    )
    check(text, calls, refusals=True)


F, C, V, INTS = "tensor<?x?xf32>", "tensor<?x?xcomplex<f32>>", "tensor<?xf32>", "tensor<?x?xi32>"
STACK, INFO = "tensor<?x?x?xf32>", "tensor<?xi32>"


def definite(batch, n):
    a = normal((batch, n, n))
    return a @ adjoint(a) / max(n, 1) + np.eye(n, dtype=np.float32)


def lapack(routine, operands, results, **letters):
    options = ", ".join(f"{key} = {ord(letter)} : ui8" for key, letter in letters.items())
    attributes = f'call_target_name = "lapack_s{routine}_ffi", mhlo.backend_config = {{{options}}}'
    return one_op("stablehlo.custom_call", operands, results, attributes)


def fft(kind, operand, result, length="array<i64: 8>"):
    attributes = f"fft_type = #stablehlo<fft_type {kind}>, fft_length = {length}"
    return one_op("stablehlo.fft", [operand], [result], attributes)


def with_sizes(body, *results):
    """A function of the matrix %x, whose sizes are %m and %n, and together %shape."""
    return f"""
    func.func @main(%x: {F}) -> ({", ".join(results)}) {{
      %m = stablehlo.get_dimension_size %x, dim = 0 : ({F}) -> tensor<i32>
      %n = stablehlo.get_dimension_size %x, dim = 1 : ({F}) -> tensor<i32>
      %ms = stablehlo.reshape %m : (tensor<i32>) -> tensor<1xi32>
      %ns = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
      %shape = stablehlo.concatenate %ms, %ns, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
      {body}
      return {", ".join(f"%r#{i}" for i in range(len(results)))} : {", ".join(results)}
    }}"""


def random_bits(algorithm):
    results = "tensor<2xui64>", "tensor<?x?xui32>"
    body = f"""%state = stablehlo.constant dense<[5, 9]> : tensor<2xui64>
      %r:2 = stablehlo.custom_call @stablehlo.dynamic_rng_bit_generator(%state, %shape)
        {{rng_algorithm = #stablehlo<rng_algorithm {algorithm}>}}
        : (tensor<2xui64>, tensor<2xi32>) -> ({", ".join(results)})"""
    return with_sizes(body, *results)


def matrix(m, n):
    return [normal((m, n))]


def matrices(m, n):
    return [normal((2, m, n))]


PROGRAMS = {
    "cholesky": (one_op("stablehlo.cholesky", [STACK], [STACK], "lower = true"), lambda m, n: [definite(m, n)]),
    "triangular_solve": (
        one_op(
            "stablehlo.triangular_solve",
            [STACK, STACK],
            [STACK],
            "left_side = true, lower = false, unit_diagonal = false, transpose_a = #stablehlo<transpose NO_TRANSPOSE>",
        ),
        lambda m, n: [definite(2, n), normal((2, n, m))],
    ),
    "getrf": (lapack("getrf", [STACK], [STACK, INTS, INFO]), matrices),
    "geqrf": (lapack("geqrf", [STACK], [STACK, F]), matrices),
    "syevd": (lapack("syevd", [STACK], [STACK, F, INFO], uplo="L", mode="V"), lambda m, n: [definite(m, n % 9)]),
    "gesdd": (lapack("gesdd", [STACK], [STACK, F, STACK, STACK, INFO], mode="S"), matrices),
    "gtsv": (
        lapack("gtsv", [F, F, F, STACK], [F, F, F, STACK, INFO]),
        lambda m, n: [normal((m, n)), normal((m, n)) + 9, normal((m, n), seed=1), normal((m, n, 2))],
    ),
    "fft": (fft("FFT", C, C), lambda m, n: [normal((m, n), np.complex64)]),
    "ifft": (fft("IFFT", C, C, "array<i64: 8, 8>"), lambda m, n: [normal((m, n), np.complex64)]),
    "rfft": (fft("RFFT", "tensor<2x{n}xf32>", C, "[size<n>]"), lambda m, n: [normal((2, n + m))]),
    "irfft": (
        fft("IRFFT", C, F, "[size<n>]").replace(">) -> (", ">, %like: tensor<{n}xf32>) -> (", 1),
        lambda m, n: [normal((m, n and n // 2 + 1), np.complex64), normal(n)],
    ),
    "batch_norm": (
        one_op("stablehlo.batch_norm_training", [F, V, V], [F, V, V], "epsilon = 0.1 : f32, feature_index = 1"),
        lambda m, n: [normal((m, n)), normal(n), normal(n, seed=1)],
    ),
    "bitcast": (
        one_op("stablehlo.bitcast_convert", ["tensor<?x?x?xi16>"], [INTS]),
        lambda m, n: [(99 * normal((m, n, 2))).astype(np.int16)],
    ),
    "quantize": (
        one_op("stablehlo.uniform_quantize", [F], ["tensor<?x?x!quant.uniform<i8:f32, 0.125:3>>"]),
        matrix,
    ),
    "quantize_by_axis": (
        one_op("stablehlo.uniform_quantize", [F], ["tensor<?x?x!quant.uniform<i8:f32:0, {0.125:3, 0.5:1}>>"]),
        lambda m, n: matrix(2, n),
    ),
    "map": (
        function(
            f"map ({binary('multiply', np.float32)}) {{dimensions = array<i64: 0, 1>}}", [normal((1, 1))] * 2, [F]
        ).replace("1x1x", "?x?x"),
        lambda m, n: matrix(m, n) * 2,
    ),
    "threefry": (random_bits("THREE_FRY"), matrix),
    "philox": (random_bits("PHILOX"), matrix),
    "rng": (
        with_sizes(
            "%a = stablehlo.constant dense<1.0> : tensor<f32> %b = stablehlo.constant dense<2.0> : tensor<f32>"
            " %r = stablehlo.rng %a, %b, %shape, distribution = NORMAL"
            f" : (tensor<f32>, tensor<f32>, tensor<2xi32>) -> {F}",
            F,
        ),
        matrix,
    ),
    "top_k": (
        with_sizes(
            f"%r:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%x, %m) : ({F}, tensor<i32>) -> ({F}, {INTS})",
            F,
            INTS,
        ),
        lambda m, n: matrix(m, m + n),
    ),
    "all_gather": (
        one_op("stablehlo.all_gather", [F], [F], "all_gather_dim = 1, replica_groups = dense<0> : tensor<1x1xi64>"),
        lambda m, n: matrix(m, n + 1),
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_compound_op_takes_any_sizes(name):
    text, inputs = PROGRAMS[name]
    check(text, [inputs(*sizes) for sizes in SIZES])


@pytest.mark.parametrize("target", ["interpreter", "x86"])
def test_an_argument_past_its_bound_is_refused(target):
    bounded = "tensor<?x?xf32, #stablehlo.bounds<?, 5>>"
    executable = symbolic_executable(one_op("stablehlo.negate", [bounded], [bounded]), target)
    for shape in [(0, 0), (9, 1), (9, 5)]:
        np.testing.assert_array_equal(executable(normal(shape)), -normal(shape))
    with pytest.raises(pyre.Error, match=r"input 0 .* is 2x6xf32, which is past the bounds"):
        executable(normal((2, 6)))


def test_bounds_pass_through_calls_and_meet_sizes_without_one():
    bounded = "tensor<?xf32, #stablehlo.bounds<7>>"
    text = f"""
    func.func @main(%x: {bounded}, %y: {V}) -> {V} {{
      %z = call @twice(%x) : ({bounded}) -> {bounded}
      %r = stablehlo.multiply %z, %y : ({bounded}, {V}) -> {V}
      return %r : {V}
    }}
    func.func private @twice(%x: {bounded}) -> {bounded} {{
      %r = stablehlo.add %x, %x : {bounded}
      return %r : {bounded}
    }}"""
    check(text, [[normal(n), normal(n, seed=1)] for n in (0, 1, 7)])
    check(text, [[normal(m), normal(n)] for m, n in ((8, 8), (3, 4))], refusals=True)
