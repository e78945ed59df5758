"""Loops and vectors for a planned function, written in their final form through an `Emitter`."""

from pyre_codegen.schedule.emitter import POINTER, Emitter, Register
from pyre_codegen.schedule.plan import Plan
from pyre_codegen.schedule.weights import Weights
