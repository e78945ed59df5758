"""The constant tensors of a module: each is stored once, whichever functions use it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from pyre.ir import Constant, Op
from pyre.target import aligned
from pyre_codegen.kernel.weights import Derived

_RUN = "weights"  # the section that has all that are not apart
_APART = "weight@"
_LARGE = 1 << 16  # bytes
_MOST_APART = 500  # drivers and emulators take only some thousand pieces of memory
_PAGE = 4096


@dataclass
class Weight:
    """It starts at `offset` in the run. One that is apart has a `section` to itself, and only its address is there."""

    name: str
    size: int
    offset: int
    section: str = _RUN
    address: int = 0  # where it would lie at the top of a 32-bit core's memory
    ops: list[Op] = field(default_factory=list)

    @property
    def is_apart(self) -> bool:
        return self.section != _RUN


def name_of(constant: Op) -> str:
    """What the front end calls it, or else where it comes from."""
    return constant.loc.label if constant.loc else ""


def address_slots(sections: dict[str, memoryview]) -> dict[str, int]:
    """For the section of each weight that is apart, where the run has its address."""
    return {name: int(name.removeprefix(_APART)) for name in sections if name.startswith(_APART)}


class WeightStore:
    """One run of bytes. With `apart`, a large weight is a section of its own, which the core can share out."""

    def __init__(self, alignment: int, *, apart: bool = False) -> None:
        self._alignment, self._room, self._top = alignment, _MOST_APART * apart, (1 << 32) - _PAGE
        self.stored: dict[Constant, Weight] = {}
        self.size = 0

    def place(self, op: Op) -> Weight:
        constant = op.attrs["value"]
        if not (weight := self.stored.get(constant)):
            type = constant.type
            weight = self.stored[constant] = Weight(name_of(op), type.count * type.dtype.itemsize, self.size)
            if is_apart := self._room and weight.size >= _LARGE:
                self._room, self._top = self._room - 1, (self._top - weight.size) // _PAGE * _PAGE
                weight.section, weight.address = f"{_APART}{self.size}", max(self._top, 0)
            self.size += -(-(8 if is_apart else weight.size) // self._alignment) * self._alignment
        weight.ops.append(op)
        return weight

    def write(self, run: memoryview) -> None:
        """Fill the run. A packed or transposed weight takes no memory until now."""
        for constant, weight in self.stored.items():
            _write(constant, weight, run)

    def move(self, run: memoryview) -> dict[str, memoryview]:
        """Fill the run, and make the other sections. The module loses each large constant in turn.

        So a weight that folding has computed is freed once it is stored, and all of them never exist twice.
        """
        sections = {}
        while self.stored:
            constant, weight = self.stored.popitem()
            _write(constant, weight, run)
            if weight.is_apart:
                sections[weight.section] = aligned(weight.size)
                _fill(constant, sections[weight.section], 0)
            for op in weight.ops if weight.size >= _LARGE else ():
                op.attrs = {}
        return sections


def _write(constant: Constant, weight: Weight, run: memoryview) -> None:
    if weight.is_apart:
        np.ndarray((), "<u8", run, weight.offset)[...] = weight.address
    else:
        _fill(constant, run, weight.offset)


def _fill(constant: Constant, memory: memoryview, start: int) -> None:
    out = np.ndarray(constant.type.sizes, constant.type.dtype, memory, start)
    if isinstance(constant, Derived):
        constant.write(out)
    else:
        out[...] = constant.array
