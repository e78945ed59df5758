"""Measures the worst errors of the math expansions on the host, for the table in docs/numerics.md.

    python tools/measure_accuracy.py f32 --stride 1 --between 0.5 2 exp tanh

f16, bf16 and f32 are compared with numpy in f64, and f64 with mpmath. `--bare` expands for a machine
that has no fma, square root or rounding instructions.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import ml_dtypes
import mpmath  # type: ignore[import-untyped]
import numpy as np

import pyre
from pyre.ir import Array, FloatType, Type, f64, op_class
from pyre.passes import PassManager

CHUNK = 1 << 16
SAMPLES_IN_F64 = 1 << 14
MPMATH = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "powf": mpmath.power,
}


def first_operands(type: Type, given: argparse.Namespace, rounds: int) -> Iterator[Array]:
    """Random numbers for f64, every `stride`-th bit pattern for f32, and else all values, `rounds` times over."""
    if type is f64:
        rng = np.random.default_rng(0)
        yield rng.choice([-1, 1], CHUNK) * np.exp2(rng.uniform(-1, 1, CHUNK) * np.resize([1, 5, 10, 1000], CHUNK))
    elif type.bits == 32:
        low, high = np.array(given.between, np.float32).view(np.uint32).tolist() if given.between else (0, 1 << 32)
        for start in range(low, high, CHUNK * given.stride):
            yield (start + given.stride * np.arange(CHUNK)).astype(np.uint32).view(np.float32)
    else:
        yield from [np.arange(CHUNK).astype(np.uint16).view(type.dtype)] * rounds


def arguments(name: str, type: Type, given: argparse.Namespace) -> Iterator[list[Array]]:
    """Second operands are random, and aim at finite, varied results."""
    rng, info = np.random.default_rng(1), ml_dtypes.finfo(type.dtype)
    for x in first_operands(type, given, rounds=64 if name in ("powf", "atan2") else 1):
        if name == "powf":
            y = rng.uniform(info.minexp - info.nmant, info.maxexp, CHUNK) / np.log2(np.abs(x.astype(float)))
            yield [x, np.where(x < 0, np.rint(y), y).astype(type.dtype)]
        elif name == "atan2":
            yield [x, (x * np.tan(rng.uniform(0, np.pi, CHUNK))).astype(type.dtype)]
        else:
            yield [x]


def errors(name: str, inputs: list[Array], got: Array) -> Array:
    """In units of the last place. A wrong NaN or infinity is infinitely far off."""
    info, wide = ml_dtypes.finfo(got.dtype), got.astype(float)
    want = op_class(f"math.{name}")().evaluate(*(x.astype(float) for x in inputs))
    top = float(info.max) if got.dtype == float else 2.0**info.maxexp  # infinity counts as the next float
    want, wide = np.clip(want, -top, top), np.clip(wide, -top, top)
    distance = np.abs(wide - want)
    if got.dtype == float:
        function = MPMATH.get(name) or getattr(mpmath, name)
        ordinary = (np.abs(want) < top) & (want != 0)
        distance[ordinary] = 0
        for i in np.flatnonzero(ordinary)[:SAMPLES_IN_F64]:
            distance[i] = abs(function(*(mpmath.mpf(x[i]) for x in inputs)) - wide[i])
    exponent = np.clip(np.where(want == 0, info.minexp, np.frexp(want)[1] - 1), info.minexp, info.maxexp - 1)
    error = distance / np.ldexp(1.0, exponent - info.nmant)
    return np.where(np.isnan(error), np.where(np.isnan(wide) == np.isnan(want), 0, np.inf), error)


def compiled(name: str, type: Type, bare: bool) -> pyre.Executable:
    tensor, operands = f"tensor<{CHUNK}x{type}>", ["%x", "%y"][: len(op_class(f"math.{name}").schema.operands)]
    module = pyre.parse(
        f"""func.func @main({", ".join(f"{operand}: {tensor}" for operand in operands)}) -> {tensor} {{
          %result = math.{name} {", ".join(operands)} : {tensor}
          return %result : {tensor}
        }}"""
    )
    if bare:
        PassManager().run(module, "linalg-core,math-polynomial-approximation")
    return pyre.compile(module, threads=1, cache=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("type", choices=["f16", "bf16", "f32", "f64"])
    parser.add_argument("functions", nargs="+", help="names of the math dialect")
    parser.add_argument("--stride", type=int, default=251, help="for f32")
    parser.add_argument(
        "--between", type=float, nargs=2, help="for f32: two numbers of one sign, the smaller in size first"
    )
    parser.add_argument("--bare", action="store_true")
    given = parser.parse_intermixed_args()
    type, mpmath.mp.prec = FloatType(given.type), 100
    np.seterr(all="ignore")
    for name in given.functions:
        function, worst, where = compiled(name, type, given.bare), 0.0, []
        for inputs in arguments(name, type, given):
            error = errors(name, inputs, function.run("main", inputs)[0])
            if error.max() > worst:
                worst, where = error.max(), [float(x[error.argmax()]) for x in inputs]
        print(f"{name:6} {worst:.2f} at {where}", flush=True)


if __name__ == "__main__":
    main()
