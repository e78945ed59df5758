"""Emits a planned function: its control flow and scalars in place, and a launch for each kernel."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import partial

from pyre.diagnostics import Error
from pyre.ir import FunctionLike, Op, TensorType, Value, i8
from pyre.passes.cse import structure
from pyre_codegen.buffers.arena import scratch_of
from pyre_codegen.kernel import Alloc, Group, Map, Output
from pyre_codegen.machine import Machine
from pyre_codegen.schedule.body import Body, Place, Vector
from pyre_codegen.schedule.counters import Counters
from pyre_codegen.schedule.emitter import Emitter, Register, Registers
from pyre_codegen.schedule.nest import Nest
from pyre_codegen.schedule.scalar import ScalarNest
from pyre_codegen.schedule.traffic import Traffic, plan_traffic
from pyre_codegen.schedule.weights import Weights
from pyre_codegen.tiling import Analysis
from pyre_std.dialects import arith


class Plan:
    """The code of a module's functions. They share their weights, and the code of equal kernels."""

    def __init__(self, machine: Machine, *, threads: bool, counters: Counters | None = None) -> None:
        self.machine, self.threads, self._counters = machine, threads, counters
        self.weights = Weights(machine.line_bytes)
        self._outputs: set[Value] = set()  # the buffers that are results
        self._outlined: dict[Hashable, tuple[str, int]] = {}

    def emit(
        self, emitter: Emitter, function: FunctionLike, memories: Registers, weights: Register, arena: Register
    ) -> None:
        """`memories` has the address of each argument, and then of each result."""
        block, values = function.body.block, dict[Value, Register]()
        for argument, address in zip(block.arguments, memories):
            values[argument] = (
                address if isinstance(argument.type, TensorType) else emitter.load(address, argument.type)
            )
        outputs = list(zip(block.terminator.operands, memories[len(block.arguments) :], strict=True))
        buffers = {output.buffer: address for value, address in outputs if (output := value.producer(Output))}
        values |= buffers
        self._outputs |= buffers.keys()
        _Host(self, emitter, weights, arena, scratch_of(function)).run(list(block)[:-1], [Vector(values)])
        for value, address in outputs:
            if not isinstance(value.type, TensorType):
                emitter.store(address, values[value])

    def launch(self, emitter: Emitter, op: Map | Group, values: Mapping[Value, Register], scratch: Registers) -> None:
        """For a group, `scratch` has the address of the first thread's scratch memory, and the bytes to the next's."""
        captured = op.captures()
        fixed = {v: c.value for v in captured if _is_fixed(v) and (c := v.producer(arith.Constant))}
        passed = [value for value in captured if value not in fixed]
        arguments = [*(values[value] for value in passed), *scratch]
        stand_ins: dict[object, Hashable] = {value: (i, values[value].type) for i, value in enumerate(passed)}
        key = structure(op, stand_ins | fixed), tuple((value.type, value in self._outputs) for value in passed)
        if key not in self._outlined:
            nest = _nest(op, self.machine, threads=self.threads) if isinstance(op, Map) else None
            stages = [Analysis(each, self.machine) for each in op.walk() if isinstance(each, Map)]
            runs = op.count if isinstance(op, Group) else 1
            traffic = plan_traffic(stages, runs, aligned=self.threads)

            def body(inner: Emitter, first: Register, stop: Register, parameters: Registers) -> None:
                known = {value: values[value] for value in fixed} | dict(zip(passed, parameters))
                if nest:
                    nest.emit(inner, known, traffic, (first, stop))
                    return
                start, size = parameters[len(passed) :]
                own = inner.address(start, i8, inner.compute("arith.muli", inner.thread(), size))
                host = _Grouped(self.machine, inner, own, traffic)

                def run(i: Register, _: Registers) -> Registers:
                    traffic.lookahead.start(inner, i, known)
                    return host.block(op.body.block, [i], Vector(known))

                inner.loop(first, stop, (), run)

            name = emitter.outline([argument.type for argument in arguments], body)
            self._outlined[key] = name, nest.tasks if nest else runs
        name, tasks = self._outlined[key]
        launch = partial(emitter.launch, name, arguments, tasks)
        if self._counters:
            self._counters.count(emitter, name, op, launch)
        else:
            launch()


def _is_fixed(value: Value) -> bool:
    """Whether it is a constant scalar, which any function can use without being passed it."""
    return value.producer(arith.Constant) is not None and value.type is value.type.element


def _nest(op: Map, machine: Machine, *, threads: bool) -> Nest | ScalarNest:
    return Nest(op, machine, threads=threads) if machine.vector_bytes or threads else ScalarNest(op, machine)


class _Grouped(Body):
    """Code that runs its kernels itself, with its buffers in `arena`."""

    def __init__(self, machine: Machine, emitter: Emitter, arena: Register, traffic: Traffic) -> None:
        super().__init__(emitter, Place(), traffic)
        self._machine, self._arena = machine, arena

    def emit(self, op: Op, vector: Vector) -> Registers:
        if isinstance(op, Alloc):
            return [vector.values.get(op.result) or self.emitter.address(self._arena, i8, op.place or 0)]
        if isinstance(op, Map):
            used = (*op.captures(), *self.traffic.lookahead.cursors.values())
            self._run(op, {value: vector.values[value] for value in used})
            return []
        return super().emit(op, vector)

    def _run(self, op: Map, values: dict[Value, Register]) -> None:
        nest, analysis = _nest(op, self._machine, threads=False), Analysis(op, self._machine)
        if not any(analysis.reuse(load) > 1 for load in analysis.inner):
            nest.emit(self.emitter, values, self.traffic, None)
            return
        # A contraction's tile needs all registers, which LLVM may fail to give it in a function with other stages.
        passed = {value: register for value, register in values.items() if not _is_fixed(value)}

        def body(inner: Emitter, first: Register, stop: Register, parameters: Registers) -> None:
            nest.emit(inner, values | dict(zip(passed, parameters)), self.traffic, None)

        arguments = list(passed.values())
        self.emitter.launch(self.emitter.outline([argument.type for argument in arguments], body), arguments, 1)


class _Host(_Grouped):
    """A function's own code. Only kernels of a single point stay in it."""

    def __init__(
        self, plan: Plan, emitter: Emitter, weights: Register, arena: Register, scratch: tuple[int, int]
    ) -> None:
        super().__init__(plan.machine, emitter, arena, Traffic())
        self._plan, self._weights, self._scratch = plan, weights, scratch

    def turn_cycles(self, loop: Op) -> int:
        maps = [op for op in loop.walk() if isinstance(op, Map)]
        return super().turn_cycles(loop) + int(sum(Analysis(op, self._machine).cycles for op in maps))

    def emit(self, op: Op, vector: Vector) -> Registers:
        try:
            if isinstance(op, Group):
                start, size = self._scratch
                scratch = self.emitter.address(self._arena, i8, start), self.emitter.index(size)
                self._plan.launch(self.emitter, op, vector.values, scratch)
                return []
            if isinstance(op, Map) and op.all_extents:
                self._plan.launch(self.emitter, op, vector.values, ())
                return []
            if isinstance(op, Output):
                return [vector.values[op.buffer]]
            if isinstance(op, arith.Constant) and isinstance(op.result.type, TensorType):
                return [self.emitter.address(self._weights, i8, self._plan.weights.place(op.value))]
            return super().emit(op, vector)
        except Error as error:
            raise op.locate(error) from None
