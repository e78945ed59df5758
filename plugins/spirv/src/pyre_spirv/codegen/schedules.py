"""How a kernel's points and steps are spread over workgroups and their invocations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pyre.ir import Array, Op, Type, Value, f32, i1, i32, index
from pyre_codegen.analysis import BLOCK, float_sums
from pyre_codegen.kernel import Group, Load, Map, Reduce, neutral, stride
from pyre_spirv.codegen.body import Body, Point
from pyre_spirv.codegen.buffers import Buffer
from pyre_spirv.codegen.scalars import as_integer, compute, held, literal, wrapped
from pyre_spirv.codegen.shader import Shader, Values
from pyre_spirv.codegen.sums import compensated
from pyre_spirv.codegen.trips import budget, trips
from pyre_spirv.limits import Limits

_WIDEST_GRID = 65535  # workgroups along one axis
INVOCATIONS = 256

# Floats are compared as integers that have their order.
_SUBGROUP_OPS = {"addf": "FAdd", "mulf": "FMul", "addi": "IAdd", "muli": "IMul", "maxui": "UMax", "minui": "UMin"}
_SUBGROUP_OPS |= {"andi": "BitwiseAnd", "ori": "BitwiseOr", "xori": "BitwiseXor"}
_SUBGROUP_OPS |= dict.fromkeys(("maxsi", "maximumf", "maxnumf"), "SMax")
_SUBGROUP_OPS |= dict.fromkeys(("minsi", "minimumf", "minnumf"), "SMin")


def power_of_two(at_least: float) -> int:
    return 1 << (max(math.ceil(at_least), 1) - 1).bit_length()


class Schedule:
    """`groups` workgroups of `invocations` each, dispatched `passes` times. A push constant counts those."""

    groups = invocations = passes = 1

    @property
    def grid(self) -> list[int]:
        rows = -(-self.groups // _WIDEST_GRID)
        return [-(-self.groups // rows), rows, 1]

    def emit(self, body: Body, carried: Sequence[Buffer]) -> None:
        """`carried` has room for each total of each point, where there are several passes."""
        s, (width, rows, _) = body.shader, self.grid
        group = s.built_in("WorkgroupId")
        if rows > 1:
            group = s.op("IAdd", s.op("IMul", s.built_in("WorkgroupId", 1), width), group)
        self.carried = carried
        below(
            s, group, width * rows, self.groups, lambda: self.workgroup(body, group, s.built_in("LocalInvocationIndex"))
        )

    def workgroup(self, body: Body, group: Value, invocation: Value) -> None:
        raise NotImplementedError


def below(s: Shader, value: Value, extent: int, limit: int, work: Callable[[], object]) -> None:
    """Do `work` where `value`, which is below `extent`, is below `limit` too."""
    if extent <= limit:
        work()
    else:
        when(s, s.op("ULessThan", value, limit), work)


def when(s: Shader, condition: Value, work: Callable[[], object]) -> None:
    def then() -> Values:
        work()
        return ()

    s.branch(condition, then)


class Serial(Schedule):
    """One invocation runs a stretch of scalar code and small maps."""

    def __init__(self, op: Group) -> None:
        self.op = op

    def workgroup(self, body: Body, group: Value, invocation: Value) -> None:
        body.block(self.op.body.block, ())


class Turns(Schedule):
    """An invocation for each turn of a loop whose turns are independent."""

    def __init__(self, op: Group, limits: Limits) -> None:
        self.op, self.invocations = op, min(power_of_two(op.count), limits.invocations, INVOCATIONS)
        self.groups = -(-op.count // self.invocations)

    def workgroup(self, body: Body, group: Value, invocation: Value) -> None:
        s, op = body.shader, self.op
        turn = s.op("IAdd", s.op("IMul", group, self.invocations), invocation)
        run = partial(body.block, op.body.block, (), [s.cast("SConvert", turn, held(s, index))])
        below(s, turn, self.groups * self.invocations, op.count, run)


class Pointwise(Schedule):
    """An invocation for each point. Neighbours take neighbouring points, so that their accesses coalesce."""

    def __init__(self, op: Map, limits: Limits) -> None:
        self.op, self.invocations = op, min(power_of_two(op.points), limits.invocations, INVOCATIONS)
        self.groups = -(-op.points // self.invocations)
        if (reduction := op.reduction) and trips([reduction]) > budget(limits):
            self.reach = max(1, int(budget(limits) // (1 + trips(reduction.body.block))))  # steps in one pass
            self.passes = -(-reduction.points // self.reach)
        else:
            self.reach = 0

    def workgroup(self, body: Body, group: Value, invocation: Value) -> None:
        s, op = body.shader, self.op
        position = s.op("IAdd", s.op("IMul", group, self.invocations), invocation)

        def run() -> None:
            point = body.point(body.counter(position, op.points), op.extents)
            if self.reach and (reduction := op.reduction):
                body.run(around(reduction)[0], point)
                self.finish(body, position, point, self.steps(body, point, s.constant(0), self.start(body, position)))
            else:
                body.block(op.body.block, point)

        below(s, position, self.groups * self.invocations, op.points, run)

    @property
    def reduction(self) -> Reduce:
        assert self.op.reduction
        return self.op.reduction

    def start(self, body: Body, position: Value) -> Values:
        """The totals that this pass starts from."""
        s, inits = body.shader, body.of(self.reduction.inits)
        if self.passes == 1:
            return inits
        return s.branch(
            s.op("IEqual", s.push_constant(), 0), lambda: inits, lambda: [b.load(position) for b in self.carried]
        )

    def steps(self, body: Body, point: Point, first: Value, totals: Values, spacing: int = 1) -> Values:
        """Take every `spacing`th of this pass's steps, from its `first` on."""
        s, reduction = body.shader, self.reduction
        stop: Value | int = reduction.points
        if self.passes > 1:
            base = s.op("IMul", s.push_constant(), self.reach)
            first, stop = s.op("IAdd", base, first), s.op("GL.UMin", s.op("IAdd", base, self.reach), stop)

        def step(k: Value, carried: Values) -> Values:
            inner = body.point(body.counter(k, reduction.points), reduction.extents)
            return body.block(reduction.body.block, point + inner, carried)

        sums = float_sums(reduction) if reduction.points > BLOCK * spacing else []
        return compensated(s, sums, totals, step, lambda inits, turn: s.loop(first, stop, inits, turn, spacing))

    def finish(self, body: Body, position: Value, point: Point, totals: Values) -> None:
        """Keep the totals for the next pass, and run the epilogue after the last."""
        s, reduction = body.shader, self.reduction
        body.values.update(zip(reduction.results, totals))
        if self.passes == 1:
            body.run(around(reduction)[1], point)
            return
        for buffer, total in zip(self.carried, totals):
            buffer.store(position, total)
        when(s, s.op("IEqual", s.push_constant(), self.passes - 1), lambda: body.run(around(reduction)[1], point))


def around(reduction: Reduce) -> tuple[list[Op], list[Op]]:
    """The ops of its map before it, and after it."""
    ops = list(reduction.block or ())[:-1]
    return ops[: ops.index(reduction)], ops[ops.index(reduction) + 1 :]


class Cooperative(Pointwise):
    """A workgroup for each point. Its invocations take the steps in turn, and join their totals by subgroup."""

    def __init__(self, op: Map, limits: Limits) -> None:
        self.op, self.groups = op, op.points
        steps, room = self.reduction.points, limits.shared_bytes // (8 * len(self.reduction.results))
        self.invocations = min(max(power_of_two(steps / 8), 32), limits.invocations, INVOCATIONS, room)
        self.reach = self.invocations * max(1, int(budget(limits) // (1 + trips(self.reduction.body.block))))
        self.passes = -(-steps // self.reach)

    @staticmethod
    def suits(op: Map) -> bool:
        """Whether there are too few points for an invocation each, or only the steps are neighbours in memory."""
        reduction = op.reduction
        if not reduction or not reduction.combiners or reduction.points < 64:
            return False
        offsets = [load.offset for load in reduction.walk() if isinstance(load, Load)]
        across, along = len(op.extents) - 1, len(op.all_extents) - 1
        scattered = any(stride(offset, along) == 1 and stride(offset, across) not in (0, 1) for offset in offsets)
        return reduction.points >= 4 * op.points or (scattered and reduction.points >= 128)

    def workgroup(self, body: Body, group: Value, invocation: Value) -> None:
        s, reduction, types = body.shader, self.reduction, self.reduction.result_types
        names = [name.removeprefix("arith.") for name in reduction.combiners or ()]
        point = body.point(body.counter(group, self.groups), self.op.extents)
        body.run(around(reduction)[0], point)
        starts = [literal(s, _neutral(name, type), type) for name, type in zip(names, types)]
        totals = self.steps(body, point, invocation, starts, self.invocations)
        shared = [s.shared(f"totals{i}", self.invocations, total.type) for i, total in enumerate(totals)]
        writes, place, count = s.constant(True, i1), invocation, s.constant(self.invocations)
        if "subgroups" in s.limits.features and all(type.bits <= 32 for type in types):
            totals = [_across_subgroup(s, name, total, type) for name, total, type in zip(names, totals, types)]
            writes = s.op("GroupNonUniformElect", execution_scope="Subgroup", type=i1)
            place, count = s.built_in("SubgroupId"), s.built_in("NumSubgroups")
        for total, array in zip(totals, shared):
            when(s, writes, partial(s.store, total, array, place))
        s.barrier()

        def join(i: Value, carried: Values) -> Values:
            parts = zip(names, types, carried, shared)
            return [
                compute(s, f"arith.{name}", type, type, total, s.load(array, i)) for name, type, total, array in parts
            ]

        def conclude() -> None:
            sums = float_sums(reduction) if self.passes > 1 or self.invocations > 64 else []
            joined = compensated(s, sums, self.start(body, group), join, partial(s.loop, 0, count))
            self.finish(body, group, point, joined)

        when(s, s.op("IEqual", invocation, 0), conclude)


def _neutral(combiner: str, type: Type) -> Array:
    number = neutral(combiner, type)
    return np.array(number, type.dtype if type.is_float else np.int64).astype(bool if type is i1 else type.dtype)


def _across_subgroup(s: Shader, combiner: str, total: Value, type: Type) -> Value:
    name = _SUBGROUP_OPS[combiner]

    def reduced(value: Value) -> Value:
        return s.op(f"GroupNonUniform{name}", value, execution_scope="Subgroup", group_operation="Reduce")

    def ordered(bits: Value) -> Value:
        """Between the bits of floats and integers that have their order."""
        return s.op("BitwiseXor", bits, s.op("ShiftRightLogical", s.op("ShiftRightArithmetic", bits, 31), 1))

    if type is not f32:
        return wrapped(s, reduced(as_integer(s, total)), type)
    if name == "FAdd":  # it starts from +0, and a sum is -0 if all its terms are
        bits = s.op("Bitcast", total, type=i32)
        common = s.op("GroupNonUniformBitwiseAnd", bits, execution_scope="Subgroup", group_operation="Reduce")
        signed = s.op("BitwiseOr", s.op("Bitcast", reduced(total), type=i32), s.op("BitwiseAnd", common, 1 << 31))
        return s.op("Bitcast", signed, type=f32)
    if name == "FMul":
        return reduced(total)
    # The subgroup's own FMax leaves NaN to the driver. The greatest and the least integer both stand for one.
    nan = (1 << 31) - ((name == "SMax") != combiner.endswith("numf"))
    key = s.select(s.op("IsNan", total), nan, ordered(s.op("Bitcast", total, type=i32)))
    return s.op("Bitcast", ordered(reduced(key)), type=f32)
