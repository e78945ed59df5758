"""The object that the tensor ops register with."""

from pyre.ir import Dialect
from pyre_std.dialects.arith import arith

tensor = Dialect("tensor")
tensor.materialize = arith.materialize
