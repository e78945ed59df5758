"""The target `aarch64`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pyre import Error
from pyre.ir import IntegerType, bf16, f32, i8, i32
from pyre.target import check_form
from pyre_arm import cpus
from pyre_arm.relocations import RELOCATIONS
from pyre_codegen.machine import Dot, Machine
from pyre_llvm.host import HostOptions, HostTarget, feature_test

_TRIPLE = "aarch64-unknown-linux-gnu"
_NEON = "llvm.aarch64.neon"
_U8 = IntegerType(8, "u")
# By the feature that brings them. Of two rows that suit a product, it takes the first.
_DOTS = [
    ("dotprod", Dot(lhs=i8, rhs=i8, depth=4, total=i32, intrinsic=f"{_NEON}.sdot.v4i32.v16i8")),
    ("dotprod", Dot(lhs=_U8, rhs=_U8, depth=4, total=i32, intrinsic=f"{_NEON}.udot.v4i32.v16i8")),
    ("i8mm", Dot(lhs=_U8, rhs=i8, depth=4, total=i32, intrinsic=f"{_NEON}.usdot.v4i32.v16i8")),
    ("bf16", Dot(lhs=bf16, rhs=bf16, depth=2, total=f32, intrinsic=f"{_NEON}.bfdot.v4f32.v8bf16")),
]


@dataclass(frozen=True)
class AArch64Options(HostOptions):
    cpu: str = "host"
    features: str = ""  # changes to the CPU's, such as "-bf16"


class AArch64(HostTarget):
    name = architecture = "aarch64"
    Options = AArch64Options
    relocations = RELOCATIONS
    float_mode = "fpmode", 32
    pause = "call void @llvm.aarch64.isb(i32 15)"  # `yield` takes no time on a core with one thread

    def __init__(self, options: AArch64Options) -> None:
        self.cpu = cpus.find(options.cpu).changed(options.features)
        super().__init__(options, _machine(self.cpu))
        # macOS, Windows and Android keep x18 for themselves.
        self.target_machine = {"triple": _TRIPLE, "features": "+reserve-x18", "reloc": "pic", "codemodel": "small"}
        # The CPU's name would turn on features that are not checked for, so it only tunes.
        features = ",".join(f"+{name}" for name in ("neon", "reserve-x18", *sorted(self.cpu.features)))
        self.attributes = f'"target-features"="{features}" "tune-cpu"="{self.cpu.name}"'

    def needs(self) -> str:
        features = " ".join(["neon", *sorted(self.cpu.features)])
        return f"Compiled for {self.cpu.name}. It needs these features of a CPU: {features}"

    def cpu_test(self) -> str:
        return feature_test([cpus.FEATURES[name] for name in sorted(self.cpu.features)])

    def requirements(self) -> dict[str, Any]:
        return {"cpu": self.cpu.name, "features": sorted(self.cpu.features)}

    def check(self, requirements: Any) -> None:
        check_form(requirements, {"cpu": str, "features": [str]}, "metadata.requires")
        if missing := sorted(set(requirements["features"]) - cpus.host().features):
            raise Error(
                f"this program is compiled for {requirements['cpu']} and needs {', '.join(missing)},"
                " which this CPU lacks; compile it again without --cpu, or for an older one"
            )


def _machine(cpu: cpus.Cpu) -> Machine:
    return Machine(
        vector_bytes=16,
        registers=32,
        ports=cpu.ports,
        latency=cpu.latency,
        l1_bytes=cpu.l1_kib << 10,
        l2_bytes=cpu.l2_kib << 10,
        line_bytes=64,
        lane_factors=True,
        saturates=True,
        native=frozenset({"fma", "sqrt", "floor", "ceil", "trunc", "roundeven", "f16"}),
        dots=tuple(dot for feature, dot in _DOTS if feature in cpu.features),
    )
