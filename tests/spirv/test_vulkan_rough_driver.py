"""Lavapipe divides and takes roots exactly. Here its shaders are rewritten to be as rough as Vulkan allows."""

import numpy as np
import pytest

import pyre
from pyre.ir import IntegerType, bf16, f16, f32, f64, tensor
from pyre_spirv.codegen.shader import Shader
from std.scalar_programs import assert_same, combinations, one_op, program, random_bits, special_floats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[-2, 0, 2], ids=["low", "reciprocal", "high"], autouse=True)
def rough(request, device, monkeypatch):
    """A quotient is a product with a reciprocal. That and an inverse root are off by units of f32, also in f64."""
    plain = Shader.op

    def spoiled(s, x):
        bits = plain(s, "Bitcast", x, type=IntegerType(x.type.bits))
        moved = plain(s, "Bitcast", plain(s, "IAdd", bits, request.param << (29 if x.type is f64 else 0)), type=x.type)
        is_ordinary = plain(s, "FOrdNotEqual", x, plain(s, "FAdd", x, x))
        return s.select(is_ordinary, moved, x)

    def op(s, name, *items, **fields):
        if name == "FDiv":
            return plain(s, "FMul", items[0], spoiled(s, plain(s, "FDiv", 1.0, items[1])))
        if name == "GL.Sqrt":
            return op(s, "FDiv", 1.0, op(s, "GL.InverseSqrt", *items))
        result = plain(s, name, *items, **fields)
        return spoiled(s, result) if name == "GL.InverseSqrt" else result

    monkeypatch.setattr(Shader, "op", op)


def run(body, type, *inputs):
    module = program(body, [tensor(x.shape, type) for x in inputs])
    return pyre.compile(module, "spirv", cache=False).run("main", inputs)


def is_subnormal(x):
    return (x != 0) & (abs(x.astype(float)) < np.finfo(float if x.dtype == float else np.float32).tiny)


def check(body, type, *inputs):
    """Lavapipe flushes subnormals."""
    module = program(body, [tensor(x.shape, type) for x in inputs])
    for got, want in zip(run(body, type, *inputs), pyre.compile(module, "interpreter").run("main", inputs)):
        kept = ~np.any([is_subnormal(x) for x in (*inputs, want)], axis=0)
        assert_same(got[kept], want[kept], *(x[kept] for x in inputs))


def test_a_number_goes_into_itself_once():
    n = np.arange(1, 20_000, dtype=np.float32)
    assert (run(lambda a, b: (a / b).floor(), f32, n, n)[0] == 1).all()


@pytest.mark.parametrize("type", [f16, bf16, f32, f64], ids=str)
def test_quotients_and_roots_are_correctly_rounded(type):
    a, b = (random_bits(type, 30_000, seed) for seed in range(2))
    small = np.random.default_rng(0).uniform(1, 2, (2, 30_000)).astype(type.dtype)
    halfway = (small[0].astype(np.longdouble) + np.spacing(small[0]).astype(float) / 2).astype(np.longdouble)
    hard = [(halfway * factor).astype(float).astype(type.dtype) for factor in (small[1].astype(float), halfway)]
    groups = [combinations(special_floats(type)), (a, b), (a, a), (small[0] * b, b), *((x, small[1]) for x in hard)]
    check(lambda a, b: [(a / b).value, a.sqrt().value], type, *map(np.concatenate, zip(*groups)))


def test_constant_operands():
    def body(x):
        numbers = [0.0, -0.0, 3, -0.25, 2.0**127, 2.0**-126, 3e38, np.inf, np.nan]
        return [quotient.value for n in numbers for quotient in (x / n, n / x)]

    check(body, f32, np.append(special_floats(f32), random_bits(f32, 2000)))


@pytest.mark.parametrize("type", [f32, f64], ids=str)
def test_remainders_are_exact(type):
    check(one_op("arith.remf"), type, *(random_bits(type, 2000, seed) for seed in range(2)))


def test_functions_that_divide_keep_their_bounds():
    rng = np.random.default_rng(0)
    y, x = (rng.uniform(-2, 2, (2, 20_000)) * np.exp2(rng.choice([0, 0, -100, 126], 20_000))).astype(np.float32)
    got = run(lambda y, x: [v.value for v in (y.atan2(x), y.tanh(), abs(y).rsqrt(), y.math("cbrt"))], f32, y, x)
    y, x = y.astype(float), x.astype(float)
    for each, want in zip(got, (np.arctan2(y, x), np.tanh(y), abs(y) ** -0.5, np.cbrt(y))):
        assert np.max(abs(each - want) / np.spacing(abs(want).astype(np.float32))) <= 2
