"""Lavapipe divides and takes roots exactly. Here its shaders are rewritten to be as rough as Vulkan allows."""

import numpy as np
import pytest

import pyre
from pyre.ir import ComplexType, IntegerType, Value, bf16, f16, f32, f64, i32, tensor
from pyre_spirv.codegen.shader import Shader
from std.scalar_programs import assert_same, combinations, one_op, program, random_bits, special_floats

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.usefixtures("device")]


def roughen(monkeypatch, error, *, flushes):
    """A quotient is a product with a reciprocal. That and an inverse root are `error` units off."""
    plain = Shader.op

    def spoiled(s, x):
        bits = plain(s, "Bitcast", x, type=IntegerType(x.type.bits))
        moved = plain(s, "Bitcast", plain(s, "IAdd", bits, error), type=x.type)
        return s.select(plain(s, "FOrdNotEqual", x, plain(s, "FAdd", x, x)), moved, x)

    def flushed(s, x):
        if not flushes or not isinstance(x, Value) or x.type is not f32 or x.constant is not None:
            return x
        bits = plain(s, "Bitcast", x, type=i32)
        is_tiny = plain(s, "IEqual", plain(s, "BitwiseAnd", bits, 0x7F80_0000), 0)
        return plain(s, "Bitcast", s.select(is_tiny, plain(s, "BitwiseAnd", bits, 1 << 31), bits), type=f32)

    def op(s, name, *items, **fields):
        if name == "FDiv":
            return op(s, "FMul", items[0], spoiled(s, plain(s, "FDiv", 1.0, items[1])))
        if name == "GL.Sqrt":
            return op(s, "FDiv", 1.0, op(s, "GL.InverseSqrt", *items))
        if name in ("FAdd", "FSub", "FMul"):
            return flushed(s, plain(s, name, *(flushed(s, x) for x in items), **fields))
        result = plain(s, name, *items, **fields)
        return spoiled(s, result) if name == "GL.InverseSqrt" else result

    monkeypatch.setattr(Shader, "op", op)


@pytest.fixture(params=[-2, 0, 2], ids=["low", "reciprocal", "high"])
def rough(request, monkeypatch):
    roughen(monkeypatch, request.param, flushes=True)


def run(body, type, *inputs):
    module = program(body, [tensor(x.shape, type) for x in inputs])
    return pyre.compile(module, "spirv", cache=False).run("main", inputs)


def is_subnormal(x):
    return (x != 0) & (abs(x.astype(float)) < np.finfo(float if x.dtype == float else np.float32).tiny)


def check(body, type, *inputs):
    """Subnormals are left out."""
    module = program(body, [tensor(x.shape, type) for x in inputs])
    for got, want in zip(run(body, type, *inputs), pyre.compile(module, "interpreter").run("main", inputs)):
        kept = ~np.any([is_subnormal(x) for x in (*inputs, want)], axis=0)
        assert_same(got[kept], want[kept], *(x[kept] for x in inputs))


def test_a_number_goes_into_itself_once(rough):
    n = np.arange(1, 20_000, dtype=np.float32)
    assert (run(lambda a, b: (a / b).floor(), f32, n, n)[0] == 1).all()


@pytest.mark.parametrize("type", [f16, bf16, f32, f64], ids=str)
def test_quotients_and_roots_are_correctly_rounded(type, rough):
    a, b = (random_bits(type, 30_000, seed) for seed in range(2))
    small = np.random.default_rng(0).uniform(1, 2, (2, 30_000)).astype(type.dtype)
    halfway = (small[0].astype(np.longdouble) + np.spacing(small[0]).astype(float) / 2).astype(np.longdouble)
    hard = [(halfway * factor).astype(float).astype(type.dtype) for factor in (small[1].astype(float), halfway)]
    groups = [combinations(special_floats(type)), (a, b), (a, a), (small[0] * b, b), *((x, small[1]) for x in hard)]
    check(lambda a, b: [(a / b).value, a.sqrt().value], type, *map(np.concatenate, zip(*groups)))


def test_constant_operands(rough):
    def body(x):
        numbers = [0.0, -0.0, 3, -0.25, 2.0**127, 2.0**-126, 3e38, np.inf, np.nan]
        return [quotient.value for n in numbers for quotient in (x / n, n / x)]

    check(body, f32, np.append(special_floats(f32), random_bits(f32, 2000)))


@pytest.mark.parametrize("type", [f32, f64], ids=str)
def test_remainders_are_exact(type, rough):
    check(one_op("arith.remf"), type, *(random_bits(type, 2000, seed) for seed in range(2)))


def test_functions_that_divide_keep_their_bounds(rough):
    rng = np.random.default_rng(0)
    y, x = (rng.uniform(-2, 2, (2, 20_000)) * np.exp2(rng.choice([0, 0, -100, 126], 20_000))).astype(np.float32)
    got = run(lambda y, x: [v.value for v in (y.atan2(x), y.tanh(), abs(y).rsqrt(), y.math("cbrt"))], f32, y, x)
    y, x = y.astype(float), x.astype(float)
    for each, want in zip(got, (np.arctan2(y, x), np.tanh(y), abs(y) ** -0.5, np.cbrt(y))):
        assert np.max(abs(each - want) / np.spacing(abs(want).astype(np.float32))) <= 2


@pytest.mark.parametrize("type", [f32, f64], ids=str)
def test_a_device_that_keeps_subnormals_gets_them_right(type, device, monkeypatch):
    """A subnormal quotient is rounded twice."""
    if "llvmpipe" not in device.name and ("DenormPreserve", type.bits) not in device.limits.float_modes([type.bits]):
        pytest.skip("the device may flush subnormals")
    roughen(monkeypatch, 2, flushes=False)
    info, (x, y) = np.finfo(type.dtype), (random_bits(type, 20_000, seed) for seed in range(2))
    tiny = (x.view(f"u{x.itemsize}") >> np.arange(x.size, dtype=np.uint8) % info.nmant + info.nexp + 1).view(x.dtype)
    groups = [combinations(special_floats(type)), (x, y), (tiny, y), (y, tiny), (tiny, tiny[::-1])]
    a, b = map(np.concatenate, zip(*groups))
    got, root = run(lambda a, b: [(a / b).value, a.sqrt().value], type, a, b)
    assert_same(root, np.sqrt(a), a)
    is_near = (abs(a / b) <= info.tiny) & (abs(got - a / b) == info.smallest_subnormal)
    assert_same(np.where(is_near, a / b, got), a / b, a, b)


@pytest.mark.parametrize("type", [bf16, f32], ids=str)
def test_fma_is_exact_where_subnormals_are_flushed(type, monkeypatch):
    roughen(monkeypatch, 0, flushes=True)
    a, b, c = (random_bits(type, 20_000, seed) for seed in range(3))
    check(one_op("math.fma"), type, *map(np.concatenate, zip((a, b, c), (a, b, -a * b))))


@pytest.mark.parametrize("name", ["div", "log", "sqrt"])
def test_complex_functions_keep_their_bound_where_subnormals_are_flushed(name, monkeypatch):
    roughen(monkeypatch, 2, flushes=True)
    rng = np.random.default_rng(0)
    parts = (
        rng.uniform(1, 4, (2, 5000, 2))
        * rng.choice([-1, 1], (2, 5000, 2))
        * 2.0 ** rng.integers(-126, 126, (2, 5000, 1))
    )
    inputs = parts.astype(np.float32).view(np.complex64)[: 1 + (name == "div"), :, 0].copy()
    (got,) = run(one_op(f"complex.{name}"), ComplexType(f32), *inputs)
    want = getattr(np, {"div": "divide"}.get(name, name))(*inputs.astype(complex))
    kept = (abs(want) > 1e-30) & (abs(want) < 1e38)
    assert (abs(got - want) <= 4 * np.spacing(abs(want).astype(np.float32)))[kept].all()
