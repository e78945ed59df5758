"""Branches, loops and assertions, and the sizes that only a run can tell."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import count as counting

from pyre import Error
from pyre.ir import Builder, Region, Size, Type, i1, i32, i64, index
from pyre.ir.sizes import Symbol, at_most, is_symbolic, symbols
from pyre_stablehlo.tensors.elements import elements
from pyre_stablehlo.tensors.folding import FoldingBuilder
from pyre_stablehlo.tensors.spans import axis_of
from pyre_stablehlo.tensors.tensor import Tensor, constant, discard, region, values, wrap
from pyre_std import structured

Body = Callable[..., Iterable[Tensor]]


def require(condition: Tensor, message: str) -> None:
    """End the call with `message` unless all elements are true."""
    known, build, place = condition.value.constant, condition.build, (condition.build.block, condition.value)
    required = build.required if isinstance(build, FoldingBuilder) else set()
    if place not in required and (known is None or not known.all()):
        required.add(place)
        structured.require(structured.extract(build, condition.all().value), message)


def as_size(x: Tensor) -> Size:
    """Its one element. If only the run can tell, that is a new symbol, and the call ends where it is negative."""
    (x,), build = elements(x.reshape(())), x.build
    if (known := x.known) is not None:
        return known.item() if is_symbolic(known.item()) else int(known.item())
    assert isinstance(build, FoldingBuilder), "only a front end's builder can name a new size"
    name = next(name for i in counting(len(build.symbols)) if (name := f"size{i}") not in build.symbols)
    build.symbols.add(name)
    build.op("size.bind", structured.extract(build, x.astype(i64).value).convert(index).value, symbol=name)
    build.scalars[build.block, x.value, 0] = constant(build, Symbol(name).size, x.element).value
    return Symbol(name).size


def _cast(x: Tensor, type: Type) -> Tensor:
    return x if x.type is type else Tensor(x.build, x.build("tensor.cast", x.value, type=type))


def sized(x: Tensor) -> Tensor:
    """`x` with a new symbol for each `?`."""
    shape = [
        as_size(x.emit("stablehlo.get_dimension_size", x, dimension=axis)) if size is None else size
        for axis, size in enumerate(x.type.shape)
    ]
    return _cast(x, x.type.with_shape(shape))


def _common(a: Type, b: Type) -> Type:
    if a.rank != b.rank or a.element is not b.element:
        raise Error(f"a value cannot be {a} on one path and {b} on another")
    return a.with_shape(m if m == n else None for m, n in zip(a.shape, b.shape))


def _yield_as(made: Region, types: Sequence[Type], like: Tensor) -> None:
    terminator = made.block.terminator
    before = like.build.before(terminator)
    terminator.set_operands([_cast(x, type).value for x, type in zip(wrap(before, terminator.operands), types)])


def result_types(body: Body, *like: Tensor) -> list[Type]:
    """What `body` gives for any tensors of these types, with `?` for a size that it finds itself. It leaves no op."""
    made = region(like[0].build, [x.type for x in like], body)
    own = {op.attrs["symbol"] for op in made.block if op.name == "size.bind"}
    types: list[Type] = [
        value.type.with_shape(None if own & {each.name for each in symbols(n)} else n for n in value.type.shape)
        for value in made.yielded
    ]
    discard(made)
    return types


def cond(condition: Tensor, then: Body, otherwise: Body) -> list[Tensor]:
    """The results of one of two functions. Where their sizes differ, the results have new symbols."""
    condition = condition.reshape(()).astype(i1)
    if (known := condition.value.constant) is not None:
        return list(then() if known else otherwise())
    first = region(condition.build, (), then)
    try:
        second = region(condition.build, (), otherwise)
    except Exception:
        discard(first)
        raise
    if len(first.yielded) != len(second.yielded):
        raise Error(f"one branch has {len(first.yielded)} results, and the other {len(second.yielded)}")
    types = [_common(a.type, b.type) for a, b in zip(first.yielded, second.yielded)]
    for branch in (first, second):
        _yield_as(branch, types, condition)
    return [*map(sized, condition.emit_all("stablehlo.if", condition, on_true=first, on_false=second, types=types))]


def while_loop(condition: Callable[..., Tensor], body: Body, *state: Tensor, grows: bool = False) -> list[Tensor]:
    """Replace the state by `body(*state)` while `condition(*state)` holds.

    With `grows` its sizes may change, and `body` is then called again, with new symbols for those.
    """
    build, types = state[0].build, [x.type for x in state]
    while True:
        step = region(build, types, lambda *now: body(*map(sized, now)))
        if len(step.yielded) != len(types):
            raise Error(f"a loop over {len(types)} values gives {len(step.yielded)}")
        if not grows or (wider := [_common(type, x.type) for type, x in zip(types, step.yielded)]) == types:
            break
        types = wider
        discard(step)
    if grows:
        _yield_as(step, types, state[0])
    test = region(build, types, lambda *now: [condition(*map(sized, now)).reshape(())])
    inits = [_cast(x, type) for x, type in zip(state, types)]
    return [*map(sized, state[0].emit_all("stablehlo.while", inits, cond=test, body=step, types=types))]


def repeat(count: Size | Tensor, body: Body, *state: Tensor, grows: bool = False) -> list[Tensor]:
    """The state after `body(k, *state)` has replaced it for each k below `count`."""
    if not state or (not isinstance(count, Tensor) and at_most(count, 0)):
        return list(state)
    start = constant(state[0].build, 0, count.element if isinstance(count, Tensor) else i32)
    return while_loop(lambda k, *_: k < count, lambda k, *now: [k + 1, *body(k, *now)], start, *state, grows=grows)[1:]


def scan(
    body: Callable[[list[Tensor], list[Tensor]], tuple[Iterable[Tensor], Iterable[Tensor]]],
    state: Sequence[Tensor],
    inputs: Sequence[Tensor],
    *,
    length: Size | None = None,
    axis: int = 0,
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """`state, pieces = body(state, slices)` for each slice of the inputs. Gives the state and the stacked pieces."""
    build = [*state, *inputs][0].build
    steps = inputs[0].shape[axis_of(axis, inputs[0].ndim)] if length is None else length

    def traced(*arguments: Tensor) -> list[Tensor]:
        after, pieces = body(list(arguments[: len(state)]), list(arguments[len(state) :]))
        return [*after, *pieces]

    slices = [x.type.with_shape(n for i, n in enumerate(x.shape) if i != axis_of(axis, x.ndim)) for x in inputs]
    step = region(build, [*(x.type for x in state), *slices], traced)  # only now are the outputs' types known

    def inlined(now: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
        return wrap(build, build.inline(step, values([*now, *slices])))

    pieces = [value.type for value in step.yielded[len(state) :]]
    results = stacking_loop(build, steps, inlined, state, inputs, pieces, axis, reverse)
    discard(step)
    return results[: len(state)], results[len(state) :]


def stacking_loop(
    build: Builder,
    length: Size,
    step: Callable[[list[Tensor], list[Tensor]], list[Tensor]],
    state: Sequence[Tensor],
    inputs: Sequence[Tensor],
    pieces: Sequence[Type],
    axis: int,
    reverse: bool,
) -> list[Tensor]:
    """`scan`, where the types of the pieces are known. The state and the pieces are one list."""
    count, outputs = len(state), []
    for type in pieces:
        at = axis_of(axis, type.rank + 1)
        outputs.append(constant(build, 0, type.element, (*type.sizes[:at], length, *type.sizes[at:])))

    def advance(k: Tensor, *now: Tensor) -> list[Tensor]:
        def place(x: Tensor) -> tuple[slice | Tensor, ...]:
            return *[slice(None)] * axis_of(axis, x.ndim), length - 1 - k if reverse else k

        after = step(list(now[:count]), [x[place(x)] for x in inputs])
        return [*after[:count], *(x.put(place(x), piece) for x, piece in zip(now[count:], after[count:]))]

    return repeat(length, advance, *state, *outputs)
