"""The target `x86`."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any, Literal

from pyre import Error
from pyre.target import check_form
from pyre_codegen.machine import Machine
from pyre_llvm.host import HostOptions, HostTarget
from pyre_x86 import cpuid, cpus
from pyre_x86.intrinsics import dots_for, rules_for

# By the feature that brings them.
_NATIVE = {"fma": "fma", "sse4.1": "floor ceil trunc roundeven", "f16c": "f16"}
_TRIPLE = "x86_64-unknown-linux-gnu"


@dataclass(frozen=True)
class X86Options(HostOptions):
    cpu: str = "host"
    features: str = ""  # changes to the CPU's, such as "-avx512f"
    schedule: Literal["cpu", "avx512", "avx2", "sse2"] = "cpu"  # any runs on any CPU, but only its own is fast


def _relative(image: bytearray, place: int, target: int) -> None:
    struct.pack_into("<i", image, place, target - place)


class X86(HostTarget):
    name, architecture = "x86", "x86_64"
    Options = X86Options
    relocations = {2: _relative, 4: _relative}  # R_X86_64_PC32 and R_X86_64_PLT32
    float_mode = "fpenv", 256
    # The schedules interleave chains of instructions, and LLVM's scheduler would part them again to save registers.
    flags = "-enable-misched=false"
    pause = "call void @llvm.x86.sse2.pause()"

    def __init__(self, options: X86Options) -> None:
        self.cpu = cpus.find(options.cpu).changed(options.features)
        super().__init__(options, _machine(self.cpu, options.schedule))
        self.rules = {**self.rules, **rules_for(self.cpu.features)}
        self.target_machine = {
            "triple": _TRIPLE,
            "cpu": "x86-64",
            "reloc": "pic",
            "codemodel": "small",
        }
        # The CPU's name would turn on features that are not checked for, so it only tunes.
        attributes = {
            "target-features": ",".join(f"+{name}" for name in sorted(self.cpu.features)),
            "tune-cpu": "generic" if self.cpu.is_generic else self.cpu.name,
            "prefer-vector-width": "512",
            "min-legal-vector-width": "512",
        }
        self.attributes = " ".join(f'"{key}"="{value}"' for key, value in attributes.items())

    def needs(self) -> str:
        features = " ".join(sorted(self.cpu.features))
        return f"Compiled for {self.cpu.name}. It needs these features of a CPU: {features}"

    def cpu_test(self) -> str:
        return cpuid.test_for(self.cpu.features)

    def requirements(self) -> dict[str, Any]:
        return {"cpu": self.cpu.name, "features": sorted(self.cpu.features)}

    def check(self, requirements: dict[str, Any]) -> None:
        check_form(requirements, {"cpu": str, "features": [str]}, "metadata.requires")
        if missing := set(requirements["features"]) - cpus.host().features:
            raise Error(
                f"this program is compiled for {requirements['cpu']} and needs {cpus.describe(missing)},"
                " which this CPU lacks; compile it again without --cpu, or for an older one"
            )


def _machine(cpu: cpus.Cpu, schedule: str) -> Machine:
    has = cpu.features
    if schedule == "cpu":
        schedule = "avx512" if "avx512f" in has else "avx2" if "avx" in has else "sse2"
    native = {op for feature, ops in _NATIVE.items() if feature in has for op in ops.split()}
    native |= {name.removeprefix("kernel.") for name in rules_for(has) if name.startswith("kernel.")}
    return Machine(
        vector_bytes={"avx512": 64, "avx2": 32, "sse2": 16}[schedule],
        registers=32 if schedule == "avx512" else 16,
        masked_bits=8 if {"avx512bw", "avx512vl"} <= has else 32 if "avx" in has else 0,
        l1_bytes=cpu.l1_kib << 10,
        l2_bytes=cpu.l2_kib << 10,
        line_bytes=64,
        follows_streams=cpu.follows_streams,
        native=frozenset({"sqrt", *native}),
        dots=dots_for(has),
    )
