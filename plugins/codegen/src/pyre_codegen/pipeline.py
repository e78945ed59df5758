"""The passes that take linalg to a plan, as they follow from a machine."""

from __future__ import annotations

from pyre_codegen.machine import Machine


def pipeline_for(machine: Machine, *, fast_min_max: bool = False, winograd: bool = False) -> str:
    micro, soft = machine.index_bits < 64 and not machine.vector_bytes, "f32" not in machine.floats
    passes = [
        "linalg-to-kernels,complex-to-real",
        "kernel-winograd" * winograd,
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
        "kernel-tile,kernel-plan",
    ]
    return ",".join(filter(None, passes))


def _native(names: frozenset[str]) -> str:
    return f"{{native={'+'.join(sorted(names)) or 'none'}}}"
