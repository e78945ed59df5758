"""What the core itself provides, through the hooks that every plugin uses."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [Entry("builtin", "pyre.ir.builtin:builtin", "Modules and casts")]


@hookimpl
def pyre_passes() -> list[Entry]:
    return [
        Entry("canonicalize", "pyre.passes.rewrite:canonicalize", "Fold constants and simplify ops"),
        Entry("cse", "pyre.passes.cse:cse", "Compute equal expressions once"),
        Entry("dce", "pyre.passes.dce:dce", "Remove unused ops and private functions"),
        Entry("symbol-dce", "pyre.passes.dce:symbol_dce", "Remove unused private functions"),
        Entry("inline", "pyre.passes.inline:inline", "Replace calls by the bodies of their functions"),
    ]


@hookimpl
def pyre_targets() -> list[Entry]:
    return [Entry("interpreter", "pyre.runtime.interpreted:Interpreter", "Run each op's numpy semantics")]
