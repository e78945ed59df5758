"""The rules, by family. Importing a module adds its rules to the table."""

from pyre_tflite.ops import (
    activations,
    arithmetic,
    control_flow,
    indexing,
    layout,
    matrices,
    recurrent,
    reductions,
    resizing,
    softmax,
    windows,
)
from pyre_tflite.rules import RULES
