from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_targets() -> list[Entry]:
    return [Entry("convlib", "pyre_convlib.target:ConvLib", "Int8 convolutions in C, and the rest on riscv32")]
