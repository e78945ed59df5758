"""SPIR-V's binary form."""

from pyre_spirv.binary.reader import deserialize
from pyre_spirv.binary.writer import serialize
