"""The target `riscv32`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pyre import Error
from pyre.ir import IntegerType, Type, i32, i64
from pyre.target import check_form
from pyre_codegen.machine import VectorUnit
from pyre_codegen.soft import divide, multiply
from pyre_llvm.bare import BareMetalOptions, BareMetalTarget, Core, Qemu
from pyre_riscv import cpus, qemu
from pyre_riscv.relocations import RELOCATIONS

_u32 = IntegerType(32, "u")
_IN_UNICORN = frozenset("emafdc")
_FPU_ON = 1 << 13  # in mstatus

Helpers = dict[str, tuple[Sequence[Type], Callable[..., Any]]]
_WITHOUT_M: Helpers = {
    "__mulsi3": ((i32, i32), multiply),
    "__muldi3": ((i64, i64), multiply),
    "__divsi3": ((i32, i32), lambda a, b: divide(a, b)[0]),
    "__modsi3": ((i32, i32), lambda a, b: divide(a, b)[1]),
    "__udivsi3": ((_u32, _u32), lambda a, b: divide(a, b)[0]),
    "__umodsi3": ((_u32, _u32), lambda a, b: divide(a, b)[1]),
}


@dataclass(frozen=True)
class RiscvOptions(BareMetalOptions):
    cpu: str = "generic-rv32"
    features: str = "+m"  # changes to the CPU's; "" with generic-rv32 is rv32i
    abi: str = "ilp32"
    triple: str = "riscv32-unknown-none-elf"


class Riscv32(BareMetalTarget):
    name = "riscv32"
    Options = RiscvOptions
    relocations = RELOCATIONS
    # With vectors, that optimization aborts on a function that sets the floating-point mode.
    flags = f"{BareMetalTarget.flags} -riscv-disable-frm-insert-opt"

    def __init__(self, options: RiscvOptions) -> None:
        is_embedded = options.abi == "ilp32e"  # code for 16 registers runs on a core with 32 too
        self.features = has = cpus.features_of(options.cpu, options.features + ",+e" * is_embedded)
        # Operands of eight registers would leave room for one total.
        unit = VectorUnit(bytes=cpus.vector_bits(has) // 8, registers=32, group=4, floats="zve32f" in has)
        cpus.check_abi(options.abi, has)
        cpus.check_triple(options.triple)
        super().__init__(
            options,
            registers=12 if is_embedded else 28,  # all but zero, sp, gp and tp
            floats=[type for feature, type in (("f", "f32"), ("d", "f64")) if feature in has],
            vector_unit=unit if unit.bytes else None,
            triple=options.triple,
            cpu="generic-rv32",  # another name would bring back the features that were dropped
            features=",".join(f"+{name}" for name in sorted(has)),
            abiname=options.abi,
        )
        self.float_mode = ("fpenv", 32) if "f" in has else None
        self.stack_alignment = 4 if is_embedded else 16
        self.helpers = {} if "m" in has else _WITHOUT_M

    def needs(self) -> str:
        base, extensions = cpus.isa(self.features & {"e"}), " ".join(sorted(self.features - {"e"})) or "none"
        return f"Compiled for {base} with the ABI {self.options.abi}. The extensions that it needs: {extensions}"

    def requirements(self) -> list[str]:
        return sorted(self.features)

    def qemu(self, requirements: list[str]) -> Qemu | None:
        check_form(requirements, [str], "metadata.requires")
        if unknown := sorted(set(requirements) - cpus.FEATURES.keys()):
            raise Error(f"the emulators lack {', '.join(unknown)}")
        return None if _IN_UNICORN.issuperset(requirements) else qemu.running(requirements)

    def core(self, requirements: list[str]) -> Core:
        from unicorn import UC_ARCH_RISCV, UC_MODE_RISCV32
        from unicorn import riscv_const as names

        return Core(
            architecture=UC_ARCH_RISCV,
            mode=UC_MODE_RISCV32,
            arguments=range(names.UC_RISCV_REG_A0, names.UC_RISCV_REG_A0 + cpus.argument_registers(requirements)),
            stack_pointer=names.UC_RISCV_REG_SP,
            return_address=names.UC_RISCV_REG_RA,
            program_counter=names.UC_RISCV_REG_PC,
            instruction_size=lambda code: 4 if code[0] & 3 == 3 else 2,
            prepare=lambda cpu: cpu.reg_write(names.UC_RISCV_REG_MSTATUS, _FPU_ON),
        )
