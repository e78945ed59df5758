"""Turns a planned module into shaders, and a manifest of their dispatches. docs/spirv.md describes the manifest."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from pyre import Error
from pyre.ir import Block, FunctionLike, Module, Op, TensorType, Value, i32
from pyre.passes import structure
from pyre.target.convention import Hidden, is_variant
from pyre_codegen.buffers import WeightStore, arena_bytes
from pyre_codegen.kernel import Alloc, BufferType, Group, Loops, Map, Output, Store, contents, size_in_bytes
from pyre_spirv.binary.writer import write
from pyre_spirv.codegen.body import Body
from pyre_spirv.codegen.buffers import Buffer, Extent, View, bind
from pyre_spirv.codegen.contraction import Tiled
from pyre_spirv.codegen.schedules import Cooperative, Pointwise, Schedule, Serial, Turns, when
from pyre_spirv.codegen.shader import Shader
from pyre_spirv.codegen.transposition import Transposed
from pyre_spirv.codegen.trips import counted, may_overrun
from pyre_spirv.codegen.updates import FAILS_LATE, is_reused
from pyre_spirv.codegen.work import operations
from pyre_spirv.dialect.structure import Mode
from pyre_spirv.limits import ALIGNMENT, Limits, aligned
from pyre_std.dialects import arith, scf

Json = dict[str, Any]
Place = tuple[str, int]  # a memory's name, and an offset there
_ARENA = "arena"
_MOST_ELEMENTS = (1 << 31) - (1 << 24)  # indices are i32, and may run a little past the end


class Bundle:
    """The functions of a module share their weights, and the shaders of equal kernels.

    With `apart`, what other programs share is a memory of its own: a variant's large weights, and a reused argument.
    """

    def __init__(self, module: Module, limits: Limits, *, apart: bool = False) -> None:
        self.limits, self.weights = limits, WeightStore(ALIGNMENT, apart=apart and is_variant(module))
        self.apart = apart
        self.shaders: dict[str, bytes] = {}
        self.status = Value(BufferType(1, i32))  # in each arena, a word that a kernel sets if it was cut short
        self.binding_bytes = 0  # of the largest binding
        self.long_loops = False  # whether any kernel has a schedule that it would not get without that feature
        self._kernels: Json = {}
        self._names: dict[Hashable, str] = {}
        functions = {function.sym_name: _Function(self, function).describe() for function in module.entry_points}
        hidden = Hidden.of(module)
        self.manifest: Json = {
            "weights_bytes": self.weights.size,
            "weights": [{"name": w.name, "offset": w.offset, "bytes": w.size} for w in self.weights.stored.values()],
            "binding_bytes": self.binding_bytes,
            "buffer_bytes": limits.buffer_bytes,
            "long_loops": self.long_loops,
            "kernels": self._kernels,
            "functions": functions,
            "state": [str(value.type) for value in hidden.state],
            "seeded": hidden.seeded,
            "assertions": [message for message, _ in hidden.assertions],
        }

    def kernel(self, op: Op, schedule: Schedule, views: dict[Value, View], carried: list[Value], bindings: int) -> str:
        """The name of the shader for a kernel whose memories are bound so."""
        constants = {
            value: owner for value in op.captures() if value not in views and (owner := value.producer(arith.Constant))
        }
        stand_ins: dict[object, Hashable] = {value: (view, contents(value).of) for value, view in views.items()}
        key = structure(op, stand_ins | {v: c.value for v, c in constants.items()}), tuple(views.values())
        if key not in self._names:
            name = self._names[key] = f"{type(schedule).__name__.lower()}_{len(self._names)}"
            shader = Shader(self.limits)
            body = Body(shader, {value: Buffer(shader, view, contents(value).of) for value, view in views.items()})
            body.run(constants.values(), ())
            scalars = [value for value in views if not isinstance(value.type, TensorType | BufferType)]
            body.values |= {value: body.buffers[value].load(shader.constant(0)) for value in scalars}
            schedule.emit(body, [body.buffers[value] for value in carried])
            if self.status in views:
                _report_overrun(body.buffers[self.status], shader)
            finished = shader.finish(schedule.invocations)
            self.shaders[name], needs = write(finished)
            modes = [each for each in finished.walk() if isinstance(each, Mode) and len(each.values) == 1]
            self._kernels[name] = {
                "invocations": schedule.invocations,
                "shared_bytes": shader.shared_bytes,
                "bindings": bindings,
                "capabilities": list(needs.capabilities),
                "extensions": list(needs.extensions),
                "float_modes": [[mode.execution_mode, *mode.values] for mode in modes],
            }
        return self._names[key]


class _Function:
    """Its arena has the temporaries, the status, the inputs, the outputs, and what long reductions carry."""

    def __init__(self, bundle: Bundle, function: FunctionLike) -> None:
        self._bundle, self._function, self._body = bundle, function, function.body.block
        self._size = aligned(arena_bytes(function))
        self._reused = {op.operands[0]: op.result for op in self._body if any(map(is_reused, op.results))}
        self._places = {bundle.status: self._reserve(bundle.status)}
        for i, argument in enumerate(self._body.arguments):
            is_apart = bundle.apart and argument in self._reused
            self._places[argument] = (f"input{i}", 0) if is_apart else self._reserve(argument)
        outputs = [op.buffer for op in self._body if isinstance(op, Output) and not is_reused(op.buffer)]
        self._places |= {value: self._reserve(value) for value in outputs}

    def _reserve(self, memory: Value) -> Place:
        start, self._size = self._size, self._size + aligned(size_in_bytes(memory))
        return _ARENA, start

    def describe(self) -> Json:
        steps = self._steps(self._body)
        return {
            "arena_bytes": self._size,
            "inputs": list(map(self._port, self._body.arguments)),
            "outputs": list(map(self._port, self._body.terminator.operands)),
            "status": self._offset(self._bundle.status),
            "steps": steps,
        } | ({"fails_late": True} if FAILS_LATE in self._function.attrs else {})

    def _port(self, value: Value) -> Json:
        memory, offset = self._place(value)
        port = {"type": str(value.type), "offset": offset, "bytes": size_in_bytes(value)}
        if memory == _ARENA:
            return port
        written = value in self._reused and any(isinstance(user, Store) for user in self._reused[value].uses)
        return port | {"memory": memory, "written": written}

    def _place(self, value: Value) -> Place:
        match op := value.owner:
            case _ if value in self._places:
                return self._places[value]
            case arith.Constant():
                weight = self._bundle.weights.place(op)
                return weight.section, 0 if weight.is_apart else weight.offset
            case Alloc():
                return _ARENA, op.place or 0
        assert isinstance(op, Op)  # a load by the host, a result, or a reused argument
        return self._place(op.operands[0])

    def _offset(self, value: Value) -> int:
        return self._place(value)[1]

    def _steps(self, block: Block) -> list[Json]:
        steps: list[Json] = []
        for op in block:
            match op:
                case Map() | Group():
                    try:
                        steps += self._dispatches(op)
                    except Error as error:
                        raise op.locate(error) from None
                case scf.For():
                    steps.append({"repeat": counted(op), "body": self._steps(op.body.block)})
                case scf.While():
                    flag, test = self._offset(op.before.yielded[0]), self._steps(op.before.block)
                    steps.append({"while": flag, "test": test, "body": self._steps(op.after.block)})
                case scf.If():
                    then, otherwise = (self._steps(region.block) if region.blocks else [] for region in op.regions)
                    steps.append({"if": self._offset(op.condition), "then": then, "else": otherwise})
        return steps

    def _dispatches(self, op: Map | Group) -> list[Json]:
        limits, carried = self._bundle.limits, []
        schedule = _schedule(op, limits)
        if "long-loops" in limits.features and not self._bundle.long_loops:
            short = _schedule(op, limits.without("-long-loops"))
            self._bundle.long_loops = (type(short), short.passes) != (type(schedule), schedule.passes)
        if isinstance(op, Map) and op.reduction and schedule.passes > 1:
            carried = [Value(BufferType(op.points, each)) for each in op.reduction.result_types]
            self._places |= {value: self._reserve(value) for value in carried}
        own = carried + [self._bundle.status] * may_overrun(op)
        written = {each.memory for each in op.walk() if isinstance(each, Store)} | set(own)
        memories = [v for v in op.captures() if isinstance(v.type, TensorType) or not v.producer(arith.Constant)] + own
        loops = [each.points for each in op.walk() if isinstance(each, Loops)]
        if (most := max([*loops, *(contents(memory).length for memory in memories)], default=0)) > _MOST_ELEMENTS:
            raise Error(f"needs to count to {most:,}, and a shader's indices end at {_MOST_ELEMENTS:,}")
        bindings, views = bind([self._extent(memory, memory in written) for memory in memories], limits)
        self._bundle.binding_bytes = max([self._bundle.binding_bytes, *(each.size for each in bindings)])
        dispatch = {
            "dispatch": self._bundle.kernel(op, schedule, dict(zip(memories, views)), carried, len(bindings)),
            "groups": schedule.grid,
            "work": -(-operations(op) // (schedule.groups * schedule.invocations * schedule.passes)),
            "bindings": [{"memory": each.memory, "offset": each.offset, "bytes": each.size} for each in bindings],
        }
        return [dispatch | {"pass": number} for number in range(schedule.passes)]

    def _extent(self, memory: Value, written: bool) -> Extent:
        where, offset = self._place(memory)
        size = aligned(max(size_in_bytes(memory), 1), 16)
        return Extent(where, contents(memory).of.dtype.itemsize, offset, size, written)


def _report_overrun(status: Buffer, s: Shader) -> None:
    """Once a driver has stopped counting trips, even a loop of two ends early."""
    two = s.op("IAdd", s.unseen_zero(), 2)
    (done,) = s.loop(0, two, [s.constant(0)], lambda _, count: [s.op("IAdd", count[0], 1)])
    when(s, s.op("INotEqual", done, two), lambda: status.store(s.constant(0), s.constant(1)))


def _schedule(op: Map | Group, limits: Limits) -> Schedule:
    if isinstance(op, Group):
        return Serial(op) if op.count == 1 else Turns(op, limits)
    tiled = Tiled.of(op, limits) or Transposed.of(op, limits)
    return tiled or (Cooperative if Cooperative.suits(op) else Pointwise)(op, limits)
