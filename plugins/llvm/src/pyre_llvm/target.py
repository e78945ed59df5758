"""The base class of targets that generate code through LLVM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pyre.ir import Module
from pyre.target import Target, TargetOptions
from pyre.target.convention import Hidden, labels_of
from pyre_codegen.machine import Machine
from pyre_codegen.pipeline import WeightFormat
from pyre_llvm.ir import RULES, Rule
from pyre_llvm.ir.subtarget import Subtarget
from pyre_llvm.objects import workers
from pyre_llvm.objects.linker import Relocation

if TYPE_CHECKING:  # all that serves C is imported on first use, which spares a compile in this process its time
    from pyre_llvm.c.interface import Interface


@dataclass(frozen=True)
class LLVMOptions(TargetOptions):
    fast_min_max: bool = False  # let max and min return either operand for a NaN, and either zero
    weights: WeightFormat = "exact"  # round large weights, and the floats that are multiplied by integer ones


class LLVMTarget(Target):
    """A subclass sets `pipeline`, `target_machine` and `attributes` from its options."""

    Options = LLVMOptions
    # Not the kernel dialect: nothing vouches for the offsets of a kernel that the passes did not make.
    accepts = frozenset({"builtin", "func", "arith", "math", "complex", "tensor", "linalg", "scf", "size"})
    copies_weights = True
    calls_c = True
    emits: ClassVar[tuple[str, ...]] = "obj", "lib", "asm", "llvm"
    relocations: ClassVar[Mapping[int, Relocation]] = {}  # by ELF's number
    machine: Machine
    # `triple`, `optimizations` if any, and arguments for llvmlite's `create_target_machine`
    target_machine: Mapping[str, str]
    attributes: str = ""  # of every function, in LLVM's syntax
    rules: Mapping[str, Rule] = RULES  # how each scalar op becomes instructions
    float_mode: tuple[str, int] | None = None  # LLVM's name for it, fpenv or fpmode, and its bits; None without an FPU
    flags: ClassVar[str] = ""  # of LLVM's command line

    def __init__(self, options: Any, machine: Machine) -> None:
        super().__init__(options)
        self.machine, self.is_scalar = machine, not machine.vector_bytes
        self.has_fast_f64 = "f64" in machine.floats and not self.is_scalar

    @property
    def subtarget(self) -> Subtarget:
        return Subtarget(self.machine, self.rules, self.attributes, self.target_machine, self.float_mode)

    def fingerprint(self) -> str:
        machine = {key: sorted(x) if isinstance(x, frozenset) else x for key, x in vars(self.machine).items()}
        return repr((self.pipeline, machine, self.target_machine, self.attributes))

    def before_passes(self) -> None:
        workers.warm_up(self.flags)

    def emit(self, module: Module, kind: str, name: str) -> Mapping[str, bytes]:
        """One object, in one form or another, and its C header."""
        from pyre_llvm.c.archive import archive
        from pyre_llvm.c.header import header

        if kind not in self.emits:
            return super().emit(module, kind, name)
        interface = self.interface(module, name, Hidden.of(module), kind)
        if kind == "llvm":
            return {"": f'target triple = "{interface.target_machine["triple"]}"\n{interface.text()}'.encode()}
        if kind == "asm":
            (text,) = workers.translate([interface.text()], interface.target_machine, flags=self.flags, assembly=True)
            return {"": text}
        code = self.object(interface)
        return {
            "": archive(name, code, interface.symbols) if kind == "lib" else code,
            ".h": header(interface, self.needs(), labels_of(module)).encode(),
        }

    def interface(self, module: Module, name: str, hidden: Hidden, kind: str) -> Interface:
        from pyre_llvm.c.interface import Interface

        return Interface(module, self.subtarget, name, hidden)

    def object(self, interface: Interface) -> bytes:
        return workers.translate([interface.text()], interface.target_machine, flags=self.flags)[0]

    def needs(self) -> str:
        """What its code needs of a CPU, in words for a header."""
        return ""
