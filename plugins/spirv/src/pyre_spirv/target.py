"""The target `spirv`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyre import Error
from pyre.ir import Constant, FunctionType, Module
from pyre.passes import PassManager
from pyre.target import Artifact, DeviceState, Program, Runner, Target, TargetOptions, check_form, check_keys
from pyre_codegen.machine import Machine
from pyre_codegen.pipeline import WeightFormat, narrowing
from pyre_spirv.codegen.bundle import Bundle
from pyre_spirv.codegen.scalars import computes_f16
from pyre_spirv.limits import ALIGNMENT, Limits
from pyre_spirv.vulkan.device import Device, find_device
from pyre_spirv.vulkan.program import DeviceProgram
from pyre_spirv.vulkan.runner import FunctionRunner
from pyre_spirv.vulkan.state import VulkanState

_PORTS = [{"offset": int, "bytes": int}]
_KERNEL = {"place": (int, int), "invocations": int, "shared_bytes": int, "bindings": int, "capabilities": [str]}
_FUNCTION = {"arena_bytes": int, "status": int, "inputs": _PORTS, "outputs": _PORTS, "steps": [dict]}
_MANIFEST = {"binding_bytes": int, "kernels": {str: _KERNEL}, "functions": {str: _FUNCTION}}


@dataclass(frozen=True)
class SpirvOptions(TargetOptions):
    device: str = ""  # a number, or part of a name
    features: str = ""  # the device's features to do without, such as "-int64,-subgroups"
    weights: WeightFormat = "exact"  # round large weights


class Spirv(Target):
    name = "spirv"
    Options = SpirvOptions
    accepts = frozenset({"builtin", "func", "arith", "math", "complex", "tensor", "linalg", "scf"})
    copies_weights = is_wide = updates_in_place = True
    emits = ("spv",)
    # GLSL's fma may round twice, its functions are rough, and lavapipe rounds f64 to integers wrongly.
    machine = Machine(index_bits=32, line_bytes=ALIGNMENT, native=frozenset({"sqrt"}))

    def __init__(self, options: SpirvOptions) -> None:
        super().__init__(options)
        self.pipeline = (
            "spirv-count-loops,"
            f"linalg-to-kernels,complex-to-real{{widest=f32}},{narrowing(self.machine, options.weights)},"
            "kernel-spread-reductions,kernel-bufferize,"
            "math-polynomial-approximation{native=sqrt widest=f32},"
            "arith-emulate-unsupported-floats{native=f16+addf+subf+mulf},"
            "spirv-extended-products,spirv-outline,kernel-plan"
        )

    @property
    def device(self) -> Device:
        return find_device(self.options.device)

    @property
    def limits(self) -> Limits:
        return self.device.limits.without(self.options.features)

    def fingerprint(self) -> str:
        return self.pipeline + repr({**vars(self.limits), "features": sorted(self.limits.features)})

    def compile(self, module: Module) -> Program:
        _emulate_f16(module, self.limits)
        bundle, shaders = self._bundle(module), bytearray()
        for name, code in bundle.shaders.items():
            bundle.manifest["kernels"][name]["place"] = [len(shaders), len(shaders) + len(code)]
            shaders += code
        run = np.zeros(bundle.weights.size, np.uint8).data
        sections = {"shaders": memoryview(shaders), "weights": run, **bundle.weights.move(run)}
        return _Program(self, Artifact(bundle.manifest, sections))

    def _bundle(self, module: Module) -> Bundle:
        with suppress(Error):  # memories that are apart take a binding each, which one kernel may have too few of
            return Bundle(module, self.limits, apart=True)
        return Bundle(module, self.limits)

    def load(self, artifact: Artifact) -> Program:
        check_form(artifact.metadata, _MANIFEST, "metadata")
        check_keys(artifact.sections, "sections", "shaders", "weights")
        return _Program(self, artifact)

    def emit(self, module: Module, kind: str, name: str) -> Mapping[str, bytes]:
        """A directory of shaders, for any device that has the features that they use, or for the one that is named."""
        if kind != "spv":
            return super().emit(module, kind, name)
        limits = self.limits if self.options.device else Limits().without(self.options.features)
        _emulate_f16(module, limits)
        bundle = Bundle(module, limits)
        files = {f"/{kernel}.spv": code for kernel, code in bundle.shaders.items()}
        manifest = json.dumps(bundle.manifest, indent=2) + "\n"
        bundle.weights.write(run := np.zeros(bundle.weights.size, np.uint8).data)
        return files | {"/weights.bin": bytes(run), "/manifest.json": manifest.encode()}


def _emulate_f16(module: Module, limits: Limits) -> None:
    """This is not in the pipeline, which is the same for every device."""
    if not computes_f16(limits):
        PassManager(verify_each=False).run(module, "arith-emulate-unsupported-floats")


class _Program(Program):
    def __init__(self, target: Spirv, artifact: Artifact) -> None:
        self._target, self._artifact = target, artifact

    @cached_property
    def _on_device(self) -> DeviceProgram:
        return DeviceProgram(self._target.device, self._artifact.metadata, self._artifact.sections)

    def runner(self, function: str, signature: FunctionType, state: VulkanState | None = None) -> Runner:
        check_keys(self._artifact.metadata["functions"], "functions", function)
        return FunctionRunner(self._on_device, function, signature, state)

    def device_state(self, first: Sequence[Constant]) -> DeviceState:
        return VulkanState(self._target.device, first, self._on_device.buffer_bytes)

    def device_runner(self, function: str, signature: FunctionType, state: DeviceState) -> Runner:
        assert isinstance(state, VulkanState)
        return self.runner(function, signature, state)

    def store(self) -> Artifact:
        return self._artifact
