"""The base classes of targets that generate code through LLVM."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pyre.diagnostics import Error
from pyre.ir import FunctionType, Module
from pyre.passes import PassManager
from pyre.target import Artifact, Program, Runner, Target, TargetOptions
from pyre_codegen.machine import Machine
from pyre_llvm import header, memory, workers
from pyre_llvm.linker import Relocation, link
from pyre_llvm.runtime import Runtime
from pyre_llvm.unit import Unit

_MOST_THREADS = 1024
_runtimes: dict[type, Runtime] = {}


@dataclass(frozen=True)
class LLVMOptions(TargetOptions):
    fast_min_max: bool = False  # let max and min return either operand for a NaN, and either zero
    winograd: bool = True  # for 3x3 convolutions in f32 on a machine with vectors


class LLVMTarget(Target):
    """A subclass sets `machine`, `generator` and `attributes` from its options."""

    Options = LLVMOptions
    accepts = frozenset({"builtin", "func", "arith", "math", "complex", "tensor", "linalg", "scf", "kernel"})
    relocations: ClassVar[Mapping[int, Relocation]]  # by ELF's number
    machine: Machine
    generator: Mapping[str, str]  # `triple`, and arguments for llvmlite's `create_target_machine`
    attributes: str = ""  # of every function, in LLVM's syntax

    def __init__(self, options: Any, machine: Machine) -> None:
        super().__init__(options)
        self.machine, native = machine, machine.native
        passes = [
            "linalg-to-kernels",
            "complex-to-real",
            "kernel-winograd" * options.winograd,
            "kernel-pack,kernel-bufferize,kernel-group",
            f"math-polynomial-approximation{{native={'+'.join(sorted(native - {'f16', 'dot'})) or 'none'}}}",
            "arith-fast-min-max" * options.fast_min_max,
            "arith-emulate-unsupported-floats" + "{native=f16}" * ("f16" in native),
            "kernel-plan",
        ]
        self.pipeline = ",".join(filter(None, passes))

    def fingerprint(self) -> str:
        machine = {**vars(self.machine), "native": sorted(self.machine.native)}
        return repr((self.pipeline, machine, self.generator, self.attributes))

    def prepare(self, module: Module, passes: PassManager | None = None) -> None:
        workers.warm_up()
        super().prepare(module, passes)

    def emit(self, module: Module, kind: str, name: str) -> Mapping[str, bytes]:
        """One object that needs nothing else and runs on the calling thread, and its C header."""
        if kind not in ("obj", "asm", "llvm"):
            return super().emit(module, kind, name)
        functions = module.entry_points
        header.check_names(name, functions)
        unit = Unit(module, self.machine, self.attributes, threads=False, prefix=f"{name}.")
        text = header.wrappers(unit, name, functions) + unit.modules()[0]
        if kind == "llvm":
            return {"": f'target triple = "{self.generator["triple"]}"\n{text}'.encode()}
        (code,) = workers.translate([text], self.generator, assembly=kind == "asm")
        if kind == "asm":
            return {"": code}
        link([code], self.relocations)  # which checks that it needs no library
        return {"": code, ".h": header.header(unit, name, functions).encode()}


@dataclass(frozen=True)
class HostOptions(LLVMOptions):
    threads: int | None = None  # by default, one for each core that the process may use


class HostTarget(LLVMTarget):
    """A target whose code runs in this process, on a pool of threads. Its code must be position-independent."""

    Options = HostOptions
    pause: ClassVar[str] = ""  # the instruction for a spin loop, in LLVM's syntax

    def __init__(self, options: Any, machine: Machine) -> None:
        super().__init__(options, machine)
        if options.threads is not None and not 1 <= options.threads <= _MOST_THREADS:
            raise Error(f"the option 'threads' must be from 1 to {_MOST_THREADS}, not {options.threads}")

    @abstractmethod
    def requirements(self) -> Any:
        """What its code needs of a CPU, as JSON can hold it."""

    @abstractmethod
    def check(self, requirements: Any) -> None:
        """Raise `pyre.Error` unless this machine meets them."""

    def compile(self, module: Module) -> Program:
        unit = Unit(module, self.machine, self.attributes, threads=True)
        weights = memory.allocate(unit.weights.size, "its weights")
        texts = unit.modules(workers.parallelism())
        image = link(
            workers.translate(texts, self.generator, meanwhile=lambda: unit.weights.write(weights)), self.relocations
        )
        entries = {name: [image.symbols[entry.symbol], entry.arena_bytes] for name, entry in unit.entries.items()}
        metadata = {"requires": self.requirements(), "entries": entries}
        return _Native(self, Artifact(metadata, {"code": memoryview(image.code), "weights": weights}))

    def load(self, artifact: Artifact) -> Program:
        return _Native(self, artifact)

    def runtime(self) -> Runtime:
        if type(self) not in _runtimes:
            _runtimes.setdefault(type(self), Runtime(self.generator, self.relocations, self.pause))
        return _runtimes[type(self)]


class _Native(Program):
    def __init__(self, target: HostTarget, artifact: Artifact) -> None:
        self._target, self._artifact = target, artifact

    def runner(self, function: str, signature: FunctionType) -> Runner:
        target, metadata, sections = self._target, self._artifact.metadata, self._artifact.sections
        target.check(metadata["requires"])
        code, (start, arena) = memory.executable(sections["code"]), metadata["entries"][function]
        return target.runtime().runner(
            entry=memory.address(code) + start,
            weights=memory.address(sections["weights"]),
            arena=arena,
            threads=target.options.threads or workers.cores(),
            inputs=len(signature.inputs),
            results=signature.results,
            keep=(code, sections),
        )

    def store(self) -> Artifact:
        return self._artifact
