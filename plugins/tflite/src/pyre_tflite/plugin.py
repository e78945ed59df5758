"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_importers() -> list[Entry]:
    return [Entry(".tflite", "pyre_tflite.importer:imported", "TFLite models")]
