"""Emits a planned function: its control flow and scalars in place, and a launch for each kernel."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

from pyre import Error
from pyre.ir import FunctionLike, Op, Size, TensorType, Value, i1, i8, i32
from pyre.ir.sizes import at_most, is_symbolic
from pyre_codegen.analysis import Analysis
from pyre_codegen.buffers.arena import cell_of, scratch_bytes, scratch_of
from pyre_codegen.buffers.weight_store import WeightStore
from pyre_codegen.kernel import Alloc, Call, Cell, Group, Leave, Map, Output, Put, Reuse, Take, size_in_bytes
from pyre_codegen.machine import Machine
from pyre_codegen.schedule.body import Body
from pyre_codegen.schedule.counters import Counters
from pyre_codegen.schedule.emitter import POINTER, Emitter, Register, Registers
from pyre_codegen.schedule.launches import Launcher, Stages
from pyre_codegen.schedule.places import Place, Vector
from pyre_codegen.schedule.size_table import SizeTable
from pyre_codegen.schedule.traffic import Traffic, find_traffic
from pyre_std.dialects import arith, scf
from pyre_std.dialects.size import Bind, Require

_LAUNCH_CYCLES = 100  # of a kernel, below which its launch is a good part of its time


class Needs(NamedTuple):
    """A function takes `arena_bytes` on one thread, and `scratch_bytes` after those for each further one."""

    arena_bytes: Size
    scratch_bytes: Size
    sizes: dict[str, Any] | None  # for `SizeFacts`, if it has symbolic sizes


class Scheduler:
    """Writes the code of a module's functions. They share their weights, and the code of equal kernels."""

    def __init__(
        self, machine: Machine, weights: WeightStore, *, threads: bool, aligned: bool = False, timed: bool = False
    ) -> None:
        self._stored, self._counters = weights, Counters() if timed else None
        self._launcher = Launcher(machine, threads=threads, aligned=aligned, counters=self._counters)

    @property
    def timed(self) -> dict[str, Any]:
        """What a `Profiler` must know of the kernels so far, as JSON can hold it."""
        return self._counters.description() if self._counters else {}

    def entry(
        self, emitter: Emitter, function: FunctionLike, memories: Register, weights: Register, arena: Register
    ) -> Needs:
        """At `memories` is the address of each argument, and then of each result that `take_aliases` has left.

        If it is timed, the counters come first. With symbolic sizes, their table and an arena for them come last.
        """
        count = len(function.function_type.inputs) + len(function.function_type.results)
        count += bool(self._counters) + 2 * (is_sized := SizeTable.is_needed(function))
        addresses, table = [emitter.load(emitter.address(memories, POINTER, i), POINTER) for i in range(count)], None
        if is_sized:
            arena, table = addresses.pop(), SizeTable(function, emitter, addresses.pop())
        start, scratch = scratch_of(function)
        code = _OwnCode(self._launcher, self._stored, emitter, weights, arena, (start, scratch), table)
        with self._counters.function(emitter, addresses.pop(0)) if self._counters else nullcontext():
            code.function(function, addresses)
        return Needs(start + scratch, scratch, table.description() if table else None)

    def routine(self, emitter: Emitter, function: FunctionLike, parameters: Registers) -> Registers:
        """The results of a private function on scalars."""
        return Body(emitter, Place()).block(function.body.block, parameters, Vector())


class _OwnCode(Stages):
    """A function's own code. Only kernels of a single point stay in it, and a short one that is alone in a loop."""

    def __init__(
        self,
        launcher: Launcher,
        store: WeightStore,
        emitter: Emitter,
        weights: Register,
        arena: Register,
        scratch: tuple[Size, Size],
        sizes: SizeTable | None,
    ) -> None:
        super().__init__(launcher.machine, emitter, arena, Traffic())
        self._launcher, self._stored, self._weights = launcher, store, weights
        self._scratch, self._sizes = scratch, sizes

    def function(self, function: FunctionLike, memories: Registers) -> None:
        emitter, block, values = self.emitter, function.body.block, dict[Value, Register]()
        for argument, address in zip(block.arguments, memories):
            is_tensor = isinstance(argument.type, TensorType)
            values[argument] = address if is_tensor else emitter.load(address, argument.type)
        outputs = list(zip(block.terminator.operands, memories[len(block.arguments) :], strict=True))
        buffers = {output.buffer: address for value, address in outputs if (output := value.producer(Output))}
        values |= buffers  # those that have cells get other addresses
        self._launcher.outputs |= buffers.keys()
        for op in list(block)[:-1]:
            if isinstance(op, Leave):
                status = values[op.status]
                failed = emitter.compute("arith.cmpi", status, emitter.constant(0, i32), type=i1, predicate="ne")
                emitter.leave(failed, partial(emitter.store, memories[-1], status))
            else:
                self.run([op], [Vector(values)])
        for value, address in outputs:
            if not isinstance(value.type, TensorType):
                emitter.store(address, values[value])

    def turn_cycles(self, loop: Op) -> int:
        maps = [op for op in loop.walk() if isinstance(op, Map)]
        return super().turn_cycles(loop) + int(sum(Analysis(op, self._machine).cycles for op in maps))

    def emit(self, op: Op, vector: Vector) -> Registers:
        try:
            if self._sizes and (cell_of(op) is not None or isinstance(op, Put)):
                return self._on_cells(op, self._sizes, vector)
            if isinstance(op, Group):
                start, size = self._scratch
                scratch = self.emitter.address(self._arena, i8, start), self.emitter.index(size)
                self._launcher.launch(self.emitter, op, vector.values, scratch)
                return []
            if isinstance(op, Bind | Require) and self._sizes:
                self._sizes.emit(op, [vector.values[value] for value in op.operands])
                return []
            if isinstance(op, Map) and not self._stays(op):
                self._launcher.launch(self.emitter, op, vector.values, ())
                return []
            if isinstance(op, Map) and op.points != 1:
                traffic = find_traffic([Analysis(op, self._machine)], 1, aligned=False)
                return Stages(self._machine, self.emitter, self._arena, traffic).emit(op, vector)
            if isinstance(op, Call):
                self.emitter.call_c(op.callee, [vector.values[memory] for memory in op.operands])
                return []
            if isinstance(op, Output | Reuse):
                return [vector.values[op.operands[0]]]
            if isinstance(op, arith.Constant) and isinstance(op.result.type, TensorType):
                weight = self._stored.place(op)
                address = self.emitter.address(self._weights, i8, weight.offset)
                return [self.emitter.load(address, address.type) if weight.is_apart else address]
            return super().emit(op, vector)
        except Error as error:
            raise op.locate(error) from None

    def _stays(self, op: Map) -> bool:
        if all(at_most(extent, 1) for extent in op.all_extents):
            return True
        if not isinstance(op.parent, scf.For) or op.reduction or is_symbolic(*op.extents):
            return False
        is_alone = all(each is op or not each.regions for each in op.parent.body.block)
        return is_alone and Analysis(op, self._machine).cycles < _LAUNCH_CYCLES

    def _on_cells(self, op: Op, table: SizeTable, vector: Vector) -> Registers:
        cells = [cell_of(owner) or 0 for owner in (op, *(value.owner for value in op.operands))]
        match op:
            case Alloc():
                return [table.reserve(cells[0], size_in_bytes(op.result))]
            case Cell():
                return [self.emitter.index(cells[0])]
            case Take():
                return [table.exchange(*cells)]
            case Put():
                table.exchange(*cells[1:])
            case Group():
                size = scratch_bytes([op])
                scratch = table.reserve(cells[0], size, for_each_thread=True), self.emitter.index(size)
                self._launcher.launch(self.emitter, op, vector.values, scratch)
        return []
