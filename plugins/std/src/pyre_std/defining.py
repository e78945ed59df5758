"""What the ops of other dialects are defined with, beside the core's means."""

from pyre_std.dialects.checks import Flows, IndexValue, broadcast_conditions, check_passed
from pyre_std.dialects.scalar_op import ScalarOp
from pyre_std.dialects.syntax import (
    check_annotations,
    parse_assignments,
    parse_function,
    print_assignments,
    print_function,
    typed,
)
from pyre_std.lanes import Lanewise

__all__ = [
    "Flows",
    "IndexValue",
    "Lanewise",
    "ScalarOp",
    "broadcast_conditions",
    "check_annotations",
    "check_passed",
    "parse_assignments",
    "parse_function",
    "print_assignments",
    "print_function",
    "typed",
]
