"""The target `cortex-m`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pyre import Error
from pyre.ir import i16, i32
from pyre_codegen.machine import Dot
from pyre_cortex_m.helpers import HELPERS
from pyre_cortex_m.relocations import RELOCATIONS
from pyre_llvm.bare import BareMetalOptions, BareMetalTarget, Core

SMLAD = Dot(lhs=i16, rhs=i16, depth=2, total=i32, lanes=0, intrinsic="llvm.arm.smlad", widens="llvm.arm.sxtb16")
# The architecture, the registers that most instructions reach, the dot instructions, and whether it may have an FPU.
CPUS = {
    "cortex-m0plus": ("thumbv6m", 8, [], False),
    "cortex-m3": ("thumbv7m", 14, [], False),
    "cortex-m4": ("thumbv7em", 14, [SMLAD], True),
    "cortex-m7": ("thumbv7em", 14, [SMLAD], True),
    "cortex-m33": ("thumbv8m.main", 14, [SMLAD], True),
}


@dataclass(frozen=True)
class CortexOptions(BareMetalOptions):
    cpu: Literal["cortex-m0plus", "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33"] = "cortex-m4"
    abi: Literal["soft", "hard"] = "soft"  # as in -mfloat-abi; with hard, the FPU computes on f32


class CortexM(BareMetalTarget):
    name = "cortex-m"
    Options = CortexOptions
    relocations = RELOCATIONS

    def __init__(self, options: CortexOptions) -> None:
        (architecture, registers, dots, has_fpu), is_hard = CPUS[options.cpu], options.abi == "hard"
        if is_hard and not has_fpu:
            raise Error(f"the ABI hard needs an FPU, which {options.cpu} lacks")
        super().__init__(
            options,
            registers=registers,
            floats=["f32"] if is_hard else [],
            dots=dots,
            triple=f"{architecture}-unknown-none-{'eabihf' if is_hard else 'eabi'}",
            cpu=options.cpu,
            features="-fp64" if is_hard else "+soft-float,-fpregs",
        )
        self.float_mode = ("fpenv", 32) if is_hard else None
        self.helpers = HELPERS if architecture == "thumbv6m" else {}

    def requirements(self) -> str:
        return self.options.cpu

    def core(self, requirements: str) -> Core:
        from unicorn import UC_ARCH_ARM, UC_MODE_THUMB
        from unicorn import arm_const as names

        model = getattr(names, f"UC_CPU_ARM_{requirements.removesuffix('plus').upper().replace('-', '_')}")
        return Core(
            architecture=UC_ARCH_ARM,
            mode=UC_MODE_THUMB,
            arguments=range(names.UC_ARM_REG_R0, names.UC_ARM_REG_R3 + 1),
            stack_pointer=names.UC_ARM_REG_SP,
            return_address=names.UC_ARM_REG_LR,
            program_counter=names.UC_ARM_REG_PC,
            instruction_size=lambda code: 4 if code[1] >= 0xE8 else 2,
            prepare=lambda cpu: cpu.ctl_set_cpu_model(model),
        )
