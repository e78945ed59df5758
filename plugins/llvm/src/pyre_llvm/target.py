"""The base class of targets that generate code through LLVM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pyre.ir import Module
from pyre.passes import PassManager
from pyre.target import Target, TargetOptions
from pyre_codegen.machine import Machine
from pyre_llvm import header, workers
from pyre_llvm.linker import Relocation, link
from pyre_llvm.unit import Unit

__all__ = ["LLVMOptions", "LLVMTarget"]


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
