"""What a target tells the shared code generator about its machine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyre.diagnostics import Error

if TYPE_CHECKING:
    from pyre.target import Target

__all__ = ["Machine"]


@dataclass(frozen=True, kw_only=True)
class Machine:
    """The defaults describe a scalar core without caches."""

    index_bits: int = 64
    vector_bytes: int = 0
    registers: int = 16  # that hold a vector each
    masked_bits: int = 0  # the narrowest element that loads and stores can mask; 0 if none
    l1_bytes: int = 0
    l2_bytes: int = 0
    line_bytes: int = 16  # buffers are aligned to it
    follows_streams: bool = False  # whether a core reads one stream at full speed without prefetches
    # Out of fma, floor, ceil, trunc, roundeven, sqrt, f16 (conversions from and to f32),
    # and the kernel ops dot, dot4, scale and lookup.
    native: frozenset[str] = frozenset()


def machine_of(target: Target) -> Machine:
    machine = getattr(target, "machine", None)
    if not isinstance(machine, Machine):
        raise Error(f"this pass needs a target that describes its machine, and {target.name} does not")
    return machine
