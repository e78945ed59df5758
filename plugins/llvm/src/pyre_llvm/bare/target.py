"""The base class of targets for cores without an operating system."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pyre import Error
from pyre.ir import Array, FunctionType, Module, Type
from pyre.target import Artifact, Program, Runner, check_form, check_keys
from pyre.target.convention import Hidden
from pyre_codegen.analysis import rough_instructions
from pyre_codegen.buffers import arena_bytes
from pyre_codegen.machine import Dot, Machine, VectorUnit
from pyre_codegen.pipeline import pipeline_for
from pyre_codegen.soft import define
from pyre_llvm.bare import stack
from pyre_llvm.bare.emulator import Core, Emulator, require_unicorn
from pyre_llvm.bare.layout import ADDRESSES, Layout
from pyre_llvm.bare.qemu import Qemu, QemuEmulator
from pyre_llvm.c.interface import Interface
from pyre_llvm.objects import workers
from pyre_llvm.objects.linker import Image, link
from pyre_llvm.target import LLVMOptions, LLVMTarget

_log = logging.getLogger("pyre")
# Of LLVM's passes, those that shorten code and leave the loops as they are.
_OPTIMIZATIONS = "InstCombine SimplifyCFG InstCombine GlobalDCE"


@dataclass(frozen=True)
class BareMetalOptions(LLVMOptions):
    optimize: Literal["speed", "size"] = "speed"  # for size, no loop is unrolled or tiled
    count_instructions: bool = False  # report how many each call takes in the emulator
    instruction_limit: int = 3 * 10**10  # about a minute in the emulator; a function with more is not run


@dataclass(frozen=True)
class Object:
    """A module as one ELF object. Linking it alone, into `image`, has shown that it needs no library."""

    interface: Interface
    text: str  # its LLVM IR
    log: str  # what LLVM printed
    code: bytes
    image: Image


class BareMetalTarget(LLVMTarget):
    """A subclass sets `helpers`, has `relocations` for an image at address 0, and describes its core.

    `registers` counts those that compiled code may use for integers. `floats` names the types that the core computes
    on, out of f32 and f64. `dots` have no lanes. `target_machine` has the triple, and arguments for llvmlite's
    `create_target_machine`.
    """

    Options = BareMetalOptions
    # The scheduler would start all of a tile's products at once, and spill them.
    flags = f"-enable-misched=false {stack.VECTOR_FLAG}"
    stack_alignment = 8  # at least
    # Nothing may turn integer code back into floats, nor a loop into a call of the C library.
    attributes = f'noimplicitfloat "no-builtins" {stack.ATTRIBUTE}'
    # The functions that LLVM itself calls for what the core lacks: the types that each takes, and its body.
    helpers: Mapping[str, tuple[Sequence[Type], Callable[..., Any]]] = {}

    def __init__(
        self,
        options: Any,
        *,
        registers: int,
        floats: Collection[str] = (),
        dots: Sequence[Dot] = (),
        vector_unit: VectorUnit | None = None,
        **target_machine: str,
    ) -> None:
        machine = Machine(
            index_bits=32,
            registers=registers,
            line_bytes=8,
            native=frozenset({"sqrt", "f16"}),  # as instructions, or as routines of soft float
            floats=frozenset(floats),
            dots=tuple(dots),
            vector_unit=vector_unit,
            small_code=options.optimize == "size",
        )
        super().__init__(options, machine)
        self.attributes += " optsize" * machine.small_code
        self.target_machine = {
            "reloc": "static",
            "codemodel": "small",
            "optimizations": _OPTIMIZATIONS,
            **target_machine,
        }
        self.pipeline = pipeline_for(machine, fast_min_max=options.fast_min_max, weights=options.weights)

    def requirements(self) -> Any:
        """What its code needs of a core, as JSON can hold it."""
        return None

    def core(self, requirements: Any) -> Core:
        """The emulator's core for such code. It may import unicorn, and raise `pyre.Error` if that has none."""
        raise Error(f"the target {self.name} has no emulator; compile to an object, and run that on the device")

    def qemu(self, requirements: Any) -> Qemu | None:
        """What runs such code in the place of `core`, if unicorn cannot."""
        return None

    def after_passes(self, module: Module) -> None:
        for function in module.entry_points:
            signature = function.function_type
            tensors = sum(type.count * type.dtype.itemsize for type in (*signature.inputs, *signature.results))
            if (size := tensors + arena_bytes(function)) >= ADDRESSES // 2:
                raise function.error(f"@{function.sym_name} needs {size:,} bytes of RAM, too many for a 32-bit core")
        for name, (types, body) in self.helpers.items():
            define(module, name, types, body)

    def _build(self, interface: Interface) -> Object:
        text, logs = interface.text(), list[str]()
        (code,) = workers.translate([text], self.target_machine, flags=self.flags, log=logs.append)
        return Object(interface, text, logs[0], code, link([code], self.relocations, interface.externals))

    def object(self, interface: Interface) -> bytes:
        """It tells the user what that needs."""
        built = self._build(interface)
        sizes = _figures(len(built.image.code), interface.unit.weights.size)
        _log.warning("flash: %s bytes, of which %s are weights", *sizes)
        if interface.state_bytes:
            _log.warning("state: %s bytes", *_figures(interface.state_bytes))
        for function, (_, arena, depth) in self._entries(built).items():
            _log.warning("%s: arena %s bytes, stack %s bytes", interface.symbol(function), *_figures(arena, depth))
        if interface.externals:
            _log.warning("these figures leave out the C functions that it calls: %s", ", ".join(interface.externals))
        return built.code

    def _entries(self, built: Object) -> dict[str, tuple[int, int, int]]:
        """The address of each public function, and its bytes of arena and of stack."""
        unit, slack = self.machine.vector_unit, max(self.machine.line_bytes - self.stack_alignment, 0)
        depths = stack.stack_bytes(
            built.text, built.log, self.helpers, vscale=unit.bytes // 8 if unit else 0, slack=slack
        )
        interface = built.interface
        symbols = {function: interface.symbol(function) for function in interface.unit.entries}
        return {f: (built.image.symbols[s], interface.arena_bytes(f), depths[s]) for f, s in symbols.items()}

    def compile(self, module: Module) -> Program:
        # The core passes what is hidden as any tensor.
        built = self._build(Interface(module, self.subtarget, "model", Hidden()))
        work = {function.sym_name: rough_instructions(function) for function in module.entry_points}
        metadata = {"requires": self.requirements(), "entries": self._entries(built), "work": work}
        weights, sections = built.interface.unit.weights, {"image": memoryview(built.image.code)}
        if mapped := {weight.section: weight.address for weight in weights.stored.values() if weight.is_apart}:
            metadata["mapped"] = mapped
            sections |= weights.move(memoryview(bytearray(weights.size)))
        return Emulated(self, Artifact(metadata, sections))

    def load(self, artifact: Artifact) -> Program:
        form = {"requires": object, "entries": {str: (int, int, int)}, "work": {str: float}}
        check_form(artifact.metadata, form, "metadata")
        check_form(mapped := artifact.metadata.get("mapped", {}), {str: int}, "metadata.mapped")
        check_keys(artifact.sections, "sections", "image", *mapped)
        return Emulated(self, artifact)


def _figures(*sizes: int) -> list[str]:
    return [f"{size:,}" for size in sizes]


class Emulated(Program):
    """With the option `count_instructions`, `instructions` tells how many the last call took."""

    def __init__(self, target: BareMetalTarget, artifact: Artifact) -> None:
        self._target, self._artifact = target, artifact
        self._instructions: int | None = None

    @property
    def instructions(self) -> int | None:
        return self._instructions

    def emulator(self, function: str, signature: FunctionType) -> Emulator | QemuEmulator:
        metadata, image = self._artifact.metadata, bytes(self._artifact.sections["image"])
        check_keys(metadata["entries"].keys() & metadata["work"], "functions", function)
        if (work := metadata["work"][function]) >= self._target.options.instruction_limit:
            raise Error(
                f"@{function} takes about {work:.0e} instructions, which would keep the emulator busy for a long time;"
                " raise the option instruction-limit to run it"
            )
        mapped = {address: self._artifact.sections[name] for name, address in metadata.get("mapped", {}).items()}
        entry, arena, depth = metadata["entries"][function]
        layout = Layout(image, entry, signature, arena, depth, mapped)
        if qemu := self._target.qemu(metadata["requires"]):
            return QemuEmulator(qemu, layout)
        require_unicorn()
        return Emulator(self._target.core(metadata["requires"]), layout)

    def runner(self, function: str, signature: FunctionType) -> Runner:
        counts = self._target.options.count_instructions

        @cache
        def emulator_of(process: int) -> Emulator | QemuEmulator:  # one that ran during a fork is of no use after it
            emulator = self.emulator(function, signature)
            if counts:
                emulator.start_counting()
            return emulator

        def run(inputs: Sequence[Array]) -> list[Array]:
            emulator = emulator_of(os.getpid())
            results = emulator(inputs)
            if counts:
                self._instructions = emulator.instructions
                _log.warning("@%s took %s instructions", function, *_figures(self._instructions))
            return results

        emulator_of(os.getpid())
        return run

    def store(self) -> Artifact:
        return self._artifact
