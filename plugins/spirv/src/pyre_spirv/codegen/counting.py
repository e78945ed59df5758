"""`spirv-count-loops`: makes a for of a while that counts between constants, so that its turns are queued at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyre.ir import Builder, Module, Op, Patterns, TensorType, Type, Value
from pyre.passes import rewrite
from pyre_std import structured
from pyre_std.dialects import scf
from pyre_std.scalar import Scalar

_patterns = Patterns()
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
# Where their result and their first operand have one element, it is the same.
_WRAPPERS = ["builtin.unrealized_conversion_cast", "linalg.fill", "tensor.extract", "tensor.from_elements"]
_WRAPPERS += ["tensor.splat", "tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape"]


class _Sum(NamedTuple):
    """A constant, plus the loop's value at `position` if there is one. Both wrap around."""

    offset: int
    position: int | None = None


class _Count(NamedTuple):
    position: int
    start: int
    step: int
    turns: int


def count_loops(module: Module) -> None:
    rewrite(module, _patterns)


@_patterns(scf.While)
def counted_while(op: scf.While, build: Builder) -> list[Value] | None:
    is_static = all(type.static for type in op.operand_types if isinstance(type, TensorType))
    if not is_static or not (count := _Loop(op).count(op.before.yielded[0])):
        return None
    position, start, step, turns = count
    type = op.operand_types[position]

    def tested(inside: Builder, turn: Scalar, others: Sequence[Scalar | Value]) -> Sequence[Value]:
        counter = turn.convert(type.element) * step + start
        state = [each.value if isinstance(each, Scalar) else each for each in others]
        state.insert(position, structured.fill(inside, counter, type) if type is not type.element else counter.value)
        return inside.inline(op.before, state)[1:]

    def advance(inside: Builder, turn: Scalar, *others: Scalar | Value) -> Sequence[Value]:
        state = inside.inline(op.after, tested(inside, turn, others))
        return [*state[:position], *state[position + 1 :]]

    others = structured.for_loop(build, 0, turns, [*op.operands[:position], *op.operands[position + 1 :]], advance)
    return list(tested(build, Scalar.constant(build, turns, type.element), others))


def _read(number: int, type: Type, is_unsigned: bool) -> int:
    """What its low bits stand for."""
    least = 0 if is_unsigned else -1 << type.bits - 1
    return (number - least) % (1 << type.bits) + least


def _is_single(*values: Value) -> bool:
    return all(value.type is value.type.element or (value.type.static and value.type.count == 1) for value in values)


class _Loop:
    """Follows integers through a while, whether they are scalars or tensors of one element."""

    def __init__(self, op: scf.While) -> None:
        self._op = op

    def count(self, condition: Value, holds: bool = True) -> _Count | None:
        """For a loop that goes on while `condition` is `holds`."""
        test = self._source(condition).owner
        if not isinstance(test, Op) or len(test.operands) != 2:
            return None
        for (a, b), is_mirrored in ((test.operands, False), (test.operands[::-1], True)):
            if (known := self._known(b)) is None:
                continue
            if known and test.name in ("arith.andi", "arith.xori"):
                return self.count(a, holds == (test.name == "arith.andi"))
            if test.name == "arith.cmpi" and a.type.bits > 1:
                predicate = test.attrs["predicate"]
                relation = _MIRRORED[predicate[-2:]] if is_mirrored else predicate[-2:]
                is_unsigned = predicate[0] == "u"
                if count := self._until(a, relation if holds else _NEGATED[relation], known, is_unsigned):
                    return count
        return None

    def _until(self, value: Value, relation: str, limit: int, is_unsigned: bool) -> _Count | None:
        """It is not counted if `value` would wrap around before it stops having that relation to `limit`."""
        if not (tested := self._sum(value)) or (position := tested.position) is None or relation == "eq":
            return None
        start, following = self._known(self._op.operands[position]), self._sum(self._op.after.yielded[position])
        if start is None or not following or following.position != position:
            return None
        first, stop = (_read(number, value.type, is_unsigned) for number in (start + tested.offset, limit))
        if not (step := _read(following.offset, value.type, False)) or relation[0] == ("g" if step > 0 else "l"):
            return None
        turns = max(-((first - stop - {"le": 1, "ge": -1}.get(relation, 0)) // step), 0)
        end = first + turns * step
        ends = end == stop if relation == "ne" else end == _read(end, value.type, is_unsigned)
        return _Count(position, start, step, turns) if ends and turns < 1 << 31 else None

    def _known(self, value: Value) -> int | None:
        """A constant, or what the loop hands on as one."""
        if not (found := self._sum(value)) or found.position is None:
            return found.offset if found else None
        first = self._known(self._op.operands[found.position])
        following = self._sum(self._op.after.yielded[found.position])
        if first is None or following not in (_Sum(0, found.position), _Sum(first)):
            return None
        return _read(first + found.offset, value.type, True)

    def _sum(self, value: Value, depth: int = 8) -> _Sum | None:
        value = self._source(value)
        if not depth or not value.type.element.is_integer or not _is_single(value):
            return None
        if value.constant is not None:
            return _Sum(_read(int(value.constant.item()), value.type, True))
        if value in self._op.before.arguments:
            return _Sum(0, value.index)
        if not (op := value.made_by("arith.addi", "arith.subi")):
            return None
        a, b = (self._sum(operand, depth - 1) for operand in op.operands)
        if a and b and b.position is None:
            offset = a.offset + b.offset if op.name == "arith.addi" else a.offset - b.offset
            return _Sum(_read(offset, value.type, True), a.position)
        if a and b and a.position is None and op.name == "arith.addi":
            return _Sum(_read(a.offset + b.offset, value.type, True), b.position)
        return None

    def _source(self, value: Value) -> Value:
        """Where its element comes from."""
        while _is_single(value):
            wrapper, maker = value.made_by(*_WRAPPERS), value.made_by("linalg.generic")
            holder = None if isinstance(value.owner, Op) or not value.block else value.block.parent
            if value in self._op.after.arguments:
                value = self._op.before.yielded[1 + value.index]
            elif wrapper and _is_single(x := wrapper.operands[0]) and x.type.bits == value.type.bits:
                value = x
            elif maker and _is_single(*maker.operands):
                value = maker.regions[0].yielded[value.index]
            elif holder and holder.name == "linalg.generic" and _is_single(*holder.operands):
                value = holder.operands[value.index]
            else:
                break
        return value
