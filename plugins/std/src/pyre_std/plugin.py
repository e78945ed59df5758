"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [
        Entry("func", "pyre_std.func:func", "Functions and calls"),
        Entry("arith", "pyre_std.arith:arith", "Arithmetic on integers and floats"),
        Entry("math", "pyre_std.math:math", "Elementary functions"),
        Entry("complex", "pyre_std.complex:complex", "Complex numbers"),
    ]
