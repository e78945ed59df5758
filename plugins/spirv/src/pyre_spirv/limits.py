"""What the code generator may assume of a device."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from pyre import Error
from pyre.diagnostics import suggest

ALIGNMENT = 256  # bytes: the most that any device asks of a binding's offset
FLOAT_WIDTHS = (16, 32, 64)

# The SPIR-V capability behind each feature.
FEATURES = {
    "int64": "Int64",
    "float64": "Float64",
    "float16": "Float16",
    "storage8": "StorageBuffer8BitAccess",
    "storage16": "StorageBuffer16BitAccess",
    "subgroups": "GroupNonUniformArithmetic",
    "float-controls": "SignedZeroInfNanPreserve",
    "round-to-even": "RoundingModeRTE",
    "denormals": "DenormPreserve",
    "long-loops": None,  # lavapipe lacks it: it silently leaves all loops after 65,535 trips
}


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


@dataclass(frozen=True)
class Limits:
    """The default sizes are those that every Vulkan device has."""

    invocations: int = 128  # in a workgroup, all along x
    shared_bytes: int = 16384
    bindings: int = 4
    binding_bytes: int = 1 << 27
    buffer_bytes: int = 1 << 30  # a power of two, as is `binding_bytes`
    features: frozenset[str] = frozenset(FEATURES)
    # Each row has a feature, and widths for which the device can set its execution mode only together.
    float_controls: tuple[tuple[str, tuple[int, ...]], ...] = (
        *(("float-controls", (width,)) for width in FLOAT_WIDTHS),
        ("round-to-even", FLOAT_WIDTHS),
        ("denormals", (16,)),
    )

    def float_modes(self, widths: Collection[int]) -> list[tuple[str, int]]:
        """The execution modes, each with its width, that make floats of these widths as exact as the device can."""
        return [
            (mode, width)
            for feature, together in self.float_controls
            if feature in self.features and (mode := FEATURES[feature]) and any(each in widths for each in together)
            for width in together
        ]

    def without(self, changes: str) -> Limits:
        """`changes` is like "-int64,-subgroups"."""
        choices = {f"-{feature}": {feature} for feature in FEATURES}
        choices["-float-controls"] |= {"round-to-even", "denormals"}  # one extension has all three
        given = [change.strip() for change in changes.split(",") if change]
        for change in given:
            if change not in choices:
                raise Error(
                    f"the option 'features' takes {', '.join(choices)}, not '{change}'{suggest(change, choices)}"
                )
        return replace(self, features=self.features.difference(*(choices[change] for change in given)))
