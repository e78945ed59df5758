"""Kernels that read along one dimension and write along another, turned a tile at a time in workgroup memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pyre.ir import Affine, Value
from pyre_codegen.kernel import Load, Map, Store, stride
from pyre_spirv.codegen.body import Body, Point
from pyre_spirv.codegen.scalars import held
from pyre_spirv.codegen.schedules import INVOCATIONS, Schedule, power_of_two, when
from pyre_spirv.codegen.shader import Values
from pyre_spirv.limits import Limits

_SIDE = 32  # of a tile
_LEAST = 8  # elements along each side; with fewer, neighbours share their lines of the cache anyway


class Transposed(Schedule):
    """A workgroup for each tile of two dimensions: the one that `loads` go along, and the one that the stores do."""

    def __init__(self, op: Map, loads: Sequence[Load], plane: tuple[int, int], limits: Limits) -> None:
        self.op, self.plane = op, plane
        self.sides = [min(power_of_two(op.extents[dim]), _SIDE) for dim in plane]
        self.room = self.sides[0] * (self.sides[1] + 1)  # a spare column spreads the banks
        widest = max(4, *(load.result.type.dtype.itemsize for load in loads))
        self.loads = loads[: limits.shared_bytes // (self.room * widest)]
        self.invocations = min(math.prod(self.sides), limits.invocations, INVOCATIONS)
        self.tiles = [-(-extent // dict(zip(plane, self.sides)).get(dim, 1)) for dim, extent in enumerate(op.extents)]
        self.groups = math.prod(self.tiles)

    @staticmethod
    def of(op: Map, limits: Limits) -> Transposed | None:
        stores = [each for each in op.body.block if isinstance(each, Store)]
        wide = [dim for dim, extent in enumerate(op.extents) if extent >= _LEAST]

        def way(access: Load | Store) -> int | None:
            return next((dim for dim in wide if stride(access.offset, dim) in (1, -1)), None)

        if not stores or any(each.regions and each.name != "scf.if" for each in op.walk()[1:]):
            return None
        if (across := way(stores[0])) is None:
            return None
        ways: dict[int, list[Load]] = {}
        for load in (each for each in op.body.block if isinstance(each, Load)):
            along, is_changed = way(load), any(load.memory is store.memory for store in stores)
            stays = is_changed or any(symbol.block is op.body.block for symbol in load.symbols)
            if along is not None and along != across and stride(load.offset, across) and not stays:
                ways.setdefault(along, []).append(load)
        return next((Transposed(op, loads, (along, across), limits) for along, loads in ways.items()), None)

    def workgroup(self, body: Body, group: Value, invocation: Value) -> None:
        s, extents = body.shader, self.op.extents
        corner, own = (
            body.point(body.counter(group, self.groups), self.tiles),
            body.counter(invocation, self.invocations),
        )
        tiles = {load: s.shared(f"tile{i}", self.room, held(s, load.result.type)) for i, load in enumerate(self.loads)}

        def sweep(order: int, work: Callable[[Point, Value], None]) -> None:
            """Each point of the tile that lies inside, with its place there."""
            turns = math.prod(self.sides) // self.invocations

            def turn(i: Value, _: Values) -> Values:
                within = body.point(body.counter(i, turns) * self.invocations + own, self.sides[::order])[::order]
                point, tests = list[Affine](corner), []
                for dim, side, at in zip(self.plane, self.sides, within):
                    position = body.evaluate(corner[dim] * side + at)
                    point[dim] = body.counter(position, extents[dim])
                    tests.append(s.op("ULessThan", position, extents[dim]))
                place = body.evaluate(within[0] * (self.sides[1] + 1) + within[1])
                when(s, s.op("LogicalAnd", *tests), lambda: work(tuple(point), place))
                return ()

            s.loop(0, turns, (), turn)

        def stage(point: Point, place: Value) -> None:
            body.run(self.loads, point)
            for load, tile in tiles.items():
                s.store(body.values[load.result], tile, place)

        def finish(point: Point, place: Value) -> None:
            body.values |= {load.result: s.load(tile, place) for load, tile in tiles.items()}
            body.run([op for op in list(self.op.body.block)[:-1] if op not in tiles], point)

        sweep(-1, stage)
        s.barrier()
        sweep(1, finish)
