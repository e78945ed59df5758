"""Runs a manifest's functions. Each straight stretch is recorded once, and the host waits only to read a condition."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from pyre.diagnostics import Error
from pyre.ir import Array, Type
from pyre_spirv.limits import FEATURES
from pyre_spirv.vulkan.api import Pointer
from pyre_spirv.vulkan.device import Device
from pyre_spirv.vulkan.resources import Resources, copy, dispatch

Json = dict[str, Any]
Action = Callable[["FunctionRunner"], object]  # holding no runner lets one be freed as soon as it is dropped
_LONGEST_QUEUE = 256  # command buffers, so that a long loop can be interrupted
_LINE = 64  # bytes
_STATUS = 4  # the staging buffer's first line has a condition, and then the status


class _Weights:
    """The variants of a program have the very same section, and so upload it once."""

    def __init__(self, device: Device, section: memoryview) -> None:
        self._section, self._resources = section, Resources(device)
        self.buffer = self._resources.upload(section, "the weights")


_uploaded: WeakValueDictionary[tuple[int, int], _Weights] = WeakValueDictionary()


def _upload(device: Device, section: memoryview) -> _Weights:
    key = id(device), id(section)
    return _uploaded.get(key) or _uploaded.setdefault(key, _Weights(device, section))


class Loaded:
    """A program's pipelines and weights, on a device."""

    def __init__(self, device: Device, manifest: Json, sections: Mapping[str, memoryview]) -> None:
        _check(device, manifest)
        self.manifest, self.resources = manifest, Resources(device)
        self.weights = {name: _upload(device, data) for name, data in sections.items() if name != "shaders"}
        self.pipelines = {
            name: self.resources.pipeline(bytes(sections["shaders"][slice(*kernel["place"])]), kernel["bindings"])
            for name, kernel in manifest["kernels"].items()
        }


def _check(device: Device, manifest: Json) -> None:
    """The program may have been compiled for another device."""
    limits, kernels = device.limits, manifest["kernels"].values()
    used = {capability for kernel in kernels for capability in kernel["capabilities"]}
    lacks = [name for name, capability in FEATURES.items() if capability in used and name not in limits.features]
    needs = {
        key: max((kernel[key] for kernel in kernels), default=0) for key in ("invocations", "shared_bytes", "bindings")
    }
    needs["binding_bytes"] = manifest["binding_bytes"]
    lacks += [f"{size:,} {key.replace('_', ' ')}" for key, size in needs.items() if size > getattr(limits, key)]
    if lacks:
        raise Error(
            f"this program needs {', '.join(lacks)}, which {device.name} lacks; compile it again on this device"
        )


class FunctionRunner:
    """One function with its arena. Calls from several threads take turns."""

    def __init__(self, program: Loaded, name: str, results: Sequence[Type]) -> None:
        function = program.manifest["functions"][name]
        self._program, self._results, self._lock = program, results, threading.Lock()
        self._resources = resources = Resources(program.resources.device)
        self._queue: list[Pointer] = []
        ports, count = function["inputs"] + function["outputs"], len(function["inputs"])
        *starts, size = accumulate((-(-port["bytes"] // _LINE) * _LINE for port in ports), initial=_LINE)
        self._arena = resources.buffer(function["arena_bytes"], "the arena")
        self._staging, self._mapped = resources.staging(size, "the inputs and results")
        views = [self._mapped[start : start + port["bytes"]] for start, port in zip(starts, ports)]
        self._inputs, self._outputs = views[:count], views[count:]
        pieces = [(start, port["offset"], port["bytes"]) for start, port in zip(starts, ports)]
        with resources.recording() as self._first:
            copy(self._first, self._staging, self._arena, [(_STATUS, function["status"], 4), *pieces[:count]])
        with resources.recording() as self._last:
            results_back = [(b, a, size) for a, b, size in pieces[count:]]
            copy(self._last, self._arena, self._staging, [(function["status"], _STATUS, 4), *results_back])
        self._body = self._sequence(function["steps"])

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        with self._lock:
            for view, array in zip(self._inputs, inputs):
                view[:] = array.reshape(-1).view(np.uint8)
            self._mapped[:_LINE], self._queue = 0, [self._first]
            self._body(self)
            self._wait(self._last)
            if self._mapped[_STATUS]:
                raise Error(f"the loops for one element run longer than {self._resources.device.name} lets a shader")
            return [view.view(t.dtype).reshape(t.sizes).copy() for view, t in zip(self._outputs, self._results)]

    def _wait(self, last: Pointer) -> None:
        commands, self._queue = [*self._queue, last], []
        self._resources.device.run(commands)

    def _enqueue(self, commands: Pointer) -> None:
        if len(self._queue) < _LONGEST_QUEUE:
            self._queue.append(commands)
        else:
            self._wait(commands)

    def _sequence(self, steps: Sequence[Json]) -> Action:
        actions: list[Action] = []
        for straight, group in groupby(steps, lambda step: "dispatch" in step):
            run = list(group)
            actions += [self._stretch(run)] if straight else map(self._control, run)
        return lambda runner: [action(runner) for action in actions]

    def _stretch(self, steps: Sequence[Json]) -> Action:
        buffers = {"arena": self._arena} | {name: each.buffer for name, each in self._program.weights.items()}
        with self._resources.recording() as commands:
            for step in steps:
                pipeline = self._program.pipelines[step["dispatch"]]
                bindings = [(buffers[each["memory"]], each["offset"], each["bytes"]) for each in step["bindings"]]
                dispatch(
                    commands, pipeline, self._resources.descriptors(pipeline, bindings), step["groups"], step["pass"]
                )
        return lambda runner: runner._enqueue(commands)

    def _condition(self, offset: int) -> Action:
        with self._resources.recording() as commands:
            copy(commands, self._arena, self._staging, [(offset, 0, 4)])

        def read(runner: FunctionRunner) -> bool:
            runner._wait(commands)
            return bool(runner._mapped[0])

        return read

    def _control(self, step: Json) -> Action:
        if "if" in step:
            holds, then, otherwise = (
                self._condition(step["if"]),
                self._sequence(step["then"]),
                self._sequence(step["else"]),
            )
            return lambda runner: then(runner) if holds(runner) else otherwise(runner)
        body = self._sequence(step["body"])
        if "repeat" in step:

            def repeat(runner: FunctionRunner) -> None:
                for _ in range(step["repeat"]):
                    body(runner)

            return repeat
        test, goes_on = self._sequence(step["test"]), self._condition(step["while"])

        def loop(runner: FunctionRunner) -> None:
            test(runner)
            while goes_on(runner):
                body(runner)
                test(runner)

        return loop
