"""Branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pyre import Error
from pyre.ir import Builder, Size, Type
from pyre.ir.sizes import at_most, is_symbolic, largest
from pyre_onnx.graphs import Subgraph
from pyre_onnx.operands import NEEDS_SIZE, Misfit
from pyre_onnx.ops import sequences
from pyre_onnx.ops.sequences import LONGEST, known_number, length_of
from pyre_onnx.rules import Node, rule
from pyre_onnx.values import Items, Ragged, Value, described
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import Tensor, arange, as_size, constant, flip, require, where

_MOST_RESERVED = 1 << 12  # turns whose outputs get their room in advance, in a loop that may end early

# Only tensors cross the edge of a branch or a loop. A value crosses as the parts of a model, which has its form.


def _parts(value: Value) -> list[Tensor]:
    if isinstance(value, Ragged):
        return [value.items, value.shapes]
    return [value] if isinstance(value, Tensor) else value or []


def _form(value: Value) -> tuple[type, list[int]]:
    return type(value), [x.ndim for x in _parts(value)]


def _common(a: Value, b: Value) -> Value:
    """A model for both."""
    if _form(a) == _form(b):
        return a
    if not isinstance(a, list | Ragged) or not isinstance(b, list | Ragged):
        raise Error(f"a value cannot be {described(a)} on one path and {described(b)} on another")
    some = next(each for each in (a, b) if each)
    x = some.items if isinstance(some, Ragged) else some[0]
    shape = x.shape[isinstance(some, Ragged) :]
    return sequences.evenly(constant(x.build, 0, x.element, [0, *(0 if is_symbolic(n) else n for n in shape)]))


def _flattened(values: Sequence[Value], models: Sequence[Value]) -> list[Tensor]:
    parts = []
    for value, model in zip(values, models, strict=True):
        if isinstance(model, Ragged) and isinstance(value, list):
            value = sequences.ragged(value) if value else model
        if _form(value) != _form(model):
            raise Error(f"a value cannot be {described(model)} in one turn and {described(value)} in another")
        parts += _parts(value)
    return parts


def _rebuilt(parts: Iterable[Tensor], models: Sequence[Value]) -> list[Value]:
    rest, values = iter(parts), list[Value]()
    for model in models:
        own = [next(rest) for _ in _parts(model)]
        if isinstance(model, Ragged):
            values.append(Ragged(own[0], own[1], frozenset(range(own[0].ndim - 1))))
        else:
            values.append(own[0] if isinstance(model, Tensor) else None if model is None else own)
    return values


def _tensors(values: Sequence[Value], what: str) -> list[Tensor]:
    found = [x for x in values if isinstance(x, Tensor)]
    if len(found) < len(values):
        raise Error(f"{what} must be tensors")
    return found


def _scalar(x: Value, dtype: type, what: str) -> Tensor:
    if not isinstance(x, Tensor) or x.dtype != dtype or (not is_symbolic(x.size) and x.size != 1):
        raise Error(f"its {what} must be one {np.dtype(dtype)}, not {described(x)}")
    return x.reshape(())


class _Unlike(Exception):
    """Two branches give values of different forms."""


@rule("If")
def if_(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Value, ...]:
    test = _scalar(condition, bool, "condition")
    if (known := known_number(test)) is not None:
        return tuple(then_branch() if known else else_branch())
    if len(then_branch.proto.output) != len(else_branch.proto.output):
        raise Error("its branches must have the same number of outputs")
    given: list[list[Value]] = []

    def first_try(branch: Subgraph) -> list[Tensor]:
        given.append(values := branch())
        if list(map(_form, values)) != list(map(_form, given[0])):
            raise _Unlike
        return _flattened(values, values)

    try:
        parts = tensors.cond(test, lambda: first_try(then_branch), lambda: first_try(else_branch))
        return tuple(_rebuilt(parts, given[0]))
    except Misfit as error:
        is_then = bool(given)  # the branch that fits
        require(test == is_then, f"the branch that is taken fails: {error}")
        return tuple(then_branch() if is_then else else_branch())
    except _Unlike:
        ranks = [sum(x.ndim for x in values if isinstance(x, Tensor)) for values in given]
    if ranks[0] != ranks[1] and test.known is not None:
        # PyTorch writes `squeeze` so: an axis goes if its size is 1. A rank cannot wait for the call.
        is_then = ranks[0] < ranks[1]
        require(test == is_then, f"the other branch gives another rank, and {NEEDS_SIZE}")
        return tuple(then_branch() if is_then else else_branch())
    models = [*map(_common, *given)]
    parts = tensors.cond(test, lambda: _flattened(then_branch(), models), lambda: _flattened(else_branch(), models))
    return tuple(_rebuilt(parts, models))


# From the number of a turn and the carried values: whether to go on, the new values, and the pieces to stack.
_Step = Callable[[Tensor, list[Value]], tuple[Tensor, list[Value], list[Tensor]]]


@rule("Loop")
def loop(
    count: Tensor | None = None, going: Tensor | None = None, *carried: Value, body: Subgraph, node: Node
) -> tuple[Value, ...]:
    """As in ONNX Runtime, the body's condition counts even if the node has none."""
    if len(body.proto.input) < 2 or len(body.proto.output) <= len(carried):
        raise Error(f"its body must take and give a condition and {len(carried)} carried values")
    shapes = [[1] * len(value.type.tensor_type.shape.dim) for value in body.proto.input[:2]]

    def step(turn: Tensor, now: list[Value]) -> tuple[Tensor, list[Value], list[Tensor]]:
        again, *rest = body(turn.reshape(shapes[0]), constant(node.build, True, bool, shapes[1]), *now)
        return _scalar(again, bool, "condition"), rest[: len(now)], _tensors(rest[len(now) :], "its scan outputs")

    count = constant(node.build, np.iinfo(np.int64).max, np.int64) if count is None else count
    going = constant(node.build, True, bool) if going is None else _scalar(going, bool, "condition")
    stacks = len(body.proto.output) - 1 - len(carried)
    return tuple(_looped(step, _scalar(count, np.int64, "trip count"), going, list(carried), stacks))


def _looped(step: _Step, count: Tensor, going: Tensor, carried: list[Value], stacks: int) -> list[Value]:
    """A short loop over sequences is written out, so that their lengths stay known."""
    turns, done = known_number(count), list[list[Tensor]]()
    if turns is not None and turns <= LONGEST and not all(isinstance(x, Tensor) for x in carried):
        while len(done) < turns and known_number(going):
            going, carried, pieces = step(constant(count.build, len(done), np.int64), carried)
            done.append(pieces)
    first = [tensors.stack(pieces) for pieces in zip(*done)]
    if (done or not stacks) and (known_number(going) == 0 or (turns is not None and len(done) >= turns)):
        return [*carried, *first]
    rest = (lambda turn, now: step(turn + len(done), now)) if done else step
    carried, later = _rolled(rest, count - len(done), going, carried, stacks)
    return [*carried, *(map(tensors.concatenate, zip(first, later)) if done else later)]


@dataclass(frozen=True)
class _FirstTurn:
    models: list[Value]
    pieces: list[Type]
    goes_on: bool


def _first_turn(step: _Step, count: Tensor, carried: list[Value]) -> _FirstTurn:
    """What a turn gives must be known before the loop that holds it is built."""
    seen: list[tuple[bool, list[Value]]] = []

    def tried(turn: Tensor, *now: Tensor) -> list[Tensor]:
        again, after, pieces = step(turn, _rebuilt(now, carried))
        seen.append((known_number(again) == 1, after))
        return pieces

    pieces = tensors.result_types(tried, count, *_flattened(carried, carried))
    return _FirstTurn([*map(_common, carried, seen[0][1])], pieces, seen[0][0])


def _room(count: Tensor, first: _FirstTurn) -> Size | None:
    """How many pieces each stack can hold. Without a bound it grows, which copies it in each turn."""
    if not first.pieces or any(None in type.shape for type in first.pieces):
        return None
    turns = known_number(count)
    is_bounded = first.goes_on if turns is None else turns <= (1 << 30 if first.goes_on else _MOST_RESERVED)
    return as_size(count.maximum(0)) if is_bounded else None


def _empty(build: Builder, type: Type, room: Size | None) -> Value:
    zeros = constant(build, 0, type.element, [room or 0, *(size or 0 for size in type.shape)])
    return sequences.evenly(zeros) if room is None else zeros


def _rolled(
    step: _Step, count: Tensor, going: Tensor, carried: list[Value], stacks: int
) -> tuple[list[Value], list[Tensor]]:
    is_plain = not stacks and all(isinstance(x, Tensor) for x in carried)
    first = _FirstTurn(carried, [], False) if is_plain else _first_turn(step, count, carried)
    room, ends_early = _room(count, first), known_number(going) != 1
    empties = [_empty(count.build, type, room) for type in first.pieces]
    models, may_stop = [*first.models, *empties], [False]

    def stored(stack: Value, turn: Tensor, piece: Tensor) -> Value:
        if isinstance(stack, Ragged):
            return sequences.sequence_insert(stack, piece)
        assert isinstance(stack, Tensor)
        for found, wanted in zip(piece.shape, stack.shape[1:]):
            require(constant(turn.build, found, np.int64) == wanted, "a scan output changes its shape")
        return stack if room == 0 else stack.put(turn, piece.reshape(stack.shape[1:]))

    def advance(turn: Tensor, _: Tensor, *parts: Tensor) -> list[Tensor]:
        now = _rebuilt(parts, models)
        again, after, pieces = step(turn, now[: len(carried)])
        may_stop[0] = known_number(again) != 1
        after += [stored(stack, turn, piece) for stack, piece in zip(now[len(carried) :], pieces)]
        return [turn + 1, again, *_flattened(after, models)]

    start = [constant(count.build, 0, np.int64), going, *_flattened([*carried, *empties], models)]
    turns, _, *parts = tensors.while_loop(lambda turn, on, *_: on & (turn < count), advance, *start, grows=True)
    found = _rebuilt(parts, models)
    results = [sequences.stacked(x) if isinstance(x, Ragged) else x for x in found[len(carried) :]]
    filled = as_size(turns) if room is not None and (ends_early or may_stop[0]) else None
    return found[: len(carried)], [x[:filled] for x in _tensors(results, "its scan outputs")]


@rule("SequenceMap")
def sequence_map(*inputs: Items | Tensor, body: Subgraph, node: Node) -> tuple[Value, ...]:
    lengths = [length_of(x) for x in inputs if not isinstance(x, Tensor)]
    count, true = constant(node.build, lengths[0], np.int64), constant(node.build, True, bool)
    for length in lengths:
        require(count == length, "the sequences differ in length")

    def step(turn: Tensor, now: list[Value]) -> tuple[Tensor, list[Value], list[Tensor]]:
        items = body(*(x if isinstance(x, Tensor) else sequences.sequence_at(x, turn) for x in inputs))
        return true, [*map(sequences.sequence_insert, now, _tensors(items, "its body's outputs"))], []  # type: ignore[arg-type]

    return tuple(_looped(step, count, true, [[] for _ in body.proto.output], 0))


def _each(values: Sequence[int] | None, count: int, name: str) -> Sequence[int]:
    if values is not None and len(values) != count:
        raise Error(f"its {name} must have {count} entries, not {len(values)}")
    return values or [0] * count


def _state_and_inputs(operands: Sequence[Tensor], count: int, body: Subgraph) -> tuple[list[Tensor], list[Tensor]]:
    if not 0 < count <= len(operands) or len(body.proto.output) < len(operands) - count:
        raise Error(
            f"{count} scan inputs do not fit {len(operands)} inputs and a body of {len(body.proto.output)} outputs"
        )
    return list(operands[:-count]), list(operands[-count:])


def _scanned(
    body: Callable[..., Sequence[Value]], state: Sequence[Tensor], inputs: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    def step(now: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = _tensors(body(*now, *slices), "its body's outputs")
        return _flattened(results[: len(now)], now), results[len(now) :]

    for x in inputs:
        if not x.ndim or at_most(1, largest(gap := x.shape[0] - inputs[0].shape[0], -gap)):
            raise Error(f"cannot scan {' and '.join(map(described, inputs))} together")
        require(constant(x.build, gap, np.int64) == 0, "the scan inputs differ in length")
    return tensors.scan(step, state, inputs)


@rule("Scan", since=9)
def scan(
    *operands: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    def directed(xs: Sequence[Tensor], directions: Sequence[int] | None) -> list[Tensor]:
        return [flip(x, 0) if back else x for x, back in zip(xs, _each(directions, len(xs), "directions"))]

    state, inputs = _state_and_inputs(operands, num_scan_inputs, body)
    inputs = [x.moveaxis(axis, 0) for x, axis in zip(inputs, _each(scan_input_axes, len(inputs), "axes"))]
    state, stacks = _scanned(body, state, directed(inputs, scan_input_directions))
    axes = _each(scan_output_axes, len(stacks), "axes")
    return *state, *(x.moveaxis(0, axis) for x, axis in zip(directed(stacks, scan_output_directions), axes))


@rule("Scan", since=8)
def scan_batches(
    lengths: Tensor | None,
    *operands: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """Each operand has a batch axis first, and each sample a length of its own."""
    states, batches = _state_and_inputs(operands, num_scan_inputs, body)
    if any(x.ndim < 2 for x in batches):
        raise Error("its scan inputs must have a batch axis and a sequence axis")
    samples, longest = batches[0].shape[:2]
    lengths = constant(batches[0].build, longest, np.int64, [samples]) if lengths is None else lengths
    require((lengths >= 0) & (lengths <= longest), "a sequence's length is out of range")

    def masked(*now: Tensor) -> list[Tensor]:
        results = _tensors(body(*now[:-1]), "its body's outputs")
        return [where(now[-1], x, now[i] if i < len(states) else 0) for i, x in enumerate(results)]

    def sample(length: Tensor, *own: Tensor) -> list[Tensor]:
        steps = arange(longest, like=length, dtype=np.int64)
        backward = zip(own[len(states) :], _each(directions, len(batches), "directions"))
        inputs = [tensors.take(x, length - 1 - steps) if back else x for x, back in backward]
        state, stacks = _scanned(masked, own[: len(states)], [*inputs, steps < length])
        return [*state, *stacks]

    return tuple(_scanned(sample, [], [lengths, *operands])[1])
