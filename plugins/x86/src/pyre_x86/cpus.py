"""x86-64 CPUs and their features, under LLVM's names."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pyre import Error
from pyre.diagnostics import suggest
from pyre.system import cache_sizes, runs_here
from pyre_x86 import cpuid

# The features that generated code may use, each with those that it builds on.
FEATURES = {
    "sse3": "",
    "ssse3": "sse3",
    "sse4.1": "ssse3",
    "sse4.2": "sse4.1",
    "popcnt": "",
    "avx": "sse4.2",
    "f16c": "avx",
    "fma": "avx",
    "avx2": "avx",
    "bmi": "",
    "bmi2": "",
    "lzcnt": "",
    "avxvnni": "avx2",
    "avx512f": "avx2 fma f16c",
    "avx512cd": "avx512f",
    "avx512dq": "avx512f",
    "avx512bw": "avx512f",
    "avx512vl": "avx512f",
    "avx512vnni": "avx512f",
    "avx512vbmi": "avx512bw",
}


def with_foundations(features: Iterable[str]) -> frozenset[str]:
    return frozenset(found for name in features for found in (name, *with_foundations(FEATURES[name].split())))


@dataclass(frozen=True)
class Cpu:
    name: str
    features: frozenset[str]
    l1_kib: int = 32
    l2_kib: int = 256
    follows_streams: bool = False  # recent cores that have not been measured may too

    @property
    def is_generic(self) -> bool:
        return self.name.startswith("x86-64")

    def changed(self, changes: str) -> Cpu:
        """With changes such as `+fma,-avx512f`."""
        features = self.features
        for change in filter(None, changes.replace(" ", "").split(",")):
            name = change[1:]
            if change[0] not in "+-" or name not in FEATURES:
                known = f"each is + or - and one of {', '.join(FEATURES)}"
                raise Error(f"unknown x86 feature '{change}': {known}{suggest(name, FEATURES)}")
            kept = frozenset(feature for feature in features if name not in with_foundations([feature]))
            features = features | with_foundations([name]) if change[0] == "+" else kept
        return replace(self, features=features)


_V2 = "sse4.2 popcnt"
_V3 = f"{_V2} avx2 fma f16c bmi bmi2 lzcnt"
_V4 = f"{_V3} avx512cd avx512dq avx512bw avx512vl"
_ICE_LAKE = f"{_V4} avx512vnni avx512vbmi"
# Names, features, and the other fields of a `Cpu`.
_ROWS: list[tuple[Any, ...]] = [
    ("x86-64 k8", "", 32, 256),
    ("core2", "ssse3", 32, 256),
    ("x86-64-v2 nehalem westmere silvermont goldmont tremont", _V2, 32, 256),
    ("sandybridge", f"{_V2} avx", 32, 256),
    ("ivybridge", f"{_V2} f16c", 32, 256),
    ("x86-64-v3 haswell broadwell skylake", _V3, 32, 256),
    ("znver1 znver2 znver3", _V3, 32, 512),
    ("alderlake raptorlake meteorlake arrowlake lunarlake sierraforest", f"{_V3} avxvnni", 32, 1280),
    ("x86-64-v4 skylake-avx512", _V4, 32, 1024),
    ("cascadelake cooperlake", f"{_V4} avx512vnni", 32, 1024),
    ("icelake-server tigerlake", _ICE_LAKE, 48, 1280),
    ("icelake-client rocketlake", _ICE_LAKE, 48, 512),
    ("sapphirerapids emeraldrapids graniterapids", f"{_ICE_LAKE} avxvnni", 48, 2048),
    ("znver4", _ICE_LAKE, 32, 1024, True),
    ("znver5", f"{_ICE_LAKE} avxvnni", 48, 1024, True),
]
CPUS = {
    name: Cpu(name, with_foundations(features.split()), *numbers)
    for names, features, *numbers in _ROWS
    for name in names.split()
}


@cache
def host() -> Cpu:
    """This machine's CPU, with the features that it reports: a virtual machine may hide some of its model's."""
    present = cpuid.features()
    usable = frozenset(name for name in present if with_foundations([name]) <= present)
    alike = [cpu for cpu in CPUS.values() if cpu.features <= usable and cpu.name.startswith("znver") <= cpuid.is_amd()]
    nearest = max(alike, key=lambda cpu: (len(cpu.features), cpu.name.startswith("znver"), not cpu.is_generic))
    cpu = replace(nearest, features=usable)
    l1, l2 = (size >> 10 for size in cache_sizes())
    return replace(cpu, l1_kib=l1, l2_kib=l2) if 16 <= l1 <= l2 <= 4096 else cpu


def find(name: str) -> Cpu:
    if name in ("host", "native"):
        return host() if runs_here("x86_64") else CPUS["x86-64-v3"]
    if name not in CPUS:
        raise Error(f"unknown x86 CPU '{name}': it is host or one of {', '.join(sorted(CPUS))}{suggest(name, CPUS)}")
    return CPUS[name]


def describe(features: Iterable[str]) -> str:
    """Features by their usual names: `AVX-512 (avx512bw, avx512f), FMA`."""
    wide = sorted(name for name in features if name.startswith("avx512"))
    others = sorted(name.upper() for name in features if name not in wide)
    return ", ".join([f"AVX-512 ({', '.join(wide)})"] * bool(wide) + others)
