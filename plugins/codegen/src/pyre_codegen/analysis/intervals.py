"""The range that an integer stays in, from the ops that make it."""

from __future__ import annotations

from pyre.ir import Op, Size, Value
from pyre.ir.sizes import at_most, is_symbolic, largest, limits, smallest, typical
from pyre_std.dialects import scf
from pyre_std.dialects.size import known_size

DEPTH = 8  # of the ops behind an index that are looked at


def interval(value: Value) -> tuple[int, int]:
    """Bounds on an integer, read as signed."""
    low, high = size_interval(value)
    return int(max(limits(low)[0], -(1 << 63))), int(min(limits(high)[1], (1 << 63) - 1))


def size_interval(value: Value, depth: int = DEPTH) -> tuple[Size, Size]:
    """The same bounds, which may be symbolic."""
    whole = -(1 << value.type.bits - 1), (1 << value.type.bits - 1) - 1
    if (known := known_size(value)) is not None:
        found = known, known
    elif depth and isinstance(value.owner, Op):
        found = _result_interval(value.owner, depth - 1) or whole
    elif (
        depth and value.block and isinstance(loop := value.block.parent, scf.For) and not (value.index or loop.unsigned)
    ):
        found = _counter_interval(loop, depth - 1)
    else:
        found = whole
    # The sizes of tensors are far from the ends of 64 bits.
    checked = [bound for bound in found if value.type.bits < 64 or not is_symbolic(bound)]
    fits = all(at_most(whole[0], bound) and at_most(bound, whole[1]) for bound in checked)
    return found if fits and not at_most(found[1] + 1, found[0]) else whole


def _counter_interval(loop: scf.For, depth: int) -> tuple[Size, Size]:
    (low, latest), (_, stop), (step, longest) = (size_interval(value, depth) for value in loop.operands[:3])
    is_regular = low == latest and step == longest and not is_symbolic(low, stop, step) and step > 0
    return low, stop - 1 - ((stop - 1 - low) % step if is_regular else 0)


def _result_interval(op: Op, depth: int) -> tuple[Size, Size] | None:
    name = op.name.removeprefix("arith.")
    if name in ("index_cast", "extsi", "trunci"):
        return size_interval(op.operands[0], depth)
    if name in ("index_castui", "extui"):
        low, high = size_interval(op.operands[0], depth)
        return (low, high) if at_most(0, low) else (0, (1 << op.operands[0].type.bits) - 1)
    if name not in ("maxsi", "minsi", "addi", "subi", "minui", "andi"):
        return None
    (a, b), (c, d) = (size_interval(operand, depth) for operand in op.operands)
    if name in ("addi", "subi"):
        if is_symbolic(a, b, c, d) and max(abs(typical(bound)) for bound in (a, b, c, d)) >> 61:
            return None  # it may overflow
        return (a + c, b + d) if name == "addi" else (a - d, b - c)
    if name in ("minui", "andi"):
        caps = [high for low, high in ((a, b), (c, d)) if at_most(0, low)]
        return (0, min(caps, key=typical)) if caps else None
    # Either operand's bound will do for the side on which the result passes both.
    return (max(a, c, key=typical), largest(b, d)) if name == "maxsi" else (smallest(a, c), min(b, d, key=typical))
