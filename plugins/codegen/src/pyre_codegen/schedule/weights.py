"""The names by which the target spirv still takes the store of weights."""

from pyre.target.convention import is_variant as is_variant
from pyre_codegen.buffers import WeightStore

RUN, Weights = "weights", WeightStore
