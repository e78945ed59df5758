"""Makes a function of each kernel and each group, and launches it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from pyre.ir import Op, Size, Value, i8, index
from pyre.ir.sizes import Symbol, is_symbolic, natural, text
from pyre.ir.symbolic import renamed, symbols_in
from pyre.passes import structure
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Alloc, Group, Map
from pyre_codegen.machine import Machine
from pyre_codegen.schedule import tile_loops
from pyre_codegen.schedule.body import Body
from pyre_codegen.schedule.counters import Counters
from pyre_codegen.schedule.emitter import Emitter, Register, Registers
from pyre_codegen.schedule.places import Place, Vector
from pyre_codegen.schedule.ticks import TICKS, ticks_of_memory, ticks_per_run
from pyre_codegen.schedule.tile_loops import Nest
from pyre_codegen.schedule.traffic import Traffic, find_traffic
from pyre_std.dialects import arith
from pyre_std.dialects.size import Bind

if TYPE_CHECKING:
    from pyre_codegen.schedule.micro_loops import ScalarNest


class Launcher:
    """Outlines the kernels of a module, and launches them. Equal ones share their code."""

    def __init__(self, machine: Machine, *, threads: bool, aligned: bool, counters: Counters | None) -> None:
        self.machine, self._threads, self._counters = machine, threads, counters
        self._aligned = aligned  # whether large results start on a line
        self.outputs: set[Value] = set()  # the buffers that are results
        self._outlined: dict[Hashable, tuple[str, Size]] = {}

    def launch(self, emitter: Emitter, op: Map | Group, values: Mapping[Value, Register], scratch: Registers) -> None:
        """For a group, `scratch` has the address of the first thread's scratch memory, and the bytes to the next's."""
        captured = op.captures()
        fixed = {v: c.value for v in captured if _is_fixed(v) and (c := v.producer(arith.Constant))}
        passed = [value for value in captured if value not in fixed]
        arguments = [*(values[value] for value in passed), *scratch]
        stand_ins: dict[object, Hashable] = {value: (i, values[value].type) for i, value in enumerate(passed)}
        key = structure(op, stand_ins | fixed), tuple((value.type, value in self.outputs) for value in passed)
        sizes = _sizes_for(op)  # kernels that differ only in the names of those are equal too
        positions = {text(size): f"#{i}" for i, size in enumerate(sizes)}
        key = renamed(key, positions) if sizes else key
        if key not in self._outlined:
            nest = _nest(op, self.machine, threads=self._threads) if isinstance(op, Map) else None
            stages = [Analysis(each, self.machine) for each in op.walk() if isinstance(each, Map)]
            runs = op.count if isinstance(op, Group) else 1
            traffic = find_traffic(stages, runs, aligned=self._aligned)

            tasks = nest.tasks if nest else runs
            shared = _is_worth_sharing(stages, runs) if tasks != 1 else 1

            def body(inner: Emitter, first: Register, stop: Register, parameters: Registers) -> None:
                known = {value: values[value] for value in fixed} | dict(zip(passed, parameters))
                (stop,) = inner.when(shared, lambda: [stop], lambda: [inner.index(tasks)])
                if nest:
                    nest.emit(inner, known, traffic, (first, stop))
                    return
                start, size = parameters[len(passed) :]
                own = inner.address(start, i8, inner.compute("arith.muli", inner.thread(), size))
                host = Stages(self.machine, inner, own, traffic)

                def run(i: Register, _: Registers) -> Registers:
                    traffic.lookahead.start(inner, i, known)
                    return host.block(op.body.block, [i], Vector(known))

                inner.loop(first, stop, (), run)

            self._outlined[key] = _outline(emitter, op, arguments, body), renamed(1 + shared * (tasks - 1), positions)
        name, tasks = self._outlined[key]
        tasks = renamed(tasks, {position: symbol for symbol, position in positions.items()})
        launch = partial(emitter.launch, name, [*arguments, *map(emitter.index, sizes)], tasks)
        if self._counters:
            self._counters.count(emitter, name, op, launch)
        else:
            launch()


def _sizes_for(op: Map | Group) -> list[Size]:
    """The symbols that a kernel is given after its other arguments. A stage gets those of its whole group too."""
    outer = _sizes_for(op.parent) if isinstance(op.parent, Group) else []
    own = {inner.symbol for inner in op.walk() if isinstance(inner, Bind)}
    names = {symbol.name for symbol in symbols_in(op.walk())} - own
    return [Symbol(name).size for name in sorted(names.union(map(text, outer)))]


def _outline(
    emitter: Emitter,
    op: Map | Group,
    arguments: Registers,
    body: Callable[[Emitter, Register, Register, Registers], None],
) -> str:
    """A function that takes these arguments and then its symbols, and runs `body` if the kernel has any points."""
    sizes = _sizes_for(op)

    def guarded(inner: Emitter, first: Register, stop: Register, parameters: Registers) -> None:
        for size, value in zip(sizes, parameters[len(arguments) :]):
            inner.bind(text(size), value)

        def run() -> Registers:
            body(inner, first, stop, parameters[: len(arguments)])
            return ()

        inner.when(op.has_points if isinstance(op, Map) else natural(op.count - 1), run)

    return emitter.outline([*(argument.type for argument in arguments), *[index] * len(sizes)], guarded)


def _is_worth_sharing(stages: list[Analysis], runs: Size) -> Size:
    """1 if a launch has enough work for threads, and otherwise 0. For static sizes, its number of tasks has said so."""
    work = sum(ticks_per_run(stage) + ticks_of_memory(stage) for stage in stages) * runs
    return natural(work - tile_loops.WORTH_THREADS * TICKS) if is_symbolic(work) else 1


def _is_fixed(value: Value) -> bool:
    """Whether it is a constant scalar, which any function can use without being passed it."""
    return value.producer(arith.Constant) is not None and value.type is value.type.element


def _nest(op: Map, machine: Machine, *, threads: bool) -> Nest | ScalarNest:
    if machine.vector_bytes or threads or symbols_in(op.walk()):
        return Nest(op, machine, threads=threads)
    from pyre_codegen.schedule.micro_loops import ScalarNest  # a host need not import it

    return ScalarNest(op, machine)


class Stages(Body):
    """Code that runs its kernels itself, with its buffers in `arena`."""

    def __init__(self, machine: Machine, emitter: Emitter, arena: Register, traffic: Traffic) -> None:
        super().__init__(emitter, Place(), traffic)
        self._machine, self._arena = machine, arena

    def emit(self, op: Op, vector: Vector) -> Registers:
        if isinstance(op, Alloc):
            return [vector.values.get(op.result) or self.emitter.address(self._arena, i8, op.place or 0)]
        if isinstance(op, Group):

            def run(i: Register, _: dict[int, Registers]) -> dict[int, Registers]:
                return {0: self.block(op.body.block, [i], vector)}

            return self.emitter.carry(op.count, {0: ()}, run)[0]
        if isinstance(op, Map):
            used = (*op.captures(), *self.traffic.lookahead.cursors.values())
            self._run(op, {value: vector.values[value] for value in used})
            return []
        return super().emit(op, vector)

    def _run(self, op: Map, values: dict[Value, Register]) -> None:
        nest, analysis = _nest(op, self._machine, threads=False), Analysis(op, self._machine)
        if not any(analysis.reuse(load) > 1 for load in analysis.inner):

            def run() -> Registers:
                nest.emit(self.emitter, values, self.traffic, None)
                return ()

            self.emitter.when(op.has_points, run)
            return
        # A contraction's tile needs all registers, which LLVM may fail to give it in a function with other stages.
        passed = {value: register for value, register in values.items() if not _is_fixed(value)}

        def body(inner: Emitter, first: Register, stop: Register, parameters: Registers) -> None:
            nest.emit(inner, values | dict(zip(passed, parameters)), self.traffic, None)

        arguments = list(passed.values())
        name = _outline(self.emitter, op, arguments, body)
        self.emitter.launch(name, [*arguments, *map(self.emitter.index, _sizes_for(op))], 1)
