"""Asks the CPU for its features. /proc/cpuinfo would describe the host of an emulator, and LLVM is slow to load."""

from __future__ import annotations

import ctypes
from collections.abc import Collection

from pyre_llvm.host import load_code

# void cpuid(uint32_t registers[4]), which reads eax and ecx from there; then uint32_t xgetbv(), for register 0.
# The address is in rdx, which is the second or the third argument, by the system.
_CPUID = bytes.fromhex("4989d0 53 418b00 418b4808 0fa2 418900 41895804 41894808 4189500c 5b c3")
_XGETBV = bytes.fromhex("31c9 0f01d0 c3")
_CODE = _CPUID + _XGETBV
_EAX, _EBX, _ECX = range(3)
_BITS = {  # by the leaf, the subleaf and the register
    (1, 0, _ECX): {"sse3": 0, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20, "popcnt": 23, "avx": 28, "f16c": 29},
    (7, 0, _EBX): {
        "bmi": 3,
        "avx2": 5,
        "bmi2": 8,
        "avx512f": 16,
        "avx512dq": 17,
        "avx512cd": 28,
        "avx512bw": 30,
        "avx512vl": 31,
    },
    (7, 0, _ECX): {"avx512vbmi": 1, "avx512vnni": 11},
    (7, 1, _EAX): {"avxvnni": 4},
    (0x80000001, 0, _ECX): {"lzcnt": 5},
}
_HAS_XGETBV = 1 << 27
_SAVED_STATE = {"avx": 0b110, "avx512f": 0b11100110}  # the registers that the system must save for them


def _cpuid(leaf: int, subleaf: int = 0) -> list[int]:
    """The four registers; zeros for a leaf past the last of its range."""
    if leaf & 0xFFFF and leaf > _cpuid(leaf & ~0xFFFF)[_EAX]:
        return [0] * 4
    registers = (ctypes.c_uint32 * 4)(leaf, 0, subleaf, 0)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(load_code(_CODE))(None, registers, registers)
    return list(registers)


def is_amd() -> bool:
    return _cpuid(0)[_EBX].to_bytes(4, "little") == b"Auth"


def features() -> set[str]:
    found = set()
    for (leaf, subleaf, register), bits in _BITS.items():
        word = _cpuid(leaf, subleaf)[register]
        found |= {name for name, bit in bits.items() if word >> bit & 1}
    saved = ctypes.CFUNCTYPE(ctypes.c_uint32)(load_code(_CODE) + len(_CPUID))() if _cpuid(1)[_ECX] & _HAS_XGETBV else 0
    return found - {name for name, needed in _SAVED_STATE.items() if saved & needed != needed}


def test_for(needed: Collection[str]) -> str:
    """The same questions in LLVM IR, for a C program. Without an assembler, the code above is given as data."""

    def routine(head: str, code: bytes) -> str:
        data = "".join(f"\\{byte:02x}" for byte in code)
        return f'define internal {head} naked noinline #1 prologue [{len(code)} x i8] c"{data}" {{ unreachable }}'

    lines = [routine("void @.cpuid(ptr, ptr, ptr)", _CPUID), routine("i32 @.xgetbv()", _XGETBV)]
    lines += ["define internal i1 @.cpu_test() #1 {", "%at = alloca <4 x i32>"]

    def ask(leaf: int, subleaf: int, register: int) -> str:
        n = len(lines)
        lines.append(f"store <4 x i32> <i32 {leaf}, i32 0, i32 {subleaf}, i32 0>, ptr %at")
        lines.append("call void @.cpuid(ptr null, ptr %at, ptr %at)")
        lines.append(f"%all{n} = load <4 x i32>, ptr %at")
        return f"extractelement <4 x i32> %all{n}, i32 {register}"

    def require(word: str, mask: int, least: int) -> None:
        n = len(lines)
        lines.extend([f"%word{n} = {word}", f"%bits{n} = and i32 %word{n}, {mask}"])
        lines.extend([f"%has{n} = icmp uge i32 %bits{n}, {least}", f"br i1 %has{n}, label %next{n}, label %no"])
        lines.append(f"next{n}:")

    for (leaf, subleaf, register), bits in _BITS.items():
        if mask := sum(1 << bit for name, bit in bits.items() if name in needed):
            require(ask(leaf & ~0xFFFF, 0, _EAX), -1, leaf)
            require(ask(leaf, subleaf, register), mask, mask)
    if saved := max((state for name, state in _SAVED_STATE.items() if name in needed), default=0):
        require(ask(1, 0, _ECX), _HAS_XGETBV, _HAS_XGETBV)
        require("call i32 @.xgetbv()", saved, saved)
    return "\n".join([*lines, "ret i1 true", "no:", "ret i1 false", "}"])
