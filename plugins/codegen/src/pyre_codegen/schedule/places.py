"""Where in a kernel's domain the code being written stands: its loops, and the vectors of its tile."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from pyre.ir import Affine, Size, Value, Variable
from pyre_codegen.schedule.emitter import Mask, Register

LANE, ROW = Variable("d", 0), Variable("d", 1)


@dataclass(frozen=True)
class Place:
    """Where the loops stand: each dimension of the kernel as an expression of variables, whose `extents` are known.

    The first two variables count a tile's lanes and rows; the others are in `registers`.
    """

    dims: tuple[Affine, ...] = ()
    extents: tuple[Size, ...] = (1, 1)
    registers: tuple[Register, ...] = ()

    def counting(self, dim: int, register: Register, count: Size, step: int = 1) -> Place:
        """With `register`, which is below `count`, telling how many times `step` to go along `dim`."""
        moved = self.moved(dim, Affine.dim(len(self.extents)) * step)
        return Place(moved.dims, (*self.extents, count), (*self.registers, register))

    def moved(self, dim: int, distance: Affine | Size) -> Place:
        return replace(self, dims=(*self.dims[:dim], self.dims[dim] + distance, *self.dims[dim + 1 :]))

    def spanning(self, dim: int, variable: Variable, extent: int) -> Place:
        """With the tile's lanes or rows going along `dim`."""
        extents = list(self.extents)
        extents[variable.position] = extent
        return replace(self.moved(dim, Affine(0, {variable: 1})), extents=tuple(extents))


@dataclass
class Vector:
    """The part of a tile's `row` that has `lanes` lanes from `first` on, and its values so far."""

    values: dict[Value, Register] = field(default_factory=dict)
    row: int = 0
    first: int = 0
    lanes: int = 0
    mask: Mask | None = None

    @property
    def position(self) -> tuple[tuple[Variable, int], ...]:
        return (ROW, self.row), (LANE, self.first)
