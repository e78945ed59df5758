"""How qemu runs the extensions that unicorn lacks."""

from __future__ import annotations

import struct
from collections.abc import Collection, Sequence

from pyre_llvm.bare import Qemu
from pyre_riscv import cpus

_ELF_MACHINE = 243
_LEAST_VECTOR_BITS = 128  # that qemu has
_RA, _SP, _A0, _A1, _A2, _A7 = 1, 2, 10, 11, 12, 17
_LUI, _ADDI, _JALR, _ECALL = 0x37, 0x13, 0x67, 0x73
_WRITE, _EXIT = 64, 93  # Linux's calls


def running(features: Collection[str]) -> Qemu:
    """Its vector unit has 64-bit elements only if the code may use them."""
    cpu, bits = "rv32,zba=true,zbb=true,zbs=true", cpus.vector_bits(features)
    if bits:
        cpu += f",v=true,vext_spec=v1.0,vlen={max(bits, _LEAST_VECTOR_BITS)},elen={64 if 'v' in features else 32}"
    return Qemu(
        command=("qemu-riscv32", "-cpu", cpu),
        elf_machine=_ELF_MACHINE,
        argument_registers=cpus.argument_registers(features),
        start=_start,
    )


def _start(entry: int, stack: int, arguments: Sequence[int], results: range) -> bytes:
    code = [*_set({_SP: stack, _RA: entry, **dict(enumerate(arguments, _A0))}), _RA << 15 | _RA << 7 | _JALR]
    code += [*_set({_A7: _WRITE, _A0: 1, _A1: results.start, _A2: len(results)}), _ECALL]
    code += [*_set({_A7: _EXIT, _A0: 0}), _ECALL]
    return struct.pack(f"<{len(code)}I", *code)


def _set(registers: dict[int, int]) -> list[int]:
    code = []
    for register, number in registers.items():
        code.append(number + 0x800 & 0xFFFFF000 | register << 7 | _LUI)  # the low part is signed
        code.append((number & 0xFFF) << 20 | register << 15 | register << 7 | _ADDI)
    return code
