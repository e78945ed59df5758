"""Loops and vectors for a planned function, written in their final form through an `Emitter`."""

from pyre_codegen.schedule.emitter import POINTER, Emitter, Mask, Register, Registers
from pyre_codegen.schedule.functions import Needs, Scheduler
from pyre_codegen.schedule.profiler import Profiler
from pyre_codegen.schedule.size_table import Condition, SizeFacts, read_size

__all__ = [
    "POINTER",
    "Condition",
    "Emitter",
    "Mask",
    "Needs",
    "Profiler",
    "Register",
    "Registers",
    "Scheduler",
    "SizeFacts",
    "read_size",
]
