"""The base class of targets whose code runs in this process."""

from __future__ import annotations

import struct
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import pyre
from pyre import Error, system
from pyre.ir import FunctionType, Module, i8, tensor
from pyre.target import Artifact, InPlace, KernelTime, Program, Runner, aligned, check_form, check_keys, damaged
from pyre.target.convention import Hidden
from pyre_codegen.buffers import Aliases, address_slots, take_aliases
from pyre_codegen.machine import Machine
from pyre_codegen.pipeline import pipeline_for
from pyre_codegen.schedule import Profiler
from pyre_llvm import memory
from pyre_llvm.host import probes, runtime
from pyre_llvm.ir.unit import Unit
from pyre_llvm.objects import workers
from pyre_llvm.objects.linker import link
from pyre_llvm.target import LLVMOptions, LLVMTarget

if TYPE_CHECKING:  # these are imported on first use, since a small compile's time is mostly imports
    from pyre_llvm.c.compiler import Compiler
    from pyre_llvm.host.library import Library
    from pyre_llvm.host.sized import SizedFunction

_MEMORY = tensor([None], i8)


@dataclass(frozen=True)
class HostOptions(LLVMOptions):
    triple: str = "host"  # the system to compile for
    threads: int | None = None  # by default, one for each core that the process may use
    openmp: bool = False  # run on the threads of the OpenMP library that the process has, if it has one
    winograd: bool = False  # fewer multiplications in 3x3 convolutions, at a cost in accuracy
    profile: bool = False  # count the time that each kernel takes, for `pyre bench`


class HostTarget(LLVMTarget):
    """Runs kernels on a pool of threads. Its code must be position-independent."""

    Options = HostOptions
    emits = (*LLVMTarget.emits, "shared")
    symbolic_sizes = updates_in_place = True
    architecture: ClassVar[str] = ""  # as triples begin; without it, a subclass sees to `is_host` and `triple` itself
    pause: ClassVar[str] = ""  # the instruction for a spin loop, in LLVM's syntax

    def __init__(self, options: Any, machine: Machine) -> None:
        super().__init__(options, machine)
        if options.threads is not None:
            system.thread_count(options.threads)  # refuses a bad one before any work
        self.pipeline = pipeline_for(
            machine, fast_min_max=options.fast_min_max, winograd=options.winograd, weights=options.weights
        )
        self.abi = system.ABIS[self.platform.system if self.architecture else "linux"]
        self._rates: dict[str, tuple[float, float]] = {}

    @cached_property
    def platform(self) -> system.Platform:
        if not self.architecture:
            triple = self.target_machine["triple"]
            return system.Platform("linux", triple.partition("-")[0], triple)
        if (triple := self.options.triple) == "host":
            return system.Platform.usual(
                system.HERE.system if system.HERE.system in system.ABIS else "linux", self.architecture
            )
        if not (found := system.Platform.of(triple)) or found.architecture != self.architecture:
            usual = ", ".join(system.Platform.usual(name, self.architecture).triple for name in system.ABIS)
            hint = f"; code for {found.architecture} needs another --target" if found else ""
            raise Error(f"the triple '{triple}' is not one for the target {self.name}, such as {usual}{hint}")
        return found

    @classmethod
    def is_host(cls) -> bool:
        return system.runs_here(cls.architecture)

    def fingerprint(self) -> str:
        return super().fingerprint() + self.platform.system + "profile" * self.options.profile

    @abstractmethod
    def requirements(self) -> Any:
        """What its code needs of a CPU, as JSON can hold it."""

    @abstractmethod
    def check(self, requirements: Any) -> None:
        """Raise `pyre.Error` unless this machine meets them."""

    def cpu_test(self) -> str:
        """LLVM IR that defines `internal i1 @.cpu_test() #1`: whether the running CPU can run the target's code."""
        return ""

    @cached_property
    def _compiler(self) -> Compiler:
        from pyre_llvm.c.compiler import Compiler

        return Compiler(self.platform)

    def interface(self, module: Module, name: str, hidden: Hidden, kind: str) -> Library:
        from pyre_llvm.host.library import Library

        if kind == "lib" and not self.abi.archives:
            raise Error(f"Pyre writes no static library for {self.abi.title}; write an object, and give that to `ar`")
        triple = self._compiler.triple if kind == "shared" else self.platform.triple
        return Library(
            module,
            self.subtarget,
            name,
            hidden,
            self.options.threads or 1,
            abi=self.abi,
            cpu_test=self.cpu_test(),
            pause=self.pause,
            triple=triple,
            is_shared=kind == "shared",
        )

    def link(self, code: bytes, name: str) -> bytes:
        return self._compiler.link(code, name)

    def compile(self, module: Module) -> Program:
        aliases = {f.sym_name: found for f in module.entry_points if (found := take_aliases(f))}
        unit = Unit(module, self.subtarget.adding(self.abi.elf_attributes), threads=True, timed=self.options.profile)
        weights = {"weights": memory.allocate(unit.weights.size, "its weights")}
        objects = workers.translate(
            unit.modules(workers.parallelism()),
            self.target_machine,
            flags=self.flags,
            meanwhile=lambda: weights.update(unit.weights.move(weights["weights"])),
        )
        image = link(objects, self.relocations)
        entries, sized = {}, dict[str, Any]()
        for name, entry in unit.entries.items():
            arena = [entry.arena_bytes, entry.scratch_bytes]
            entries[name] = [image.symbols[unit.symbols[name]], *([0, 0] if entry.sizes else arena)]
            sized |= {name: entry.sizes | {"arena": [*map(str, arena)]}} if entry.sizes else {}
        metadata = {"requires": self.requirements(), "system": self.platform.system, "entries": entries}
        metadata |= {"sized": sized} if sized else {}
        metadata |= {"aliases": aliases} if aliases else {}
        metadata |= unit.scheduler.timed
        return _Native(self, Artifact(metadata, {"code": memoryview(image.code), **weights}))

    def load(self, artifact: Artifact) -> Program:
        check_form(artifact.metadata, {"requires": object, "entries": {str: (int, int, int)}}, "metadata")
        check_form(artifact.metadata.get("system", ""), str, "metadata.system")
        check_form(artifact.metadata.get("sized", {}), dict, "metadata.sized")
        check_form(artifact.metadata.get("aliases", {}), dict, "metadata.aliases")
        check_keys(artifact.sections, "sections", "code", "weights")
        return _Native(self, artifact)

    def measure_peak(self) -> float:
        return self._measure(probes.peak_probe(self.machine, system.thread_count(self.options.threads)))[0]

    def measure_bandwidth(self, size: int) -> float:
        return self._measure(probes.bandwidth_probe(probes.probed_size(size)))[1]

    def _measure(self, probe: str) -> tuple[float, float]:
        if probe not in self._rates:
            options = vars(replace(self.options, profile=True))
            self._rates[probe] = probes.best_rates(pyre.compile(probe, self.name, **options))
        return self._rates[probe]


class _Native(Program):
    """It stores the runtime's code too, so that the same release can load it without starting LLVM."""

    def __init__(self, target: HostTarget, artifact: Artifact) -> None:
        self._target, self._artifact = target, artifact
        self._source = runtime.Source(target.pause, target.target_machine["triple"], target.abi)
        self._threads, metadata = system.thread_count(target.options.threads), artifact.metadata
        self._profilers = {function: Profiler(metadata) for function in metadata["entries"] if "kernels" in metadata}
        self._aliases = {function: Aliases(function, each) for function, each in metadata.get("aliases", {}).items()}
        self._sized: dict[str, SizedFunction] = {}
        for function, description in metadata.get("sized", {}).items():
            from pyre_llvm.host import sized

            self._sized[function] = sized.SizedFunction(function, description, self._threads)

    @cached_property
    def _weights(self) -> memoryview:
        """Their run, with the addresses of those that are apart."""
        sections = self._artifact.sections
        if not (places := address_slots(sections)):
            return sections["weights"]
        run = aligned(len(sections["weights"]))
        run[:] = sections["weights"]
        for name, offset in places.items():
            struct.pack_into("P", run, offset, memory.address(sections[name]))
        return run

    def _runtime_object(self) -> bytes:
        stored = self._artifact.sections.get(self._source.name)
        return self._source.compiled(self._target.target_machine, self._target.flags, stored)

    def in_place(self, function: str) -> InPlace:
        aliases, sized = self._aliases.get(function), self._sized.get(function)
        return aliases.in_place(sized.check if sized else None) if aliases else InPlace()

    def runner(self, function: str, signature: FunctionType) -> Runner:
        make: Callable[[FunctionType], Runner] = partial(self._runner, function)
        if profiler := self._profilers.get(function):
            make = partial(profiler.runner, make=make)
        return aliases.runner(signature, make) if (aliases := self._aliases.get(function)) else make(signature)

    def profile(self, function: str) -> list[KernelTime]:
        return self._profilers[function].take() if function in self._profilers else []

    def _runner(self, function: str, signature: FunctionType) -> Runner:
        target, metadata, sections = self._target, self._artifact.metadata, self._artifact.sections
        name = metadata.get("system", "linux")  # the first release had no other
        wanted = system.Platform(name, target.architecture or system.HERE.architecture)
        if not wanted.is_here:
            raise Error(f"this program is compiled for {wanted}, and this is {system.HERE}; compile it again here")
        target.check(metadata["requires"])
        check_keys(metadata["entries"], "functions", function)
        code, (start, arena, scratch) = memory.executable(sections["code"]), metadata["entries"][function]
        if start >= len(sections["code"]):
            raise damaged(f"@{function} starts at byte {start} of {len(sections['code'])}")
        if sized := self._sized.get(function):
            signature = FunctionType((*signature.inputs, *signature.results, _MEMORY, _MEMORY), ())
        weights = self._weights  # once: another thread's first use may replace it
        call = runtime.Call(
            entry=memory.address(code) + start,
            weights=memory.address(weights),
            arena_bytes=arena + (self._threads - 1) * scratch,
            threads=runtime.Threads(self._threads, target.options.openmp),
            signature=signature,
            keep=(code, sections, weights),
        )
        loaded = runtime.load(self._runtime_object(), target.relocations)
        return sized.runner(loaded.runner(call), loaded.grow) if sized else loaded.runner(call)

    def store(self) -> Artifact:
        sections = {
            name: self._artifact.sections[name] for name in ("code", "weights", *address_slots(self._artifact.sections))
        }
        return Artifact(self._artifact.metadata, {self._source.name: memoryview(self._runtime_object()), **sections})
