"""The base class of targets that generate code through LLVM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pyre.diagnostics import Error
from pyre.ir import Module
from pyre.passes import PassManager
from pyre.runtime.hidden import Hidden
from pyre.target import Target, TargetOptions
from pyre.text.names import LABELS
from pyre_codegen.kernel import Group
from pyre_codegen.machine import Machine
from pyre_llvm.ir.instructions import RULES, Rule
from pyre_llvm.ir.unit import Unit
from pyre_llvm.objects import workers
from pyre_llvm.objects.archive import archive
from pyre_llvm.objects.header import header
from pyre_llvm.objects.interface import Interface, check_names
from pyre_llvm.objects.linker import Image, Relocation, link
from pyre_std.dialects.size import Bind


@dataclass(frozen=True)
class LLVMOptions(TargetOptions):
    fast_min_max: bool = False  # let max and min return either operand for a NaN, and either zero


@dataclass(frozen=True)
class Object:
    """A module as one ELF object. Linking it alone, into `image`, has shown that it needs no library."""

    interface: Interface
    text: str  # its LLVM IR
    log: str  # what LLVM printed
    code: bytes
    image: Image


class LLVMTarget(Target):
    """A subclass sets `pipeline`, `target_machine` and `attributes` from its options."""

    Options = LLVMOptions
    # Not the kernel dialect: nothing vouches for the offsets of a kernel that the passes did not make.
    accepts = frozenset({"builtin", "func", "arith", "math", "complex", "tensor", "linalg", "scf", "size"})
    copies_weights = True
    emits = "obj", "lib", "asm", "llvm"
    relocations: ClassVar[Mapping[int, Relocation]] = {}  # by ELF's number
    machine: Machine
    # `triple`, `optimizations` if any, and arguments for llvmlite's `create_target_machine`
    target_machine: Mapping[str, str]
    attributes: str = ""  # of every function, in LLVM's syntax
    system_attributes = ""  # those that the operating system adds
    rules: Mapping[str, Rule] = RULES  # how each scalar op becomes instructions
    float_environment_bits = 0  # as LLVM's get.fpenv has them; 0 without an FPU
    flags: ClassVar[str] = ""  # of LLVM's command line

    def __init__(self, options: Any, machine: Machine) -> None:
        super().__init__(options)
        self.machine = machine

    def fingerprint(self) -> str:
        machine = {key: sorted(x) if isinstance(x, frozenset) else x for key, x in vars(self.machine).items()}
        return repr((self.pipeline, machine, self.target_machine, self.attributes, self.system_attributes))

    def prepare(self, module: Module, passes: PassManager | None = None) -> None:
        workers.warm_up(self.flags)
        super().prepare(module, passes)

    def emit(self, module: Module, kind: str, name: str) -> Mapping[str, bytes]:
        """One object that needs nothing else and runs on the calling thread, and its C header."""
        hidden = Hidden.of(module)
        if kind == "llvm":
            text = self._text(module, name, hidden)[1]
            return {"": f'target triple = "{self.target_machine["triple"]}"\n{text}'.encode()}
        if kind == "asm":
            text = self._text(module, name, hidden)[1]
            return {"": workers.translate([text], self.target_machine, flags=self.flags, assembly=True)[0]}
        if kind not in ("obj", "lib"):
            return super().emit(module, kind, name)
        built = self.build(module, name, hidden)
        self.describe(built)
        return {
            "": archive(name, built.code, built.image.symbols) if kind == "lib" else built.code,
            ".h": header(built.interface, self.needs(), module.attrs.get(LABELS, {})).encode(),
        }

    def _text(self, module: Module, name: str, hidden: Hidden) -> tuple[Interface, str]:
        check_names(name, module.entry_points, hidden)
        if binds := [op for op in module.walk() if isinstance(op, Bind) and not isinstance(op.parent, Group)]:
            raise Error("this size comes from data, but an object's memory is fixed when it is compiled", binds[0].loc)
        unit = Unit(module, self, threads=False, prefix=f"{name}.")
        interface = Interface(unit, name, module.entry_points, hidden, self.float_environment_bits)
        return interface, interface.text() + interface.unit.modules()[0]

    def build(self, module: Module, name: str, hidden: Hidden) -> Object:
        interface, text = self._text(module, name, hidden)
        logs: list[str] = []
        (code,) = workers.translate([text], self.target_machine, flags=self.flags, log=logs.append)
        return Object(interface, text, logs[0], code, link([code], self.relocations))

    def needs(self) -> str:
        """What its code needs of a CPU, in words for a header."""
        return ""

    def describe(self, built: Object) -> None:
        """Tell the user about an object that is about to be written."""
