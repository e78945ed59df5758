"""Prints src/pyre_spirv/grammar.txt, from Khronos's grammar as Debian's spirv-headers installs it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HEADERS = Path("/usr/include/spirv/unified1")
ENUMERATIONS = """AddressingModel BuiltIn Capability Decoration ExecutionMode ExecutionModel FPFastMathMode
    FPRoundingMode FunctionControl GroupOperation LoopControl MemoryAccess MemoryModel MemorySemantics
    PackedVectorFormat Scope SelectionControl StorageClass"""
VENDORS = re.compile(r"(INTEL|NV|NVX|AMD|GOOGLE|ARM)$")


def row(name: str, number: int | str, entry: dict[str, Any]) -> str:
    version = entry.get("version", "None" if "extensions" in entry else "1.0")
    words = [name, str(int(str(number), 0))]
    words += [] if version == "1.0" else ["extension" if version == "None" else f"v{version}"]
    words += [*entry.get("capabilities", ()), *entry.get("extensions", ())]
    return " ".join([*words, *(f"+{parameter['kind']}" for parameter in entry.get("parameters", ()))])


def lines() -> Iterator[str]:
    core, glsl = (
        json.loads((HEADERS / f"{name}.grammar.json").read_text()) for name in ("spirv.core", "extinst.glsl.std.450")
    )
    yield "# Written by tools/write_grammar.py; grammar.py says how to read it."
    yield "[Op]"
    yield from (row(i["opname"][2:], i["opcode"], i) for i in core["instructions"] if not VENDORS.search(i["opname"]))
    yield "[GL]"
    yield from (row(i["opname"], i["opcode"], i) for i in glsl["instructions"])
    for kind in core["operand_kinds"]:
        if kind["kind"] in ENUMERATIONS.split():
            yield f"[{kind['kind']}{' bits' * (kind['category'] == 'BitEnum')}]"
            for entry in kind["enumerants"]:
                if kind["kind"] == "Capability" or not VENDORS.search(entry["enumerant"]):
                    yield row(entry["enumerant"], entry["value"], entry)


if __name__ == "__main__":
    print(*lines(), sep="\n")
