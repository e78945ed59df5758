"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_targets() -> list[Entry]:
    return [Entry("x86", "pyre_x86.target:X86", "x86-64 CPUs, tuned for AVX-512 and AVX2", needs="llvmlite")]
