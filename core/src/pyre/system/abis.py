"""What generated code must know of each system, and which system and architecture this is."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

NAME = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)


def _architecture() -> str:
    """That of this Python, which may be emulated, or narrower than its machine."""
    if sys.platform == "win32":
        name = sysconfig.get_platform().removeprefix("win-")
    else:
        from os import uname

        name = uname().machine
    name = {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)
    return name if sys.maxsize > 1 << 32 else f"32-bit {name}"


ARCHITECTURE = _architecture()


@dataclass(frozen=True)
class Abi:
    """Code that Pyre links itself is ELF with Linux's calling convention on all systems, and heeds the rest of this."""

    title: str
    functions_file: str
    constants: Mapping[str, int] = field(default_factory=dict)  # for that file
    attributes: str = ""  # of every function, in LLVM's syntax
    conventions: Mapping[str, str] = field(default_factory=dict)  # of its libraries, by architecture, if not Linux's

    def functions(self) -> str:
        """The functions `@os.*`, as LLVM IR."""
        text = Path(__file__).with_name(self.functions_file).read_text(encoding="utf-8")
        for name, value in self.constants.items():
            text = text.replace(f"${name}", str(value))
        return text


ABIS = {
    "linux": Abi("Linux", "posix.ll", {"MAP_ANONYMOUS": 0x20, "MADV_HUGEPAGE": 14, "CLOCK_MONOTONIC": 1}),
    "macos": Abi(
        "macOS",
        "posix.ll",
        {"MAP_ANONYMOUS": 0x1000, "MADV_HUGEPAGE": 0, "CLOCK_MONOTONIC": 6},
        attributes='"frame-pointer"="non-leaf"',  # Apple wants x29 to point at a frame record at all times
    ),
    "windows": Abi(
        "Windows",
        "windows.ll",
        # The system may overwrite what lies below the stack pointer, and a stack grows only a page at a time.
        attributes='noredzone "probe-stack"="inline-asm"',
        conventions={"x86_64": "win64cc"},
    ),
}


class Question(NamedTuple):
    """How each system is asked for a feature."""

    linux: tuple[int, int]  # a key of `getauxval`, and a bit
    macos: str  # under `hw.optional.arm.`, for `sysctlbyname`
    windows: int  # for `IsProcessorFeaturePresent`


_HWCAP, _HWCAP2 = 16, 26
ARM_FEATURES = {
    "lse": Question((_HWCAP, 8), "FEAT_LSE", 34),
    "fullfp16": Question((_HWCAP, 10), "FEAT_FP16", 67),
    "dotprod": Question((_HWCAP, 20), "FEAT_DotProd", 43),
    "i8mm": Question((_HWCAP2, 13), "FEAT_I8MM", 66),
    "bf16": Question((_HWCAP2, 14), "FEAT_BF16", 68),
}
