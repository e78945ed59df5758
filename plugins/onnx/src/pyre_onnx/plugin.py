"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_importers() -> list[Entry]:
    return [
        Entry(".onnx", "pyre_onnx.models:from_file", "ONNX models"),
        Entry("onnx.ModelProto", "pyre_onnx.models:from_model", "ONNX models in memory"),
    ]
