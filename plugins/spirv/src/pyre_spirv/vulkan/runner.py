"""Runs a manifest's functions. Each straight stretch is recorded once, and the host waits only to read a condition."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby

import numpy as np

from pyre import Error
from pyre.ir import Array, FunctionType, i32
from pyre_spirv.limits import aligned
from pyre_spirv.vulkan.commands import Queue, Recorder
from pyre_spirv.vulkan.connection import Connection
from pyre_spirv.vulkan.memory import Memory, Span, Staging, clear, copy
from pyre_spirv.vulkan.pipelines import Dispatcher
from pyre_spirv.vulkan.program import DeviceProgram, Json
from pyre_spirv.vulkan.state import VulkanState

Action = Callable[[Queue], object]  # holding no `_Recorded` lets one be freed as soon as it is dropped
_LINE = 64  # bytes


class FunctionRunner:
    """One function with its arena. Calls from several threads take turns.

    With a `state`, that has the inputs and outputs right after those of `signature`, and a status may follow.
    """

    def __init__(
        self, program: DeviceProgram, name: str, signature: FunctionType, state: VulkanState | None = None
    ) -> None:
        self._program, self._name, self._state, self._lock = program, name, state, threading.Lock()
        self._function = function = program.manifest["functions"][name]
        self._first_input, self._first_output = len(signature.inputs), len(signature.results)
        count = len(state.first) if state else 0
        self._has_status = bool(state) and len(function["outputs"]) > self._first_output + count
        self._types = signature.results + (i32,) * self._has_status
        self._overwrites = any(port.get("written") for port in function["inputs"][self._first_input :][:count])
        self._recorded: _Recorded | None = None

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        connection, state = self._program.device.connect(), self._state
        with self._lock:
            if self._recorded and self._recorded.connection is not connection:
                self._recorded = None
            held = state.on(connection) if state else []
            self._recorded = recorded = self._recorded or _Recorded(
                connection, self._program, self._function, held, self._first_input, self._first_output
            )
            if state and self._overwrites:
                state.unfinished = self._name
            results = [np.empty(type.sizes, type.dtype) for type in self._types]
            recorded.run(inputs, results)
            if state and not (self._has_status and results[-1]):
                state.is_changed = True
                if len(recorded.keeping) > 1:  # an interrupt may come between two submissions
                    state.unfinished = self._name
                Queue(connection).finish(recorded.keeping)
                state.unfinished = ""
            elif state and not self._function.get("fails_late"):
                state.unfinished = ""
            return results


class _Recorded:
    """A function's memory and command buffers, on one connection."""

    def __init__(
        self,
        connection: Connection,
        program: DeviceProgram,
        function: Json,
        state: Sequence[Span],
        first_input: int,
        first_output: int,
    ) -> None:
        self.connection, self._loaded = connection, program.on(connection)
        self._recorder, self._dispatcher = Recorder(connection), Dispatcher(connection)
        self._memories = {name: weights.whole for name, weights in self._loaded.weights.items()}
        held = dict(enumerate(state, first_input))
        for i, port in enumerate(function["inputs"]):
            if name := port.get("memory"):
                own = held.get(i) or Memory(connection, port["bytes"], program.buffer_bytes, "an input").whole
                self._memories[name] = own
        self._arena = Memory(connection, function["arena_bytes"], program.buffer_bytes, "the arena").whole
        self._memories["arena"] = self._arena

        inputs, outputs = ([self._span(port) for port in function[side]] for side in ("inputs", "outputs"))
        old, new = inputs[first_input:][: len(state)], outputs[first_output:][: len(state)]
        del inputs[first_input : first_input + len(state)], outputs[first_output : first_output + len(state)]
        state = [span.part(0, port.size) for span, port in zip(state, old)]
        sizes = [4, *(span.size for span in inputs + outputs)]
        *starts, size = accumulate((aligned(size, _LINE) for size in sizes), initial=0)
        self._staging = Staging(connection, size, "the inputs and results")
        self._word, *staged = (Span(self._staging, start, size) for start, size in zip(starts, sizes))
        self._inputs, self._outputs = staged[: len(inputs)], staged[len(inputs) :]

        status, record = self._arena.part(function["status"], 4), self._recorder.record
        self._first = record(clear(status) + copy([*zip(self._inputs, inputs), *_moves(state, old)]))
        self._body = self._sequence(function["steps"])
        self._last = record(copy([(status, self._word), *zip(outputs, self._outputs)]))
        # What was not computed in place is copied last. One that lies in the place of another is set aside first.
        safe = [
            span if span == home or span.memory is self._arena.memory else self._spare(span.size, program.buffer_bytes)
            for span, home in zip(new, state)
        ]
        self.keeping = record(copy(_moves(new, safe)) + copy(_moves(safe, state)))

    def run(self, inputs: Sequence[Array], results: Sequence[Array]) -> None:
        self._staging.write(zip(inputs, self._inputs))
        queue, status = Queue(self.connection), np.empty((), np.uint32)
        queue.add(self._first)
        self._body(queue)
        queue.finish(self._last)
        self._staging.read([(self._word, status), *zip(self._outputs, results)])
        if status:
            raise Error(f"the loops for one element run longer than {self.connection.device.name} lets a shader")

    def _span(self, place: Json) -> Span:
        return self._memories[place.get("memory", "arena")].part(place["offset"], place["bytes"])

    def _spare(self, size: int, buffer_bytes: int) -> Span:
        memory = Memory(self.connection, size, buffer_bytes, "the state")
        self._memories[f"spare{len(self._memories)}"] = memory.whole
        return Span(memory, 0, size)

    def _sequence(self, steps: Sequence[Json]) -> Action:
        actions: list[Action] = []
        for straight, group in groupby(steps, lambda step: "dispatch" in step):
            run = list(group)
            actions += [self._stretch(run)] if straight else map(self._control, run)
        return lambda queue: [action(queue) for action in actions]

    def _stretch(self, steps: Sequence[Json]) -> Action:
        recordings = self._recorder.record(
            command
            for step in steps
            for command in self._dispatcher.dispatch(
                self._loaded.pipelines[step["dispatch"]],
                [self._span(binding) for binding in step["bindings"]],
                step["groups"],
                step["pass"],
                step.get("work", 0),
            )
        )
        return lambda queue: queue.add(recordings)

    def _condition(self, offset: int) -> Action:
        staging, byte = self._staging, self._word.part(0, 1)
        recordings = self._recorder.record(copy([(self._arena.part(offset, 1), byte)]))

        def read(queue: Queue) -> bool:
            queue.finish(recordings)
            staging.read([(byte, holds := np.empty((), np.uint8))])
            return bool(holds)

        return read

    def _control(self, step: Json) -> Action:
        if "if" in step:
            holds = self._condition(step["if"])
            then, otherwise = self._sequence(step["then"]), self._sequence(step["else"])
            return lambda queue: then(queue) if holds(queue) else otherwise(queue)
        body = self._sequence(step["body"])
        if "repeat" in step:

            def repeat(queue: Queue) -> None:
                for _ in range(step["repeat"]):
                    body(queue)

            return repeat
        test, goes_on = self._sequence(step["test"]), self._condition(step["while"])

        def loop(queue: Queue) -> None:
            test(queue)
            while goes_on(queue):
                body(queue)
                test(queue)

        return loop


def _moves(sources: Sequence[Span], destinations: Sequence[Span]) -> list[tuple[Span, Span]]:
    return [(source, destination) for source, destination in zip(sources, destinations) if source != destination]
