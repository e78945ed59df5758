"""The target `cortex-m`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pyre_cortex_m.relocations import RELOCATIONS
from pyre_llvm.bare import BareMetalOptions, BareMetalTarget, Core


@dataclass(frozen=True)
class CortexOptions(BareMetalOptions):
    cpu: Literal["cortex-m3", "cortex-m4", "cortex-m7"] = "cortex-m4"


class CortexM(BareMetalTarget):
    name = "cortex-m"
    Options = CortexOptions
    relocations = RELOCATIONS

    def __init__(self, options: CortexOptions) -> None:
        super().__init__(
            options,
            registers=14,  # all but sp and pc
            triple="thumbv7m-none-eabi" if options.cpu == "cortex-m3" else "thumbv7em-none-eabi",
            cpu=options.cpu,
            features="+soft-float,-fpregs",  # an FPU is optional on these cores
        )

    def requirements(self) -> str:
        return self.options.cpu

    def core(self, requirements: str) -> Core:
        from unicorn import UC_ARCH_ARM, UC_MODE_THUMB
        from unicorn import arm_const as names

        model = getattr(names, f"UC_CPU_ARM_{requirements.upper().replace('-', '_')}")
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
