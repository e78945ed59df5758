"""Fits the polynomials of the math expansions, and prints pyre_codegen/expand/coefficients.py.

    python tools/fit_coefficients.py > src/pyre_codegen/expand/coefficients.py

Each fit is Remez's exchange on a fine grid. Its weight turns an error of the polynomial into the
relative error of the function that the expansion builds from it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from mpmath import atan, cos, erf, erfc, exp, expm1, log, log1p, lu_solve, mp, mpf, pi, polyval, sin, sqrt, tanh  # type: ignore[import-untyped]

mp.prec = 256
Function = Callable[[Any], Any]
GRID = 800
HALF_LN2 = 0.3472  # the reduced arguments overshoot their ideal ranges a little
QUARTER_PI = 0.7856


@dataclass
class Fit:
    """A polynomial close to `function`. `terms` and `end` are given for each width."""

    name: str
    meaning: str
    function: Function
    weight: Function
    start: float
    end: float | dict[int, float]
    terms: dict[int, int]


def remez(function: Function, weight: Function, start: float, end: float, terms: int) -> tuple[list[Any], Any]:
    """The coefficients, lowest first, and the greatest weighted error."""
    xs = [start + (mpf(end) - start) * (1 - cos(pi * (i + 0.37) / GRID)) / 2 for i in range(GRID)]
    ys, weights = [function(x) for x in xs], [abs(weight(x)) for x in xs]
    nodes = [round((i + 0.4) * (GRID - 1) / (terms + 1)) for i in range(terms + 1)]
    for _ in range(40):
        rows = [[*(xs[i] ** k for k in range(terms)), (-1) ** j / weights[i]] for j, i in enumerate(nodes)]
        *coefficients, level = lu_solve(rows, [ys[i] for i in nodes])
        errors = [(polyval(coefficients[::-1], x) - y) * w for x, y, w in zip(xs, ys, weights)]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.001 * abs(level):
            return coefficients, max(sizes)
        nodes = [
            max(run, key=sizes.__getitem__) for _, run in groupby(range(GRID), key=[e > 0 for e in errors].__getitem__)
        ]
        while len(nodes) > terms + 1:
            nodes.pop(0 if sizes[nodes[0]] < sizes[nodes[-1]] else -1)
    raise ArithmeticError("the exchange does not settle")


def odd(name: str, function: Function, end: float, terms: dict[int, int]) -> Fit:
    return Fit(
        name.upper(),
        f"{name}(x) = x + x³ P(x²)",
        lambda z: (function(sqrt(z)) / sqrt(z) - 1) / z,
        lambda z: z * sqrt(z) / function(sqrt(z)),
        0,
        end**2,
        terms,
    )


def erfc_denominator(t: Any) -> tuple[Any, Any]:
    x = 3 * (1 + t) / (1 - t)
    return x, exp(-x * x) / erfc(x) / 2


def exp_fit(name: str, end: float, terms: dict[int, int]) -> Fit:
    meaning = "exp(x) = 1 + x + x² P(x)"
    return Fit(name, meaning, lambda x: (expm1(x) - x) / x**2, lambda x: x**2 / expm1(x), -end, end, terms)


def exp2(name: str, terms: dict[int, int]) -> Fit:
    return Fit(name, "2^x = 1 + x P(x)", lambda x: (2**x - 1) / x, lambda x: x / 2**x, -0.5, 0.5, terms)


FITS = [
    exp_fit("EXP", HALF_LN2, {32: 5, 64: 11}),
    exp_fit("SHORT_EXP", HALF_LN2 / 16, {32: 2}),
    exp2("EXP2", {32: 5, 64: 11}),
    exp2("ROUGH_EXP2", {32: 4}),
    Fit(
        "LOG",
        "log(1 + x) = x + x² P(x)",
        lambda x: (log1p(x) - x) / x**2,
        lambda x: x**2 / log1p(x),
        -0.2929,
        0.4143,
        {32: 9, 64: 21},
    ),
    Fit(
        "ROUGH_LOG2",
        "log2(1 + x) = x P(x)",
        lambda x: log(1 + x, 2) / x,
        lambda x: x / log(1 + x, 2),
        -0.2929,
        0.4143,
        {32: 6},
    ),
    Fit(
        "ATANH",
        "atanh(x) = x + x³/3 + x⁵ P(x²)",
        lambda z: (mp.atanh(sqrt(z)) / sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        0,
        0.1716**2,
        {32: 3, 64: 8},
    ),
    odd("tanh", tanh, 0.75, {32: 5, 64: 13}),
    odd("sin", sin, QUARTER_PI, {32: 3, 64: 6}),
    odd("atan", atan, 1, {32: 9, 64: 21}),
    Fit(
        "COS",
        "cos(x) = 1 - x²/2 + x⁴ P(x²)",
        lambda z: (cos(sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2 / cos(sqrt(z)),
        0,
        QUARTER_PI**2,
        {32: 3, 64: 6},
    ),
    Fit(
        "ERF",
        "erf(x) = x + x P(x²)",
        lambda z: erf(sqrt(z)) / sqrt(z) - 1,
        lambda z: sqrt(z) / erf(sqrt(z)),
        0,
        1,
        {32: 7, 64: 12},
    ),
    Fit(
        "ERF_TAIL",
        "erf(1 + x) = 1 - 2^P(x)",
        lambda x: log(erfc(1 + x), 2),
        lambda x: erfc(1 + x) * log(2),
        0,
        {32: 3, 64: 5},
        {32: 7, 64: 17},
    ),
    Fit(
        "ERFC",
        "erfc(x) = exp(-x²) / (1 + 2x + 2x P((x - 3) / (x + 3)))",
        lambda t: (erfc_denominator(t)[1] - 0.5) / erfc_denominator(t)[0] - 1,
        lambda t: erfc_denominator(t)[0] / erfc_denominator(t)[1],
        -1,
        {32: 0.5455, 64: 0.8033},
        {32: 11, 64: 26},
    ),
]


def tanh_piece(start: float, end: float, terms: int) -> tuple[list[Any], Any]:
    """A point whose tanh is all but an f32, and the polynomial in the distance from it; and the error."""
    near = np.float32((start + end) / 2) + np.arange(-2048, 2048, dtype=np.float32) / 16384
    values = np.tanh(near.astype(float))
    centre = float(near[np.argmin(abs(values - values.astype(np.float32)))]) if start else 0
    coefficients, error = remez(
        lambda r: (tanh(centre + r) - tanh(centre)) / r,
        lambda r: r / tanh(centre + r),
        start - centre,
        end - centre,
        terms - 1,
    )
    return [centre, tanh(centre), *coefficients], error


def print_tanh_pieces() -> None:
    edges = [2**binade * (1 + quarter / 4) - 1 for binade in range(4) for quarter in range(4)][:14]
    pieces, errors = zip(*(tanh_piece(start, end, 7) for start, end in pairwise(edges)))
    print("\n# tanh(c + x) = P(x) in each quarter of a binade of 1 + c + x. A row has c, and then the coefficients.")
    print(f"TANH_PIECES = (  # from 0 to {edges[-1]:g}, within 2^{float(log(max(errors), 2)):.1f}")
    for piece in pieces:
        texts = [str(np.float32(float(c))) for c in piece]
        print(f"    ({', '.join(texts[:4])},\n     {', '.join(texts[4:])}),")
    print(")")


def main() -> None:
    print(
        '"""Made by tools/fit_coefficients.py. Each table has the coefficients, lowest first, by the float\'s width."""'
    )
    print("\n# fmt: off")
    for fit in FITS:
        print(f"\n# {fit.meaning}\n{fit.name} = {{")
        for bits, terms in fit.terms.items():
            end = fit.end[bits] if isinstance(fit.end, dict) else fit.end
            coefficients, error = remez(fit.function, fit.weight, fit.start, end, terms)
            texts = [str(np.dtype(f"float{bits}").type(float(c))) + "," for c in coefficients]
            print(f"    {bits}: (  # from {fit.start:.4g} to {end:.4g}, within 2^{float(log(error, 2)):.1f}")
            for i in range(0, terms, row := 7 if bits == 32 else 4):
                print("        " + " ".join(texts[i : i + row]))
            print("    ),")
        print("}")
    print_tanh_pieces()
    with mp.workprec(1400):
        digits = f"{int(2 / pi * 2**1280):0320x}"
    print("\n# The hexadecimal digits of 2/π after the point\nTWO_OVER_PI = (")
    for i in range(0, len(digits), 80):
        print(f'    "{digits[i : i + 80]}"')
    print(")")


if __name__ == "__main__":
    main()
