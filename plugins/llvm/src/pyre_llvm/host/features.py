"""Lets a C program ask the system for the features of its CPU."""

from __future__ import annotations

from collections.abc import Sequence

from pyre import system
from pyre_llvm.ir import syntax


def feature_test(features: Sequence[system.Feature]) -> str:
    """A `cpu_test` that asks the system for each of these."""
    names, lines = [], ["define internal i1 @.cpu_test() #1 {", "  %all0 = or i1 true, true"]
    for i, feature in enumerate(features):
        names += [f"@.feature{i} = private constant {syntax.byte_string(feature.macos.encode() + bytes(1))}"]
        lines += [f"  %has{i} = call i1 @os.has(i64 {feature.linux}, ptr @.feature{i}, i32 {feature.windows})"]
        lines += [f"  %all{i + 1} = and i1 %all{i}, %has{i}"]
    return "\n".join([*names, *lines, f"  ret i1 %all{len(features)}", "}"])
