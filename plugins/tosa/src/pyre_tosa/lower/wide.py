"""Forms for a target that `is_wide`, which it tries before the plain ones."""

from __future__ import annotations

from pyre.ir import Builder, Patterns, Value, i1, i32
from pyre_std import structured
from pyre_std.scalar import Scalar
from pyre_tosa.ops.layout import Scatter

patterns = Patterns()
_MOST_PAIRS = 1 << 34  # of indices to compare


@patterns(Scatter)
def lower_scatter(op: Scatter, build: Builder) -> Value | None:
    """Each element is written by itself, unless a later row has the same place."""
    if not op.input.type.static or not op.values.type.static:
        return None
    (batch, rows, _), room = op.input.type.sizes, op.values.type.sizes[1]
    if not batch < batch * rows * rows <= _MOST_PAIRS or room >> 31:
        return None

    def clamped(i: Scalar) -> Scalar:
        i = i.convert(i32) if i.type.bits < 32 else i
        return (i.minimum(room - 1) if i.type.is_unsigned else i.clamp(0, room - 1)).convert(i32)

    def find(at: list[Scalar], own: Scalar, other: Scalar, found: Scalar) -> Scalar:
        return found | ((own == other) & (at[2].convert(i32) > at[1].convert(i32)))

    def write(inside: Builder, at: list[Scalar], values: Value) -> list[Value]:
        place = [at[0], structured.extract(inside, places, at[:2]), at[2]]
        element, is_dropped = structured.extract(inside, op.input, at), structured.extract(inside, replaced, at[:2])
        return structured.if_else(
            inside, is_dropped, lambda _: [values], lambda then: [structured.insert(then, element, values, place)]
        )

    places = structured.elementwise(build, [op.indices], i32.with_shape([batch, rows]), clamped)
    n, w, later = structured.loops(3)
    reads, none = [(places, (n, w)), (places, (n, later))], structured.fill(build, False, i1.with_shape([batch, rows]))
    (replaced,) = structured.generic(build, [batch, rows, rows], reads, [(none, (n, w))], find, indexed=True)
    return structured.for_each(build, op.input.type.sizes, [op.values], write, independent=True)[0]
