"""What the code generator may assume of a device."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pyre.diagnostics import Error, suggest

ALIGNMENT = 256  # bytes: the most that any device asks of a binding's offset

# The SPIR-V capability behind each feature.
FEATURES = {
    "int64": "Int64",
    "float64": "Float64",
    "storage8": "StorageBuffer8BitAccess",
    "storage16": "StorageBuffer16BitAccess",
    "subgroups": "GroupNonUniformArithmetic",
    "float-controls": "SignedZeroInfNanPreserve",
}


@dataclass(frozen=True)
class Limits:
    """The default sizes are those that every Vulkan device has."""

    invocations: int = 128  # in a workgroup, all along x
    shared_bytes: int = 16384
    bindings: int = 4
    binding_bytes: int = 1 << 27
    features: frozenset[str] = frozenset(FEATURES)

    def without(self, changes: str) -> Limits:
        """`changes` is like "-int64,-subgroups"."""
        choices = {f"-{feature}": feature for feature in FEATURES}
        given = [change.strip() for change in changes.split(",") if change]
        for change in given:
            if change not in choices:
                raise Error(
                    f"the option 'features' takes {', '.join(choices)}, not '{change}'{suggest(change, choices)}"
                )
        return replace(self, features=self.features - {choices[change] for change in given})
