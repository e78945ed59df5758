"""What passes make and change kernels with."""

from pyre_codegen.builder.kernels import (
    Draft,
    Point,
    Scope,
    after_definition,
    element,
    empty,
    erase_unused,
    identity,
    is_reshape,
    lower_extract,
    zero,
)
