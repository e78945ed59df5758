"""The rules for the default domain. An operator that has none here is built from its function body."""

from pyre_onnx.ops import convolutions, elementwise, normalizations, pools, random, resizing, sampling, shapes, signals
