"""The dialect's lowering, and a pass that is slotted into the code generator's pipeline."""

from pyre.ir import Builder, Module, Op, Patterns, Value
from pyre.passes import rewrite
from pyre_nn.ops import HardSwish
from pyre_std import structured
from pyre_std.scalar import Scalar

lowerings, divisions = Patterns(), Patterns()


@lowerings(HardSwish)
def lower_hardswish(op: HardSwish, build: Builder) -> Value:
    return structured.elementwise(build, [op.input], op.result.type, lambda x: x * (x + 3).clamp(0, 6) / 6)


@divisions("arith.divf")
def multiply_instead(op: Op, build: Builder) -> Value | None:
    """x / c -> x * (1 / c), which is faster and may differ in the last bit."""
    divisor = op.operands[1].constant
    if divisor is None or divisor.ndim or not 1 <= abs(divisor) <= 256:  # far from overflow in any type
        return None
    return (Scalar(build, op.operands[0]) * (1 / float(divisor))).value


def to_linalg(module: Module) -> None:
    rewrite(module, lowerings)


def reciprocals(module: Module) -> None:
    rewrite(module, divisions)
