"""Chooses how a kernel uses vectors and registers, from a model of the machine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from pyre.ir import ConstantLike, Op, Terminator, Value
from pyre_codegen.indexing import stride
from pyre_codegen.kernel import Access, Dot, Load, Map, Store, contents
from pyre_codegen.machine import Machine
from pyre_std.dialects import scf

DENSE_STRIDE = 4  # up to it, moving all elements and shuffling them is faster than gathering or scattering some
_LATENCY = 4  # cycles until an accumulator can be used again
_PORTS = 2  # vector operations, and also loads, that start in a cycle
_GATHER, _SCATTER = 0.7, 1.5  # cycles for each lane
_TRANSPOSING = 12  # cycles for each vector of a packed copy
_L2_BYTES_PER_CYCLE = 20
_TILE_OPS = 160  # the most that unrolling may put into one loop
_LONG_CHAIN = 12  # ops
_WORTH_PACKING = 8  # uses of each element, for an operand that is not constant


@dataclass(frozen=True)
class Tiling:
    """A tile takes `width` steps `along` one dimension, as vectors of `lanes`, and `height` steps `across` another."""

    along: int | None = None
    lanes: int = 0
    width: int = 1
    across: int | None = None
    height: int = 1


class Analysis:
    """How a map's loads and stores move with each of its dimensions."""

    def __init__(self, op: Map, machine: Machine) -> None:
        self.op, self.machine, self.reduction = op, machine, op.reduction
        self.extents, self.parallel = op.all_extents, len(op.extents)
        self.steps = self.reduction.points if self.reduction else 1
        self._ops = op.walk()[1:]
        inside = set(self.reduction.walk()) if self.reduction else set()
        self.inner = [each for each in self._ops if isinstance(each, Load) and each in inside]
        self.outer = [each for each in self._ops if isinstance(each, Load | Store) and each not in inside]
        self.inner_work = sum(_is_work(each) for each in inside)
        self.outer_work = sum(map(_is_work, self._ops)) - self.inner_work
        self._dims: dict[Op, frozenset[int]] = {}

    def dims(self, op: Op) -> frozenset[int]:
        """The dimensions that an access's offset, or any other op's values, vary with."""
        pending = [op]  # a chain of ops may be too long for recursion
        while op not in self._dims:
            last = pending[-1]
            inputs = last.symbols if isinstance(last, Access) else [*last.operands, *last.captures()]
            makers = [value.owner for value in inputs if isinstance(value.owner, Op)]
            if unknown := [maker for maker in makers if maker in self._members and maker not in self._dims]:
                pending.append(unknown[0])
                continue
            inside = [each for each in last.walk() if isinstance(each, Access)]
            own = {v.position for each in inside for v in each.offset.variables() if v.kind == "d"}
            self._dims[pending.pop()] = frozenset(own).union(*map(self._varies, inputs))
        return self._dims[op]

    def _varies(self, value: Value) -> frozenset[int]:
        if isinstance(value.owner, Op):
            return self.dims(value.owner) if value.owner in self._members else frozenset()
        return frozenset(range(len(self.extents)) if value.block and value.block.parent in self._members else ())

    @cached_property
    def _members(self) -> set[Op]:
        return set(self._ops)

    def stride(self, access: Access, dim: int) -> int | None:
        if any(dim in self._varies(symbol) for symbol in access.symbols):
            return None
        return stride(access.offset, dim)

    def reuse(self, access: Access) -> int:
        """How many points of the map have the same elements."""
        dims = self.dims(access)
        return math.prod(n for dim, n in enumerate(self.op.extents) if dim not in dims)

    def packable(self, load: Load, along: int) -> bool:
        """Whether a copy in the order of its use is possible, no larger than it should be, and worth making."""
        dims = self.dims(load)
        if load.symbols or not load.offset.linear or along not in dims or max(dims) < self.parallel:
            return False
        if math.prod(self.extents[dim] for dim in dims) > contents(load.memory).length:
            return False
        return load.memory.constant is not None or self.reuse(load) >= _WORTH_PACKING

    @cached_property
    def lanes(self) -> int:
        for op in self._ops:
            counted = isinstance(op, scf.For) and all(bound.constant is not None for bound in op.operands[:3])
            if isinstance(op, scf.While | scf.For) and not counted:
                return 0  # each lane would need its own number of steps
        sizes = [contents(access.memory).of.dtype.itemsize for access in (*self.inner, *self.outer)]
        sizes += [value.type.dtype.itemsize for value in (self.reduction.results if self.reduction else ())]
        lanes = self.machine.vector_bytes // max(*sizes, 4 if self.inner_work + self.outer_work else 1, 1)
        return lanes if lanes > 1 else 0

    @cached_property
    def adds_apart(self) -> bool:
        """Whether the machine takes a `kernel.dot` as a product and then a sum, which needs a register more."""
        return "dot4" not in self.machine.native and any(isinstance(op, Dot) for op in self._ops)

    @property
    def cycles(self) -> float:
        """A rough guess at the time of the whole map."""
        work = self.steps * (self.inner_work + len(self.inner)) + self.outer_work + 2 * len(self.outer)
        return self.op.points * work / (self.lanes or 1) / _PORTS


def _is_work(op: Op) -> bool:
    free = isinstance(op, Load | Store) or op.regions or op.dialect.name == "builtin"
    return not (free or ConstantLike in op.traits or Terminator in op.traits)


def choose_tiling(analysis: Analysis, *, packing: bool = False) -> Tiling:
    """With `packing`, assume that each operand that can be packed will be."""
    panel = analysis.op.panel
    along = panel[0] if panel else _vector_dim(analysis, packing) if analysis.lanes else None
    if along is not None and along >= analysis.parallel:
        return _along_reduction(analysis, along)
    if analysis.reduction:
        return _register_tile(analysis, along)
    if along is None:
        return Tiling()
    lanes, last = analysis.lanes, analysis.parallel - 1
    if _interleaves(analysis, along):
        return Tiling(along, lanes, lanes, last, analysis.extents[last])
    across = _transposed_dim(analysis, along)
    if across is not None:
        return Tiling(along, lanes, lanes, across, lanes)
    # Several vectors at a time. Four hide the latency of a long chain of ops, and more would spill its constants.
    most = analysis.machine.registers // 8 if analysis.outer_work < _LONG_CHAIN else 4
    vectors = max(1, min(most, 2 * _TILE_OPS // (analysis.outer_work + 1)))
    return Tiling(along, lanes, lanes << vectors.bit_length() - 1)  # a power of two divides most rows


def _vector_dim(analysis: Analysis, packing: bool) -> int | None:
    """The dimension along which vectors take the fewest cycles for each point, or None if scalars do."""
    lanes, reduction = analysis.lanes, analysis.reduction

    def access_cycles(access: Load | Store, dim: int | None) -> float:
        step = 0 if dim is None else analysis.stride(access, dim)
        if isinstance(access, Store):
            return 1 if dim is None or step in (0, 1) else 2 if _interleaves(analysis, dim) else _SCATTER * lanes
        # A tile along a parallel dimension shares the loads of both operands, and another those of one at best.
        shared = access in analysis.inner and analysis.reuse(access) > 2 and dim is not None
        plain = (0.05 if dim is not None and dim < analysis.parallel else 0.25) if shared else 1 / _PORTS
        if step in (0, 1):
            return plain
        if packing and dim is not None and analysis.packable(access, dim):
            plain *= 1 if dim < analysis.parallel else 2
            if access.memory.constant is not None:
                return plain + (len(access.memory.uses) > 1) / analysis.reuse(access)  # a second copy of the weights
            return plain + _TRANSPOSING / analysis.reuse(access)
        return abs(step) + 0.5 if step is not None and abs(step) <= DENSE_STRIDE else _GATHER * lanes

    def cycles(dim: int | None) -> float:
        sideways = dim is not None and dim >= analysis.parallel
        inner = analysis.inner_work / _PORTS + sum(access_cycles(load, dim) for load in analysis.inner)
        outer = analysis.outer_work / _PORTS + sum(access_cycles(a, None if sideways else dim) for a in analysis.outer)
        if dim is None:
            return analysis.steps * inner + outer
        share = math.ceil(analysis.extents[dim] / lanes) / analysis.extents[dim]
        if sideways:
            return share * analysis.steps * inner + outer + math.log2(lanes) * (1 + analysis.inner_work / 4)
        return share * (analysis.steps * inner + outer)

    candidates: list[int | None] = [*reversed(range(analysis.parallel)), None]
    if reduction and reduction.combiners and reduction.extents:
        candidates.append(len(analysis.extents) - 1)
    return min(candidates, key=cycles)


def _interleaves(analysis: Analysis, along: int) -> bool:
    """Whether a short last dimension lies between the lanes, so that a tile with all of it stores a dense run."""
    last, stores = analysis.parallel - 1, [access for access in analysis.outer if isinstance(access, Store)]
    dense = all((analysis.stride(s, along), analysis.stride(s, last)) == (analysis.extents[last], 1) for s in stores)
    return dense and along != last and analysis.extents[last] <= DENSE_STRIDE and not analysis.reduction


def _transposed_dim(analysis: Analysis, along: int) -> int | None:
    """The dimension in which a load is contiguous, if it is not `along` and tiles can be transposed."""
    for load in analysis.outer:
        if isinstance(load, Load) and analysis.stride(load, along) not in (0, 1, None):
            for dim, extent in enumerate(analysis.op.extents):
                if analysis.stride(load, dim) == 1 and min(extent, analysis.extents[along]) > DENSE_STRIDE:
                    return dim if analysis.lanes <= 16 and analysis.outer_work * analysis.lanes <= _TILE_OPS else None
    return None


def _along_reduction(analysis: Analysis, along: int) -> Tiling:
    """Several accumulators hide the latency; taking them from several rows also shares a load."""
    lanes, across = analysis.lanes, analysis.parallel - 1
    room = max(1, min(analysis.machine.registers // 4, _TILE_OPS // (2 * analysis.inner_work + 1)))
    if across >= 0 and any(across not in analysis.dims(load) for load in analysis.inner):
        rows = min(room, analysis.extents[across])
        return Tiling(along, lanes, lanes * max(1, min(room // rows, analysis.extents[along] // lanes)), across, rows)
    return Tiling(along, lanes, lanes * min(room, 8 if analysis.extents[along] >= 32 * lanes else 4))


class _Step(NamedTuple):
    """How many of a reduction's loads or ops a tile needs for each vector of a row, for each row, and for both."""

    wide: int
    tall: int
    both: int

    @staticmethod
    def of(ops: Sequence[Op], analysis: Analysis, along: int, across: int | None) -> _Step:
        uses = [(along in dims, across in dims) for dims in map(analysis.dims, ops)]
        return _Step(*map(uses.count, ((True, False), (False, True), (True, True))))

    def needed(self, height: int, vectors: int) -> int:
        return self.wide * vectors + self.tall * height + self.both * height * vectors


def _register_tile(analysis: Analysis, along: int | None) -> Tiling:
    """The tile of accumulators that takes the fewest cycles, edges included."""
    assert analysis.reduction
    machine, lanes = analysis.machine, analysis.lanes or 1
    if along is None:
        if analysis.lanes or not analysis.parallel:
            return Tiling()
        along, lanes = analysis.parallel - 1, 1
    length, totals, panel = analysis.extents[along], len(analysis.reduction.results), analysis.op.panel
    widths = [math.ceil(panel[1] / lanes)] if panel else range(1, min(math.ceil(length / lanes), 8) + 1)
    work = [op for op in analysis.reduction.walk() if _is_work(op)]
    options: list[tuple[float, int, int | None, int]] = []
    others: list[int | None] = [dim for dim in reversed(range(analysis.parallel)) if dim != along]
    for across in others or [None]:
        loads, ops = (_Step.of(each, analysis, along, across) for each in (analysis.inner, work))
        rows = 1 if across is None else analysis.extents[across]
        for vectors in widths:
            for height in range(1, min(rows, _tallest(analysis, across)) + 1):
                kept = (
                    min(loads.wide * vectors, max(loads.tall * height, 1)) + 1 + (ops.both > 1 or analysis.adds_apart)
                )
                # Totals that each have a load of their own share little, and unrolled steps keep those loads.
                room = machine.registers // (2 if loads.both else 1)
                fits = height * vectors * totals + kept <= room and ops.needed(height, vectors) <= _TILE_OPS
                if not fits and (height > 1 or vectors > widths[0]):
                    break
                total = sum(
                    m * n * _step_cycles(loads, ops, h, math.ceil(w / lanes), machine.vector_bytes)
                    for m, h in _pieces(rows, height)
                    for n, w in _pieces(length, vectors * lanes)
                )
                options.append((total / rows, vectors, across, height))
    _, vectors, across, height = min(options, key=lambda option: option[0])
    return Tiling(along, analysis.lanes, vectors * lanes, across, height)


@cache
def _step_cycles(loads: _Step, ops: _Step, height: int, vectors: int, vector_bytes: int) -> float:
    count = loads.needed(height, vectors)
    streaming = (count - loads.tall * height) * vector_bytes / _L2_BYTES_PER_CYCLE
    return max(ops.needed(height, vectors) / _PORTS, count / _PORTS, streaming, _LATENCY) + 0.05 * count + 0.2


def _pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """How many tiles there are of each size."""
    return [(count, each) for count, each in ((extent // size, size), (1, extent % size)) if count and each]


def _tallest(analysis: Analysis, across: int | None) -> int:
    """Rows that are whole pages apart compete for one set of the first-level cache."""
    for load in analysis.inner:
        step = analysis.stride(load, across) if across is not None else 0
        if step and step * contents(load.memory).of.dtype.itemsize % 4096 == 0:
            return 8
    return analysis.machine.registers // 2
