"""`lower-assertions`: every public function returns a status last, which is 0 or the number of a failed assertion.

The code after a failure still runs, which is safe since no op traps or leaves its buffers. But a loop may rely on an
assertion in order to end, so those of unknown length stop.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyre.ir import Affine, AffineMap, Builder, Module, Op, Patterns, Region, Type, Value, i1, i32
from pyre.ir.sizes import at_most
from pyre.passes import rewrite
from pyre.target.convention import Hidden
from pyre_std import structured
from pyre_std.dialects import arith, cf, linalg, scf, tensor
from pyre_std.dialects.linalg.bounds import dims_of
from pyre_std.dialects.linalg.reductions import ordered_loops
from pyre_std.dialects.mixed import Mixed, index_value, known
from pyre_std.passes import decompose, generalize
from pyre_std.passes.effects import Held, append_operands, carry, carry_through, holds, inlined_functions, retype
from pyre_std.passes.refine import run_if_certain
from pyre_std.scalar import Scalar

_WHAT = "an assertion"
_plain = Patterns()
_TO_CORE = Patterns(generalize.named_ops, decompose.patterns)


def lower_assertions(module: Module) -> None:
    """It may run again, on assertions that later passes add. Those that it lowered before then take precedence."""
    if not holds(module, cf.Assert):
        return
    functions, earlier = inlined_functions(module, _WHAT), Hidden.of(module).assertions
    rewrite(module, _plain)
    if not holds(module, cf.Assert):
        return
    checker = _Checker(earlier)
    for function in functions:
        block = function.body.block
        end, passed = block.terminator, arith.constant(Builder(block, block.first, function.loc), 0, i32)
        (status,) = carry(block, [passed], checker.step)
        if earlier:
            *results, before = end.operands
            end.set_operands([*results, _first(Scalar(Builder.before(end), before), status)])
        else:
            append_operands(end, [status])
        retype(function)
    module.attrs.update(Hidden(assertions=tuple(checker.assertions)).attrs)
    rewrite(module)


def remove_assertions(module: Module) -> None:
    """For those who know that their data is right. No target runs it."""
    for op in module.walk():
        if isinstance(op, cf.Assert):
            run_if_certain(op)
            op.erase()


# Only `linalg.generic`, loops and branches are left to hold assertions.


@_plain(cf.Assert)
def _settled(op: cf.Assert, build: Builder) -> tuple[()] | None:
    run_if_certain(op)
    return cf.holds(op, build)


@_plain(linalg.LoopNest, tensor.Generate, tensor.Pad, scf.Forall)
def _spelled_out(op: Op, build: Builder) -> Op | Value | Sequence[Value] | None:
    if not isinstance(op, scf.Forall) and not holds(op, cf.Assert):
        return None
    (pattern,) = _TO_CORE.of(type(op))
    return pattern(op, build)


@_plain(scf.For)
def _stoppable(op: scf.For, build: Builder) -> Sequence[Value] | None:
    """A `for` cannot end early."""
    if op.trip_count is not None or not holds(op, cf.Assert):
        return None
    less = "ult" if op.unsigned else "slt"

    def goes_on(inner: Builder, i: Scalar, *state: object) -> Scalar:
        return i.compare(less, op.upper) & i.like(0).compare(less, op.step)

    def trip(inner: Builder, i: Scalar, *state: Scalar | Value) -> list[Scalar | Value]:
        results = inner.inline(op.body, [x.value if isinstance(x, Scalar) else x for x in (i, *state)])
        return [(i.like(op.upper) - i).compare("ugt", op.step).select(i + op.step, op.upper), *results]  # no overflow

    _, *results = structured.while_loop(build, [op.lower, *op.inits], goes_on, trip)
    return [x.value if isinstance(x, Scalar) else x for x in results]


class _Checker:
    def __init__(self, earlier: Sequence[tuple[str, str]]) -> None:
        self.assertions = list(earlier)
        self._numbers: dict[tuple[str, str], int] = {}  # the copies that inlining makes share one

    def step(self, op: Op, held: Held) -> Held:
        status = Scalar(Builder.before(op), held[0])
        if isinstance(op, cf.Assert):
            found = Scalar(status.build, op.condition).select(status.like(0), self._number(op))
            held = [_first(status, found.value)]
            op.erase()
        elif not holds(op, cf.Assert):
            _stop_loops(op, status.value)
        elif isinstance(op, linalg.Generic):
            held = [self._check_nest(op, status)]
        else:
            held = carry_through(op, held, self.step, _WHAT)
            if isinstance(op, scf.While):
                _stop(op, op.before.yielded[-1])
        return held

    def _number(self, op: cf.Assert) -> int:
        place = op.loc.brief if op.loc else ""
        if (op.message, place) not in self._numbers:
            self.assertions.append((op.message, place))
        return self._numbers.setdefault((op.message, place), len(self.assertions))

    def _check_nest(self, op: linalg.Generic, status: Scalar) -> Value:
        """The status after a nest. A nest of its own finds it if it can, so that this one is optimised as before."""
        build, maps = status.build, op.maps
        extents, body = _extents(build, op), op.body.clone()
        body.block.terminator.set_operands(carry(body.block, [status.value], self.step))
        for inner in reversed([inner for outer in body.block for inner in outer.walk()]):
            if inner.block and inner.dead:
                inner.erase()
        revisits = ordered_loops(maps[len(op.inputs) :], [n if isinstance(n, int) else 2 for n in extents])
        if revisits and any(total.uses for total in body.arguments[len(op.inputs) :]):
            for inner in body.block:
                inner.erase()
            return self._check_within(op, status)
        found = _first(status, _least_status(build, extents, op.operands, maps, body))
        for inner in op.walk():
            if isinstance(inner, cf.Assert):
                inner.erase()
        _stop_loops(op, found)
        return found

    def _check_within(self, op: linalg.Generic, status: Scalar) -> Value:
        """An assertion on a running total needs a status beside each total."""
        build, block = status.build, op.body.block
        sizes = [_size(build, op.outputs[0], axis) for axis in range(op.outputs[0].type.rank)]
        outputs = [*op.outputs, build(linalg.Fill, [status.value], [_empty(build, sizes, i32)])]
        append_operands(block.terminator, carry(block, [block.add_argument(i32)], self.step))
        maps = [*op.maps, op.maps[len(op.inputs)]]
        nest = build.op(linalg.Generic, op.inputs, outputs, maps=maps, iterators=op.iterators, body=op.body.take())
        body = build.region([i32], lambda inner, each: each, linalg.Yield)
        found = _first(status, _least_status(build, sizes, nest.results[-1:], [AffineMap.identity(len(sizes))], body))
        op.replace(nest.results[:-1])
        return found


def _first(status: Scalar, later: Value) -> Value:
    return later if known(status.value) == 0 else (status == 0).select(later, status).value


def _stop_loops(op: Op, status: Value) -> None:
    if known(status) != 0:
        for loop in op.walk():
            if isinstance(loop, scf.While) or (isinstance(loop, scf.For) and loop.trip_count is None):
                _stop(loop, status)


def _stop(loop: Op, status: Value) -> None:
    if isinstance(loop, scf.While):
        end = loop.before.block.terminator
        end.set_operands([((Scalar(Builder.before(end), status) == 0) & end.operands[0]).value, *end.operands[1:]])
    else:
        lower, upper, *rest = loop.operands
        loop.set_operands([lower, (Scalar(Builder.before(loop), status) == 0).select(upper, lower).value, *rest])


# The nest that checks another


def _size(build: Builder, value: Value, axis: int) -> Mixed:
    size = value.type.shape[axis]
    return build(tensor.Dim, value, index_value(build, axis)) if size is None else size


def _empty(build: Builder, sizes: Sequence[Mixed], element: Type) -> Value:
    type = element.with_shape(None if isinstance(n, Value) else n for n in sizes)
    return build(tensor.Empty, [n for n in sizes if isinstance(n, Value)], type=type)


def _extents(build: Builder, op: linalg.Generic) -> list[Mixed]:
    places = {
        result.variable.position: (value, axis)
        for value, map in zip(op.operands, op.maps)
        for axis, result in enumerate(map.results)
        if result.variable
    }
    static = op.extents_for([value.type.shape for value in op.operands])
    return [_size(build, *places[loop]) if n is None else n for loop, n in enumerate(static)]


def _least_status(
    build: Builder, extents: Sequence[Mixed], operands: Sequence[Value], maps: Sequence[AffineMap], body: Region
) -> Value:
    """The least status but 0 that `body` yields at any point, or else 0. It skips the loops that make no difference."""
    block = body.block
    read = [i for i, argument in enumerate(block.arguments) if argument.uses]
    positions = [op for op in block if isinstance(op, linalg.Index)]
    loops = sorted(dims_of(result for i in read for result in maps[i].results) | {op.dim for op in positions})
    renamed = [Affine.dim(loops.index(loop)) if loop in loops else 0 for loop in range(len(extents))]
    for position in positions:
        position.dim = loops.index(position.dim)
    inputs, maps = [operands[i] for i in read], [AffineMap.of(len(loops), maps[i](renamed)) for i in read]
    block.set_arguments(block.arguments[i] for i in read)
    told = {result.variable.position for map in maps for result in map.results if result.variable}
    if untold := [dim for dim in range(len(loops)) if dim not in told]:
        inputs.append(_empty(build, [extents[loops[dim]] for dim in untold], i1))
        maps.append(AffineMap.select(len(loops), untold))
        block.add_argument(i1)
    # Less 1 and without a sign, a status of 0 is the largest, so this is a plain minimum.
    end = block.terminator
    lowered = Scalar(inner := Builder.before(end), end.operands[0]) - 1
    end.set_operands([inner("arith.minui", block.add_argument(i32), lowered.value)])
    fields = {"maps": [*maps, AffineMap.of(len(loops), ())], "iterators": ["reduction"] * len(loops), "body": body}

    def least(build: Builder) -> Scalar:
        start = structured.fill(build, -1, i32.with_shape(()))
        return structured.extract(build, build(linalg.Generic, inputs, [start], **fields)) + 1

    # A loop that is skipped still decides whether there is any point at all.
    skipped = [n for loop, n in enumerate(extents) if loop not in loops and (isinstance(n, Value) or not at_most(1, n))]
    if not skipped:
        return least(build).value
    shortest = reduce(Scalar.minimum, [Scalar(build, index_value(build, n)) for n in skipped])
    found: Scalar = structured.if_else(build, shortest > 0, least, lambda _: 0)[0]
    return found.value
