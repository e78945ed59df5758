"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_importers() -> list[Entry]:
    return [
        Entry(".pt2", "pyre_torch.importers:from_file", "PyTorch's exported programs"),
        Entry("torch.export.ExportedProgram", "pyre_torch.importers:from_object", "Exported programs in memory"),
    ]
