"""Loops whose float sums do not drift."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyre.ir import Value, f32, i1
from pyre_spirv.codegen.scalars import compute
from pyre_spirv.codegen.shader import Shader, Values

Step = Callable[[Value, Values], Values]


def compensated(
    s: Shader, sums: Sequence[int], inits: Values, step: Step, loop: Callable[[Values, Step], Values]
) -> Values:
    """`loop(inits, step)`, where a step adds to what the last addition lost of each total at the positions `sums`."""
    count, zero = len(inits), s.constant(-0.0, f32)

    def turn(i: Value, carried: Values) -> Values:
        parts, totals = list(step(i, carried[:count])), []
        for position, before in zip(sums, carried[count:]):
            totals.append(compute(s, "arith.addf", f32, f32, before, parts[position]))
            lost = compute(
                s, "arith.subf", f32, f32, parts[position], compute(s, "arith.subf", f32, f32, totals[-1], before)
            )
            is_finite = s.op("FOrdLessThan", s.op("GL.FAbs", lost), s.constant(float("inf"), f32), type=i1)
            parts[position] = s.select(is_finite, lost, zero)
        return [*parts, *totals]

    results = list(loop([*inits, *[zero] * len(sums)], turn))
    for position, total in zip(sums, results[count:]):
        results[position] = compute(s, "arith.addf", f32, f32, total, results[position])
    return results[:count]
