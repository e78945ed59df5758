"""What generated code must know of each system, and which system and architecture this is."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

NAME = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}


def _architecture() -> str:
    """That of this Python, which may be emulated, or narrower than its machine."""
    if sys.platform == "win32":
        name = "arm64" if "(ARM64)" in sys.version else "amd64"
    else:
        name = os.uname().machine
    return _ALIASES.get(name, name) if sys.maxsize > 1 << 32 else f"32-bit {name}"


ARCHITECTURE = _architecture()


@dataclass(frozen=True, kw_only=True)
class Abi:
    """Code that Pyre links itself is ELF with Linux's calling convention on all systems. Objects are native."""

    title: str
    triples: Mapping[str, str]  # what follows the architecture: a pattern for its spellings, and the one for LLVM
    files: tuple[str, ...]  # that define the functions `@os.*`
    constants: Mapping[str, int] = field(default_factory=dict)  # for those
    conventions: Mapping[str, str] = field(default_factory=dict)  # of its libraries, by architecture, if not Linux's
    elf_attributes: str = ""  # of every function that Pyre links, in LLVM's syntax
    object_attributes: str = ""  # and of every function in an object
    archives: bool = True  # whether its linker reads GNU's static libraries
    export: str = ""  # marks what a shared library offers
    suffixes: tuple[str, ...]  # that one may have, the usual one first
    link_flags: tuple[str, ...]  # with which a C compiler makes one that is called `{}`
    cross_compiler: str = ""  # the usual name of a C compiler for it and the architecture `{}`

    def functions(self) -> str:
        """As LLVM IR."""
        text = "\n".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in self.files)
        for name, value in self.constants.items():
            text = text.replace(f"${name}", str(value))
        return text


_FRAMES = '"frame-pointer"="non-leaf"'  # Apple wants x29 to point at a frame record at all times
ABIS = {
    "linux": Abi(
        title="Linux",
        triples={r"(\w+-)?linux(-gnu|-musl)?": "unknown-linux-gnu"},
        files=("posix.ll", "linux.ll"),
        constants={"MAP_ANONYMOUS": 0x20, "MADV_HUGEPAGE": 14, "CLOCK_MONOTONIC": 1},
        suffixes=(".so",),
        link_flags=("-shared", "-pthread"),
        cross_compiler="{}-linux-gnu-gcc",
    ),
    "macos": Abi(
        title="macOS",
        triples={r"apple-(darwin|macosx?)[\d.]*": "apple-macosx11.0"},
        files=("posix.ll", "macos.ll"),
        constants={"MAP_ANONYMOUS": 0x1000, "MADV_HUGEPAGE": 0, "CLOCK_MONOTONIC": 6},
        elf_attributes=_FRAMES,
        object_attributes=_FRAMES,
        archives=False,
        suffixes=(".dylib", ".so"),
        link_flags=("-dynamiclib", "-Xlinker", "-install_name", "-Xlinker", "@rpath/{}"),
    ),
    "windows": Abi(
        title="Windows",
        triples={r"(\w+-)?windows(-msvc[\d.]*)?": "pc-windows-msvc", r"\w+-(windows-gnu|mingw32)": "w64-windows-gnu"},
        files=("windows.ll",),
        conventions={"x86_64": "win64cc"},
        # The system may overwrite what lies below the stack pointer, and a stack grows only a page at a time.
        elf_attributes='noredzone "probe-stack"="inline-asm"',
        object_attributes="uwtable",
        export="dllexport",
        suffixes=(".dll",),
        link_flags=("-shared",),
        cross_compiler="{}-w64-mingw32-gcc",
    ),
}


class Platform(NamedTuple):
    """A system and an architecture, which need not be ones that Pyre knows."""

    system: str
    architecture: str
    triple: str = ""  # of its objects

    def __str__(self) -> str:
        return f"{ABIS[self.system].title if self.system in ABIS else self.system} on {self.architecture}"

    @staticmethod
    def of(triple: str) -> Platform | None:
        first, _, rest = triple.partition("-")
        architecture = _ALIASES.get(first, first)
        for name, abi in ABIS.items():
            for pattern, spelling in abi.triples.items():
                if re.fullmatch(pattern, rest):
                    return Platform(name, architecture, f"{architecture}-{spelling}")
        return None

    @staticmethod
    def usual(system: str, architecture: str) -> Platform:
        return Platform(system, architecture, f"{architecture}-{next(iter(ABIS[system].triples.values()))}")

    @property
    def is_here(self) -> bool:
        return self[:2] == HERE[:2]

    @property
    def has_been_run(self) -> bool:
        """Whether Pyre's tests have, if only in an emulator. docs/limits.md has the details."""
        return self.system == "linux" or self[:2] == ("windows", "x86_64")


HERE = Platform(NAME, ARCHITECTURE)


def runs_here(architecture: str) -> bool:
    """Whether this process can run code for an architecture."""
    return architecture == HERE.architecture and HERE.system in ABIS
