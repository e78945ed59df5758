"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_targets() -> list[Entry]:
    return [Entry("aarch64", "pyre_arm.target:AArch64", "64-bit Arm CPUs, with NEON", needs="llvmlite")]
