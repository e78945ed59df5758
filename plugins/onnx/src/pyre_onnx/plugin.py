"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_importers() -> list[Entry]:
    return [
        Entry(".onnx", "pyre_onnx.importer:imported", "ONNX models"),
        Entry("onnx.ModelProto", "pyre_onnx.importer:imported", "ONNX models in memory"),
    ]
