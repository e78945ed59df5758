"""The CPUs, extensions, ABIs and triples that the target knows. LLVM would abort on a name that it does not."""

from __future__ import annotations

import re
from collections.abc import Collection, Set

from pyre import Error
from pyre.diagnostics import suggest

LENGTHS = {f"zvl{bits}b": bits for bits in (64, 128, 256, 512, 1024)}  # the fewest bits of a vector register
# Each extension, with all those that it needs. LLVM has no code for vector registers of 32 bits.
FEATURES = {
    "e": "",
    "m": "",
    "a": "",
    "f": "",
    "d": "f",
    "c": "",
    "v": "f d zve32x zve32f zvl64b zvl128b",
    "zba": "",
    "zbb": "",
    "zbs": "",
    "zve32x": "zvl64b",
    "zve32f": "f zve32x zvl64b",
    **{name: " ".join(list(LENGTHS)[:i]) for i, name in enumerate(LENGTHS)},
}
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
ABIS = {"ilp32": "", "ilp32f": "f", "ilp32d": "d", "ilp32e": ""}  # with the extension that has its float registers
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
            features = {other for other in features if name not in (other, *FEATURES[other].split())}
    if "zve32x" not in features and (lengths := [name for name in LENGTHS if name in features]):
        if "+zvl" in changes:
            raise Error(f"{lengths[-1]} is the length of vector registers; add +zve32x, +zve32f or +v")
        features -= {*lengths}
    return frozenset(features)


def check_abi(abi: str, features: Set[str]) -> None:
    _check("ABI", abi, ABIS)
    if ABIS[abi] and ABIS[abi] not in features:
        raise Error(f"the ABI {abi} needs float registers, which {isa(features)} lacks; add +{ABIS[abi]} or use ilp32")
    if "e" in features and abi != "ilp32e":
        raise Error(f"{isa(features)} has 16 registers, so it needs the ABI ilp32e")
    if abi == "ilp32e" and (unfit := sorted(features & {"d", "zve32x"})):
        raise Error(f"the ABI ilp32e aligns the stack to 4 bytes, too few for the extension {unfit[0]}")


def argument_registers(features: Collection[str]) -> int:
    return 6 if "e" in features else 8


def vector_bits(features: Collection[str]) -> int:
    return max((bits for name, bits in LENGTHS.items() if name in features), default=0)


def check_triple(triple: str) -> None:
    if not _TRIPLE.fullmatch(triple):
        raise Error(f"the triple '{triple}' is not one for riscv32 and ELF, such as riscv32-unknown-none-elf")


def isa(features: Set[str]) -> str:
    names = "".join("_" * (len(name) > 1) + name for name in FEATURES if name in features)
    return f"rv32{'i' * ('e' not in features)}{names}"


def _check(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise Error(f"unknown {what} '{name}': riscv32 has {', '.join(known)}{suggest(name, known)}")
