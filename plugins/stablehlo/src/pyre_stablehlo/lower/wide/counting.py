"""Lowers a while that counts between constants, as a scan does, to a loop whose turns can all be queued at once."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Builder, Value
from pyre_stablehlo.ops.control_flow import While
from pyre_stablehlo.ops.elementwise import Compare
from pyre_std import structured
from pyre_std.scalar import Scalar

_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "NE": "NE"}


def lower_counted(op: While, build: Builder) -> list[Value] | None:
    if not all(type.static for type in op.result_types) or not all(each.pure for each in list(op.cond.block)[:-1]):
        return None
    if not (found := _counter(op, op.cond.yielded[0])):
        return None
    position, values = found
    type = op.result_types[position]

    def turn(inside: Builder, i: Scalar, *others: Value) -> Sequence[Value]:
        counter = structured.fill(inside, i.convert(type.element) * values.step + values.start, type)
        state = inside.inline(op.body, [*others[:position], counter, *others[position:]])
        return [*state[:position], *state[position + 1 :]]

    others = structured.for_loop(build, 0, len(values), [*op.inits[:position], *op.inits[position + 1 :]], turn)
    last = structured.constant(build, values.start + len(values) * values.step, type)
    return [*others[:position], last, *others[position:]]


def _counter(op: While, condition: Value) -> tuple[int, range] | None:
    """Which of the loop's values decides the condition, and what it is in the turns."""
    if both := condition.made_by("stablehlo.and"):
        tests = [test for test in both.operands if not _known(op, test)]
        return _counter(op, tests[0]) if len(tests) == 1 else None
    test = condition.producer(Compare)
    if not test or test.direction not in _MIRRORED:
        return None
    for (counter, limit), direction in (
        (test.operands, test.direction),
        (test.operands[::-1], _MIRRORED[test.direction]),
    ):
        if counter not in op.cond.arguments or counter.type.rank or counter.type.bits < 8:
            continue
        start, stop, step = _known(op, op.inits[counter.index]), _known(op, limit), _step(op, counter.index)
        if start is None or stop is None or not step or direction[0] == ("G" if step > 0 else "L"):
            continue
        turns = max(-((start - stop - {"LE": 1, "GE": -1}.get(direction, 0)) // step), 0)
        end, least = start + turns * step, 0 if counter.type.is_unsigned else -1 << counter.type.bits - 1
        if least <= end < least + (1 << counter.type.bits) and turns < 1 << 31 and (direction != "NE" or end == stop):
            return counter.index, range(start, end, step)
    return None


def _step(op: While, position: int) -> int | None:
    change = op.body.yielded[position].made_by("stablehlo.add", "stablehlo.subtract")
    if not change:
        return None
    (a, b), counter = change.operands, op.body.arguments[position]
    if change.name == "stablehlo.subtract":
        return -step if a is counter and (step := _known(op, b)) else None
    return _known(op, b if a is counter else a) if counter in (a, b) else None


def _known(op: While, value: Value) -> int | None:
    """An integer that is a constant, or that the loop hands on as one."""
    if value in op.cond.arguments or value in op.body.arguments:
        first, following = _known(op, op.inits[value.index]), op.body.yielded[value.index]
        stays = following is op.body.arguments[value.index] or (
            following.constant is not None and _known(op, following) == first
        )
        return first if stays else None
    is_integer = value.type.is_integer and not value.type.rank
    return int(value.constant) if is_integer and value.constant is not None else None
