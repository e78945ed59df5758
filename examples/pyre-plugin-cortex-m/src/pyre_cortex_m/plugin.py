"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_targets() -> list[Entry]:
    return [Entry("cortex-m", "pyre_cortex_m.target:CortexM", "Arm Cortex-M0+, M3, M4, M7 and M33")]
