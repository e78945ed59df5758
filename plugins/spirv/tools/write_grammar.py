"""Prints src/pyre_spirv/grammar.txt, from Khronos's grammar as Debian's spirv-headers installs it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HEADERS = Path("/usr/include/spirv/unified1")
ENUMERATIONS = """AddressingModel BuiltIn Capability Decoration ExecutionMode ExecutionModel FPFastMathMode
    FPRoundingMode FunctionControl GroupOperation LinkageType LoopControl MemoryAccess MemoryModel MemorySemantics
    PackedVectorFormat Scope SelectionControl StorageClass"""
VENDORS = re.compile(r"(INTEL|NV|NVX|AMD|GOOGLE|ARM)$")
EXTENDED = {"GL": "glsl.std.450", "CL": "opencl.std.100"}
# Rows that are newer than those headers, or that they have corrected since. New enumerations use MLIR's names.
NEWER = {
    "Op": [
        "TypeCooperativeMatrixKHR 4456 extension CooperativeMatrixKHR",
        "CooperativeMatrixLoadKHR 4457 extension CooperativeMatrixKHR",
        "CooperativeMatrixStoreKHR 4458 extension CooperativeMatrixKHR",
        "CooperativeMatrixMulAddKHR 4459 extension CooperativeMatrixKHR",
        "CooperativeMatrixLengthKHR 4460 extension CooperativeMatrixKHR",
        "ConstantCompositeReplicateEXT 4461 extension ReplicatedCompositesEXT",
        "SpecConstantCompositeReplicateEXT 4462 extension ReplicatedCompositesEXT",
    ],
    "Capability": [
        "Groups 18",
        "TensorsARM 4174 extension SPV_ARM_tensors",
        "BFloat16TypeKHR 5116 extension SPV_KHR_bfloat16",
        "BFloat16DotProductKHR 5117 extension BFloat16TypeKHR SPV_KHR_bfloat16",
        "BFloat16CooperativeMatrixKHR 5118 extension BFloat16TypeKHR CooperativeMatrixKHR SPV_KHR_bfloat16",
        "CooperativeMatrixKHR 6022 extension SPV_KHR_cooperative_matrix",
        "ReplicatedCompositesEXT 6024 extension SPV_EXT_replicated_composites",
        "CacheControlsINTEL 6441 extension SPV_INTEL_cache_controls",
    ],
    "CooperativeMatrixLayout": ["RowMajor 0", "ColumnMajor 1"],
    "CooperativeMatrixOperands bits": ["None 0", "ASigned 1", "BSigned 2", "CSigned 4", "ResultSigned 8", "AccSat 16"],
    "CooperativeMatrixUse": ["MatrixA 0", "MatrixB 1", "MatrixAcc 2"],
}


def row(name: str, number: int | str, entry: dict[str, Any]) -> str:
    version = entry.get("version", "None" if "extensions" in entry else "1.0")
    words = [name, str(int(str(number), 0))]
    words += [] if version == "1.0" else ["extension" if version == "None" else f"v{version}"]
    words += [*entry.get("capabilities", ()), *entry.get("extensions", ())]
    return " ".join([*words, *(f"+{parameter['kind']}" for parameter in entry.get("parameters", ()))])


def sections() -> Iterator[tuple[str, list[str]]]:
    def grammar(name: str) -> Any:
        return json.loads((HEADERS / f"{name}.grammar.json").read_text())

    core = grammar("spirv.core")
    yield "Op", [row(i["opname"][2:], i["opcode"], i) for i in core["instructions"] if not VENDORS.search(i["opname"])]
    for section, name in EXTENDED.items():
        yield section, [row(i["opname"], i["opcode"], i) for i in grammar(f"extinst.{name}")["instructions"]]
    for kind in core["operand_kinds"]:
        if kind["kind"] in ENUMERATIONS.split():
            kept = [e for e in kind["enumerants"] if kind["kind"] == "Capability" or not VENDORS.search(e["enumerant"])]
            section = kind["kind"] + " bits" * (kind["category"] == "BitEnum")
            yield section, [row(entry["enumerant"], entry["value"], entry) for entry in kept]


def lines() -> Iterator[str]:
    yield "# Written by tools/write_grammar.py; grammar.py says how to read it."
    found = dict(sections())
    for section in found | NEWER:
        yield f"[{section}]"
        yield from {line.split()[0]: line for line in (*found.get(section, ()), *NEWER.get(section, ()))}.values()


if __name__ == "__main__":
    print(*lines(), sep="\n")
