"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [
        Entry("func", "pyre_std.func:func", "Functions and calls"),
    ]
