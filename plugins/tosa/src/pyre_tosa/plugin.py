"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [Entry("tosa", "pyre_tosa.ops:tosa", "The Tensor Operator Set Architecture, version 1.0")]
