"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [
        Entry("func", "pyre_std.func:func", "Functions and calls"),
        Entry("arith", "pyre_std.arith:arith", "Arithmetic on integers and floats"),
        Entry("math", "pyre_std.math:math", "Elementary functions"),
        Entry("complex", "pyre_std.complex:complex", "Complex numbers"),
        Entry("tensor", "pyre_std.tensor:tensor", "Making, slicing and reshaping tensors"),
        Entry("linalg", "pyre_std.linalg:linalg", "Loop nests over tensors"),
        Entry("scf", "pyre_std.scf:scf", "Structured loops and branches"),
    ]
