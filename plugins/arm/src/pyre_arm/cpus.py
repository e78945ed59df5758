"""64-bit Arm CPUs and their features, under LLVM's names."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

from pyre import Error
from pyre.diagnostics import suggest
from pyre.system import Feature, cache_sizes, core_id, runs_here

# Those beyond Armv8.0 that generated code may use.
FEATURES = {
    "dotprod": Feature(linux=20, macos="hw.optional.arm.FEAT_DotProd", windows=43),
    "i8mm": Feature(linux=64 + 13, macos="hw.optional.arm.FEAT_I8MM", windows=66),
    "bf16": Feature(linux=64 + 14, macos="hw.optional.arm.FEAT_BF16", windows=68),
}


@dataclass(frozen=True)
class Cpu:
    name: str
    features: frozenset[str]
    ports: int  # that multiply 128-bit vectors
    latency: int
    l1_kib: int
    l2_kib: int  # one core's share

    def changed(self, changes: str) -> Cpu:
        """With changes such as `+dotprod,-bf16`."""
        features = self.features
        for change in filter(None, changes.replace(" ", "").split(",")):
            sign, name = change[0], change[1:]
            if sign not in "+-" or name not in FEATURES:
                raise Error(f"unknown Arm feature '{change}': each is + or - and one of {', '.join(FEATURES)}")
            features = features | {name} if sign == "+" else features - {name}
        return replace(self, features=features)


_ALL = " ".join(FEATURES)
# Names, each with the maker and the part that its core reports if it can be told by that; then the rest of a `Cpu`.
_ROWS: list[tuple[dict[str, int], str, int, int, int, int]] = [
    ({"generic": 0}, "", 2, 4, 32, 256),
    ({"cortex-a53": 0x41D03}, "", 1, 4, 32, 128),
    ({"cortex-a55": 0x41D05}, "dotprod", 1, 4, 32, 128),
    ({"cortex-a57": 0x41D07, "cortex-a72": 0x41D08, "cortex-a73": 0x41D09}, "", 1, 7, 32, 256),
    ({"cortex-a76": 0x41D0B, "cortex-a77": 0x41D0D, "cortex-a78": 0x41D41}, "dotprod", 2, 4, 64, 512),
    ({"cortex-a78ae": 0x41D42}, "dotprod", 2, 4, 64, 256),
    ({"cortex-a710": 0x41D47, "cortex-a715": 0x41D4D, "cortex-a720": 0x41D81}, _ALL, 2, 4, 32, 512),
    ({"cortex-a725": 0x41D87}, _ALL, 2, 4, 64, 512),
    ({"cortex-x1": 0x41D44}, "dotprod", 4, 4, 64, 1024),
    ({"cortex-x2": 0x41D48, "cortex-x3": 0x41D4E, "cortex-x4": 0x41D82}, _ALL, 4, 4, 64, 1024),
    ({"cortex-x925": 0x41D85}, _ALL, 6, 4, 64, 2048),
    ({"neoverse-n1": 0x41D0C}, "dotprod", 2, 4, 64, 1024),
    ({"neoverse-n2": 0x41D49, "cobalt-100": 0x6DD49, "neoverse-n3": 0x41D8E}, _ALL, 2, 4, 64, 1024),
    ({"neoverse-v1": 0x41D40, "neoverse-v2": 0x41D4F, "grace": 0}, _ALL, 4, 4, 64, 1024),
    ({"neoverse-v3": 0x41D84}, _ALL, 4, 4, 64, 2048),
    ({"ampere1": 0xC0AC3, "ampere1a": 0xC0AC4}, _ALL, 2, 6, 64, 2048),
    ({"oryon-1": 0x51001}, _ALL, 4, 4, 96, 3072),
    ({"apple-m1": 0x61000}, "dotprod", 4, 4, 128, 3072),
    ({"apple-m2": 0, "apple-m3": 0, "apple-m4": 0, "apple-m5": 0}, _ALL, 4, 4, 128, 4096),
]
CPUS = {name: Cpu(name, frozenset(features.split()), *rest) for names, features, *rest in _ROWS for name in names}
_BY_CORE = {core: CPUS[name] for names, *_ in _ROWS for name, core in names.items() if core}


@cache
def host() -> Cpu:
    """This machine's CPU, with the features that it reports: a virtual machine may hide some of its model's."""
    features, (l1, l2) = frozenset(name for name, feature in FEATURES.items() if feature.is_present()), cache_sizes()
    maker, part = core_id()
    cpu = _BY_CORE.get(maker << 12 | part) or _BY_CORE.get(maker << 12) or CPUS["generic"]
    cpu = replace(cpu, features=features)
    return replace(cpu, l1_kib=l1 >> 10, l2_kib=l2 >> 10) if 16 << 10 <= l1 <= l2 <= 4 << 20 else cpu


def find(name: str) -> Cpu:
    if name in ("host", "native"):
        return host() if runs_here("aarch64") else CPUS["generic"]
    if name not in CPUS:
        raise Error(f"unknown Arm CPU '{name}': it is host or one of {', '.join(sorted(CPUS))}{suggest(name, CPUS)}")
    return CPUS[name]
