"""The passes that take linalg to a plan, as they follow from a machine."""

from __future__ import annotations

from pyre_codegen.machine import Machine
from pyre_codegen.narrow import WeightFormat

__all__ = ["WeightFormat", "narrowing", "pipeline_for"]


def pipeline_for(
    machine: Machine, *, fast_min_max: bool = False, winograd: bool = False, weights: WeightFormat = "exact"
) -> str:
    micro, soft = machine.index_bits < 64 and not machine.vector_bytes, "f32" not in machine.floats
    passes = [
        "linalg-to-kernels,complex-to-real",
        "kernel-winograd" * winograd,
        narrowing(machine, weights),
        "kernel-unpad,kernel-fold-zero-points" if micro else "kernel-peel,kernel-pack",
        "kernel-bufferize",
        "kernel-group" * bool(machine.l2_bytes),
        "kernel-index-to-i64,kernel-bound-shifts" * micro,
        "math-fixed-point" * soft,
        f"math-polynomial-approximation{_native(machine.native - {'f16'})}",
        "arith-fast-min-max" * fast_min_max,
        "arith-emulate-unsupported-floats" + "{native=f16}" * ("f16" in machine.native),
        "kernel-wide-sums" * soft,
        f"arith-soft-float{_native(machine.floats)},arith-soft-division" * micro,
        "kernel-vectorize" * bool(machine.vector_unit),
        "kernel-tile,kernel-plan",
    ]
    return ",".join(filter(None, passes))


def narrowing(machine: Machine, weights: WeightFormat) -> str:
    """The passes that leave each weight in its fewest bits."""
    has_dots = weights.startswith("int") and bool(machine.dots and machine.vector_bytes)
    return f"kernel-round-weights{{to={weights}}},{'kernel-round-activations,' * has_dots}kernel-pack-bits"


def _native(names: frozenset[str]) -> str:
    return f"{{native={'+'.join(sorted(names)) or 'none'}}}"
