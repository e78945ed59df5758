"""Ops that processes run together. Pyre runs a program as the only process of its grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pyre import Error
from pyre.diagnostics import plural
from pyre.interpreter import Frame
from pyre.ir import (
    I64,
    AnyAttr,
    Array,
    Attr,
    Body,
    Constant,
    Constraint,
    DialectAttr,
    Flag,
    IntegerType,
    Module,
    Operand,
    Operands,
    OptionalAttr,
    Pure,
    Type,
    Value,
    compatible,
    i32,
    i64,
    tensor,
)
from pyre.text import AttributeParser
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.attributes import I64Pairs
from pyre_stablehlo.ops.base import RETURN, HloOp, differ, listed
from pyre_stablehlo.ops.constraints import Tensor
from pyre_stablehlo.ops.transfers import ChannelHandle

_MOST_DEVICES = 1 << 20  # a splat may claim any size


class FutureType(Type):
    """What an op that has been started will give."""

    members: tuple[Type, ...]

    def __str__(self) -> str:
        return f"!stablehlo.future<{', '.join(map(str, self.members))}>"


def _parse_future(parser: AttributeParser) -> FutureType:
    return FutureType(tuple(parser.delimited("<", parser.type, ">")))


stablehlo.types["future"] = _parse_future
Future = Constraint("a future", lambda type: isinstance(type, FutureType))


class ProcessId(HloOp):
    """Which replica or partition this process is: the first."""

    syntax = "attr-dict : type($result)"

    def infer(self) -> Type:
        return tensor((), IntegerType(32, "u"))

    def evaluate(self) -> Array:
        return np.array(0)


for name in ("replica_id", "partition_id"):
    stablehlo.define(name, ProcessId, Pure)


class Collective(HloOp):
    """An exchange between processes. A process that is alone gets back what it gave."""

    inputs = Operands(Tensor)
    channel = OptionalAttr(ChannelHandle, "channel_handle")
    result_count: ClassVar[int | None] = None

    @property
    def data(self) -> Sequence[Value]:
        """The operands that are exchanged. They come first."""
        return self.inputs

    def processes(self) -> list[int]:
        """The ids of those that take part."""
        raise NotImplementedError

    @property
    def receives(self) -> bool:
        """Whether process 0 gets data, and not zeros."""
        return True

    def check_alone(self) -> None:
        if other := max(self.processes(), default=0):
            raise self.error(f"involves process {other}, but Pyre runs a program on one device")

    def infer(self, *inputs: Type) -> list[Type]:
        return list(inputs[: len(self.data)])

    def evaluate(self, *inputs: Array) -> Any:
        self.check_alone()
        results = [array if self.receives else np.zeros_like(array) for array in inputs[: len(self.data)]]
        return results[0] if self.result_count == 1 else results


class Grouped(Collective):
    """A collective within each of some groups of processes."""

    groups = Attr(AnyAttr, "replica_groups")
    padded = False  # whether a smaller group may be filled up with -1

    @property
    def group_size(self) -> int | None:
        """None where the grid of processes decides."""
        return self.groups.type.shape[1] if isinstance(self.groups, Constant) and self.groups.type.count else None

    def processes(self) -> list[int]:
        if not isinstance(self.groups, Constant):
            raise self.error("names its groups by the axes of a mesh, but Pyre runs a program on one device")
        return [id for id in self.groups.array.ravel().tolist() if id != -1 or not self.padded]

    def verify(self) -> None:
        groups = self.groups
        if not self.inputs or (self.result_count == 1 and len(self.inputs) > 1):
            raise self.error(f"cannot take {plural(len(self.inputs), 'operand')}")
        if isinstance(groups, DialectAttr) and groups.name == "stablehlo.replica_group_mesh_axes":
            self._check_mesh(groups)
        elif isinstance(groups, Constant) and groups.type.element is i64 and groups.type.rank == 2:
            if groups.type.count > _MOST_DEVICES:
                raise self.error(f"has more than {_MOST_DEVICES} ids in replica_groups")
            self.check_ids(self.processes())
        else:
            raise self.error("needs replica_groups to be a tensor of i64 of rank 2")
        if getattr(self, "global_ids", False):
            if not self.channel or self.channel.handle <= 0:
                raise self.error("needs a positive channel id with use_global_device_ids")
            if isinstance(groups, Constant) and not groups.type.count:
                raise self.error("needs replica_groups with use_global_device_ids")

    def check_ids(self, ids: list[int]) -> None:
        if sorted(ids) != list(range(len(ids))):
            raise self.error(f"needs replica_groups to hold each id from 0 to {len(ids) - 1} once, but has {ids}")

    def _check_mesh(self, groups: DialectAttr) -> None:
        parser = AnyAttr.reader(groups, groups.name)
        try:
            parser.expect("mesh", "=")
            mesh = parser.symbol() if parser.at("@") else None
        except Error:
            raise self.error("needs replica_groups to name a mesh") from None
        if mesh and not Module.lookup(self, mesh):
            raise self.error(f"refers to the mesh @{mesh}, which this module lacks")

    def resized(self, type: Type, axis: int, size: int | None) -> Type:
        return type.with_shape(size if i == axis else n for i, n in enumerate(type.shape))

    def declared_size(self, result: int, axis: int) -> int | None:
        type = self.results[result].type if result < len(self.results) else None
        return type.shape[axis] if type and Tensor.accepts(type) and axis < type.rank else None


@stablehlo.op("all_gather")
class AllGather(Grouped):
    """The operands of all processes of a group, joined along a dimension."""

    axis = Attr(I64, "all_gather_dim")
    global_ids = Attr(Flag, "use_global_device_ids", default=False)

    def infer(self, *inputs: Type) -> list[Type]:
        for i, type in enumerate(inputs):
            self.check_axis("all_gather_dim", self.axis, type.rank)  # C1
            size, gathered = type.shape[self.axis], self.declared_size(i, self.axis)
            if size == 0 or (size and gathered and differ(gathered % size, 0)):  # C6
                raise self.error(f"cannot gather a dimension of size {size} into one of size {gathered}")
        return [self.resized(type, self.axis, None) for type in inputs]

    def check_alone(self) -> None:
        super().check_alone()
        for value, result in zip(self.inputs, self.results):
            if differ(value.type.shape[self.axis], result.type.shape[self.axis]):
                raise self.error(f"gathers {value.type} into {result.type}, but Pyre runs a program on one device")


@stablehlo.op("all_reduce")
class AllReduce(Grouped):
    """The operands of all processes of a group, combined element by element."""

    global_ids = Attr(Flag, "use_global_device_ids", default=False)
    computation = Body(RETURN)
    padded = True

    def infer(self, *inputs: Type) -> list[Type]:
        types = super().infer(*inputs)
        return [type.with_element(*self.check_reducer("computation", self.computation, [type])) for type in types]


@stablehlo.op("reduce_scatter")
class ReduceScatter(AllReduce):
    """`all_reduce`, of which each process keeps one part along a dimension."""

    axis = Attr(I64, "scatter_dimension")
    padded, result_count = False, 1

    def infer(self, *inputs: Type) -> list[Type]:
        (type,) = super().infer(*inputs)  # C7, C9
        self.check_axis("scatter_dimension", self.axis, type.rank)  # C2
        size, part = type.shape[self.axis], self.declared_size(0, self.axis)
        if size == 0 or part == 0 or (size and part and differ(size % part, 0)):  # C1, C8
            raise self.error(f"cannot scatter a dimension of size {size} into parts of size {part}")
        return [self.resized(type, self.axis, None)]

    def check_alone(self) -> None:
        super().check_alone()
        if differ(self.inputs[0].type.shape[self.axis], self.result.type.shape[self.axis]):
            raise self.error(f"keeps only {self.result.type}, but Pyre runs a program on one device")


@stablehlo.op("all_to_all")
class AllToAll(Grouped):
    """Each process splits its operands, sends a part to each other, and joins the parts that it gets."""

    split = Attr(I64, "split_dimension")
    concat = Attr(I64, "concat_dimension")
    count = Attr(I64, "split_count")

    def verify(self) -> None:
        super().verify()
        self.check_at_least("split_count", [self.count], 1)  # C4
        if differ(self.group_size, self.count):  # C8
            raise self.error(f"splits into {self.count} parts for groups of {self.group_size}")

    def infer(self, *inputs: Type) -> list[Type]:
        return [self._exchanged(type) for type in inputs]

    def _exchanged(self, type: Type) -> Type:
        self.check_axis("split_dimension", self.split, type.rank)  # C1
        self.check_axis("concat_dimension", self.concat, type.rank)  # C3
        size = type.shape[self.split]
        if size and differ(size % self.count, 0):  # C2
            raise self.error(f"cannot split a dimension of size {size} into {self.count} parts")
        type = self.resized(type, self.split, size and size // self.count)
        size = type.shape[self.concat]
        return self.resized(type, self.concat, size and size * self.count)  # C9

    def processes(self) -> list[int]:
        return super().processes() or [self.count - 1]


class Rooted(Grouped):
    """A collective with a root: the first process of its group, or the one that a last operand names for each other."""

    dynamic_root = Attr(Flag, "has_dynamic_root", default=False)

    @property
    def data(self) -> Sequence[Value]:
        return self.inputs[:-1] if self.dynamic_root else self.inputs

    def verify(self) -> None:
        super().verify()
        roots = tensor([len(self.data)], i32)
        if self.dynamic_root and not (self.data and compatible(self.inputs[-1].type, roots)):
            raise self.error(f"needs data and then an i32 root for each, but has {listed(self.operand_types)}")


@stablehlo.op("collective_reduce")
class CollectiveReduce(Rooted, AllReduce):
    """`all_reduce`, whose results only the root gets."""


@stablehlo.op("collective_broadcast")
class CollectiveBroadcast(Rooted):
    """The operands of the root. A process that is in no group gets zeros."""

    def check_ids(self, ids: list[int]) -> None:
        if len(set(ids)) != len(ids) or min(ids, default=0) < 0:  # C1, C2
            raise self.error(f"needs the ids in replica_groups to be distinct and not negative, but has {ids}")


@stablehlo.op("cross-replica-sum")
class CrossReplicaSum(Grouped):
    """An older form of `all_reduce` with a sum."""

    padded, result_count = True, 1


@stablehlo.op("collective_permute")
class CollectivePermute(Collective):
    """Each source sends its operand to its target. A process that is no target gets zeros."""

    pairs = Attr(I64Pairs, "source_target_pairs")
    result_count = 1

    def verify(self) -> None:
        self.check_count("its operands", self.inputs, 1)
        self.check_at_least("source_target_pairs", self.processes(), 0)  # C4
        for role, ids in zip(("source", "target"), zip(*self.pairs)):
            if len(set(ids)) != len(ids):  # C2, C3
                raise self.error(f"repeats a {role}: {list(ids)}")

    def processes(self) -> list[int]:
        return [id for pair in self.pairs for id in pair]

    @property
    def receives(self) -> bool:
        return bool(self.pairs)


@stablehlo.op("async_start")
class AsyncStart(HloOp):
    """Start the one collective or slice in the body. On one device it runs at once."""

    inputs = Operands(Tensor)
    body = Body(RETURN)

    def verify(self) -> None:
        self.check_region("body", self.body, self.operand_types, [value.type for value in self.body.yielded])
        ops = list(self.body.block)[:-1]
        if len(ops) != 1 or not (isinstance(ops[0], Collective) or ops[0].name.endswith("slice")):
            raise self.error(f"needs its body to hold one collective or slice, not {listed(op.name for op in ops)}")

    def infer(self, *inputs: Type) -> Type:
        return FutureType(tuple(value.type for value in self.body.yielded))

    def execute(self, frame: Frame, *inputs: Array) -> tuple[Array, ...]:
        return tuple(frame.run(self.body, inputs))


@stablehlo.op("async_done")
class AsyncDone(HloOp):
    """Wait for a future."""

    future = Operand(Future)
    result_count = None

    def infer(self, future: FutureType) -> tuple[Type, ...]:
        return future.members

    def evaluate(self, future: tuple[Array, ...]) -> tuple[Array, ...]:
        return future
