"""The CPUs, extensions, ABIs and triples that the target knows. LLVM would abort on a name that it does not."""

from __future__ import annotations

import re
from collections.abc import Collection, Set

from pyre.diagnostics import Error, suggest

# Each extension, with those that it needs.
FEATURES = {"m": "", "a": "", "f": "", "d": "f", "c": "", "zba": "", "zbb": "", "zbs": ""}
CPUS = {
    "generic-rv32": "",
    "rocket-rv32": "",
    "sifive-e20": "m c",
    "sifive-e21": "m a c",
    "sifive-e24": "m a f c",
    "sifive-e31": "m a c",
    "sifive-e34": "m a f c",
    "sifive-e76": "m a f c",
}
ABIS = {"ilp32": "", "ilp32f": "f", "ilp32d": "d"}  # with the extension whose registers each passes floats in
_TRIPLE = re.compile(r"riscv32(-(unknown|pc|none))?(-(unknown|none|linux))?(-(elf|gnu|musl))?")


def features_of(cpu: str, changes: str) -> frozenset[str]:
    """The CPU's extensions, changed by a list such as `+m,-c`."""
    _check("CPU", cpu, CPUS)
    features = set(CPUS[cpu].split())
    for change in filter(None, map(str.strip, changes.split(","))):
        sign, name = change[0], change[1:]
        if sign not in "+-":
            raise Error(f"the feature '{change}' needs a + or a - in front, as in +m,+c")
        _check("feature", name, FEATURES)
        if sign == "+":
            features |= {name, *FEATURES[name].split()}
        else:
            features = {other for other in features if name not in (other, FEATURES[other])}
    return frozenset(features)


def check_abi(abi: str, features: Set[str]) -> None:
    _check("ABI", abi, ABIS)
    if ABIS[abi] and ABIS[abi] not in features:
        raise Error(f"the ABI {abi} needs float registers, which {isa(features)} lacks; add +{ABIS[abi]} or use ilp32")


def check_triple(triple: str) -> None:
    if not _TRIPLE.fullmatch(triple):
        raise Error(f"the triple '{triple}' is not one for riscv32 and ELF, such as riscv32-unknown-none-elf")


def isa(features: Set[str]) -> str:
    return "rv32i" + "".join("_" * (len(name) > 1) + name for name in FEATURES if name in features)


def _check(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise Error(f"unknown {what} '{name}': riscv32 has {', '.join(known)}{suggest(name, known)}")
