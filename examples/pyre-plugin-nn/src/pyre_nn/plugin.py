"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, Extension, Lowering, hookimpl


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [Entry("nn", "pyre_nn.ops:nn", "Activation functions")]


@hookimpl
def pyre_passes() -> list[Entry]:
    return [
        Entry("nn-to-linalg", "pyre_nn.passes:to_linalg", "Lower nn to linalg"),
        Entry("nn-reciprocals", "pyre_nn.passes:reciprocals", "Multiply instead of dividing by a constant"),
    ]


@hookimpl
def pyre_lowerings() -> list[Lowering]:
    return [Lowering("nn", into={"arith", "linalg", "tensor"}, pipeline="nn-to-linalg")]


@hookimpl
def pyre_extensions() -> list[Extension]:
    return [Extension("before-fusion", "nn-reciprocals")]
