"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_targets() -> list[Entry]:
    return [
        Entry(
            "riscv32",
            "pyre_riscv.target:Riscv32",
            "32-bit RISC-V microcontrollers, with or without an FPU and vectors",
            needs="llvmlite",
        )
    ]
