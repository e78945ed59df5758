"""Finds the sums of narrow products that a scalar core's dot instruction can take a word at a time, where they lie."""

from __future__ import annotations

from dataclasses import dataclass

from pyre.ir import i32
from pyre_codegen.analysis import Analysis, Contraction, Factor
from pyre_codegen.kernel import Alloc, Load, Output
from pyre_codegen.kernel.weights import is_constant
from pyre_codegen.machine import Dot


@dataclass(frozen=True)
class WordProduct:
    """Each of `loads` starts an aligned word that has its factors for `depth` steps of the last dimension."""

    loads: tuple[Load, ...]
    row: Dot
    depth: int

    @staticmethod
    def of(analysis: Analysis) -> WordProduct | None:
        found = Contraction.of(analysis.op) if analysis.machine.dots and analysis.steps > 1 else None
        if not found or found.total.type is not i32 or not all(map(_is_plain, found.factors)):
            return None
        a, b = (factor.load for factor in found.factors)
        row, depth = analysis.machine.scalar_dot(a.result.type, b.result.type), 32 // a.result.type.bits
        if row and a.result.type is b.result.type and all(_is_in_words(load, depth, analysis) for load in (a, b)):
            return WordProduct((a, b), row, depth)
        return None


def _is_plain(factor: Factor) -> bool:
    return factor.is_simple and [op.name for op in factor.ops] == ["kernel.load", "arith.extsi"]


def _is_in_words(load: Load, depth: int, analysis: Analysis) -> bool:
    """Arguments and results are aligned only as their elements are."""
    *others, last = (load.offset.factor(dim) for dim in range(len(analysis.extents)))
    is_aligned = is_constant(load.memory) or (load.memory.producer(Alloc) and not _is_result(load))
    steps = load.offset.constant, analysis.extents[-1], *others
    return bool(is_aligned) and last == 1 and not any(step % depth for step in steps)


def _is_result(load: Load) -> bool:
    return any(isinstance(user, Output) for user in load.memory.uses)
