"""What targets for 32-bit microcontrollers share: their passes, their object, and an emulator to run it."""

from pyre_llvm.bare.emulator import Core
from pyre_llvm.bare.qemu import Qemu
from pyre_llvm.bare.target import BareMetalOptions, BareMetalTarget, Emulated
from pyre_llvm.objects.linker import Relocation

__all__ = ["BareMetalOptions", "BareMetalTarget", "Core", "Emulated", "Qemu", "Relocation"]
