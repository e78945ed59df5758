"""Soft arithmetic in the emulator, bit for bit against the host."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import pyre

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
SAMPLES = 200_000
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def program(count, operands, lines):
    """A function that applies each of `lines`, an op on %0 and %1 with its result's type, to every element."""
    tensors = [f"tensor<{count}x{type}>" for type in (*operands, *(type for _, type in lines))]
    ins, outs, results = tensors[: len(operands)], tensors[len(operands) :], range(len(lines))
    maps = ", ".join(["affine_map<(i) -> (i)>"] * len(tensors))
    arguments = [f"%{i}: {type}" for i, type in enumerate(operands)] + [f"%o{i}: {lines[i][1]}" for i in results]
    return f"""
    func.func @main({", ".join(f"%a{i}: {type}" for i, type in enumerate(ins))}) -> ({", ".join(outs)}) {{
      {" ".join(f"%e{i} = tensor.empty() : {outs[i]}" for i in results)}
      %all:{len(lines)} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(f"%a{i}" for i in range(len(ins)))} : {", ".join(ins)})
          outs({", ".join(f"%e{i}" for i in results)} : {", ".join(outs)}) {{
      ^bb0({", ".join(arguments)}):
        {" ".join(f"%r{i} = {lines[i][0]}" for i in results)}
        linalg.yield {", ".join(f"%r{i}" for i in results)} : {", ".join(type for _, type in lines)}
      }} -> ({", ".join(outs)})
      return {", ".join(f"%all#{i}" for i in results)} : {", ".join(outs)}
    }}"""


def check(operands, inputs, lines, expected=None, **options):
    """Without `expected`, the interpreter's results are. One NaN is as good as another."""
    source = program(len(inputs[0]), operands, lines)
    results = pyre.compile(source, "riscv32", cache=False, **options).run("main", inputs)
    expected = expected or pyre.compile(source, "interpreter", cache=False).run("main", inputs)
    for (line, _), got, want in zip(lines, results, expected, strict=True):
        bits = f"u{got.itemsize}"
        wrong = np.flatnonzero((got.view(bits) != want.view(bits)) & ((got == got) | (want == want)))
        assert not wrong.size, f"{line} of {[x[wrong[0]] for x in inputs]} is {got[wrong[0]]}, not {want[wrong[0]]}"


def edges(dtype):
    """Both signs of the extreme mantissas, at the exponents where some result changes its kind."""
    info = np.finfo(dtype)
    mantissa, bias, top = info.nmant, info.maxexp - 1, 1 << info.nmant
    exponents = [0, 1, 2, mantissa, mantissa + 2, bias // 2, bias - mantissa - 1, bias - 1, bias, bias + 1]
    exponents += [bias + mantissa, bias + 31, bias + 32, bias + 63, bias + 64, bias * 3 // 2, 2 * bias, 2 * bias + 1]
    fields = itertools.product((0, 1), exponents, (0, 1, top // 2, top // 2 + 1, top - 1))
    return np.array([s << info.bits - 1 | e << mantissa | m for s, e, m in fields], f"u{info.bits // 8}").view(dtype)


def pairs(dtype, count):
    """All pairs of edges, then any bits, near neighbours, and short mantissas, which make ties and exact results."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    word = np.dtype(f"u{info.bits // 8}")
    a, b = rng.integers(0, np.iinfo(word).max, (2, count), word, endpoint=True)
    kind, sign = np.arange(count) % 4, word.type(1 << info.bits - 1)
    near = a ^ (b >> rng.integers(info.bits - info.nmant - 6, info.bits, count, word)) ^ (b & sign)
    b = np.where(kind % 2, near, b)
    cuts = np.where(kind >= 2, rng.integers(0, info.nmant, (2, count), word), 0)
    grid = np.meshgrid(edges(dtype), edges(dtype))
    return [np.append(g, (x >> cut << cut).view(dtype)) for g, x, cut in zip(grid, (a, b), cuts)]


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_arithmetic_rounds_as_the_host_does(type):
    a, b = pairs(TYPES[type], SAMPLES)
    lines = [(f"arith.{name} %0, %1 : {type}", type) for name in ("addf", "subf", "mulf", "divf")]
    lines.append((f"math.sqrt %0 : {type}", type))
    check([type, type], [a, b], lines, [a + b, a - b, a * b, a / b, np.sqrt(a)])


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_comparisons_extremes_and_signs(type):
    predicates = [order + relation for order in "ou" for relation in ("eq", "ne", "lt", "le", "gt", "ge")]
    lines = [(f"arith.cmpf {name}, %0, %1 : {type}", "i1") for name in (*predicates, "ord", "uno", "true", "false")]
    names = ("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf", "math.copysign")
    lines += [(f"{name} %0, %1 : {type}", type) for name in names]
    lines += [(f"{name} %0 : {type}", type) for name in ("arith.negf", "math.absf")]
    check([type, type], pairs(TYPES[type], 4000), lines)


@pytest.mark.parametrize("features", ["+m", "+m,+f"])
def test_fast_min_max_agrees_on_numbers(features):
    a, b = np.random.default_rng(0).standard_normal((2, 500), "f")
    lines = [(f"arith.{name} %0, %1 : f32", "f32") for name in ("maximumf", "minimumf")]
    check(["f32", "f32"], [a, b], lines, fast_min_max=True, features=features)


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_conversions_from_floats(type):
    rng = np.random.default_rng(1)
    spread = rng.standard_normal(20_000) * np.exp2(rng.integers(-160, 130, 20_000) // rng.integers(1, 4, 20_000))
    x = np.concatenate([edges(TYPES[type]), pairs(TYPES[type], 10_000)[1][-10_000:], spread.astype(TYPES[type])])
    lines = [(f"arith.{name} %0 : {type} to i{n}", f"i{n}") for name in ("fptosi", "fptoui") for n in (8, 32, 48, 64)]
    for other in ("f16", "bf16", "f64" if type == "f32" else "f32"):
        lines.append((f"arith.{'extf' if other == 'f64' else 'truncf'} %0 : {type} to {other}", other))
    check([type], [x], lines)


@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_every_narrow_float_extends(type):
    x = np.arange(1 << 16, dtype=np.uint16).view(TYPES[type])
    lines = [(f"arith.extf %0 : {type} to {wide}", wide) for wide in ("f32", "f64")]
    check([type], [x], lines, [x.astype(np.float32), x.astype(np.float64)])


def integers(bits, count):
    rng, dtype = np.random.default_rng(2), np.dtype(f"i{bits // 8}")
    info = np.iinfo(dtype)
    corners = np.array([0, 1, -1, 2, 3, -7, info.min, info.min + 1, info.max], dtype)
    any_size = rng.integers(info.min, info.max, (2, count), dtype) >> rng.integers(0, bits, (2, count), dtype)
    return [np.append(g, x) for g, x in zip(np.meshgrid(corners, corners), any_size)]


@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("features", ["+m", "+m,+f"])
def test_conversions_from_integers(bits, features):
    lines = [(f"arith.{name} %0 : i{bits} to {to}", to) for name in ("sitofp", "uitofp") for to in ("f32", "f64")]
    check([f"i{bits}"], integers(bits, 10_000)[:1], lines, features=features)


@pytest.mark.parametrize("bits", [16, 32, 64])
@pytest.mark.parametrize("features", ["", "+m"])
def test_integers_need_no_library(bits, features):
    type, names = f"i{bits}", "muli divsi divui remsi remui floordivsi shli shrsi shrui"
    lines = [(f"arith.{name} %0, %1 : {type}", type) for name in names.split()]
    lines += [(f"math.{name} %0 : {type}", type) for name in ("ctlz", "cttz", "ctpop")]
    check([type, type], integers(bits, 2000), lines, features=features)


@pytest.mark.parametrize(("name", "low", "high"), [("exp", -105, 90), ("log", 0.5, 2), ("tanh", -10, 10)])
def test_fixed_point_functions_are_within_their_bound(name, low, high):
    rng = np.random.default_rng(3)
    small = rng.standard_normal(50_000) * np.exp2(rng.integers(-30, 3, 50_000))
    spread = np.concatenate([rng.uniform(low, high, SAMPLES), small, 1 + small]).astype(np.float32)
    x = np.concatenate([edges(np.float32), rng.integers(0, 1 << 32, 50_000, np.uint32).view(np.float32), spread])
    got = pyre.compile(program(len(x), ["f32"], [(f"math.{name} %0 : f32", "f32")]), "riscv32", cache=False)(x)
    exact = getattr(np, name)(x.astype(np.float64))
    nearest = exact.astype(np.float32)
    special = ~np.isfinite(nearest) | (exact == 0) | (x == 0)
    np.testing.assert_array_equal(got[special], nearest[special])
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
    assert (np.abs(got - exact)[~special] / np.spacing(np.abs(nearest[~special]))).max() < 0.8
