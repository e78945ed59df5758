"""`spirv-outline`: moves all of a function's scalar work to the device, and leaves the host only decisions.

Afterwards the function holds allocations, constants, maps, groups, and control flow that carries
nothing. Scalars pass between kernels in buffers of one element, and the host loads only conditions and results.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from pyre.ir import Affine, Block, Builder, FunctionLike, Module, Op, Region, TensorType, Type, Value, i1, i32, index
from pyre_codegen.kernel import Alloc, BufferType, Group, Load, Map, Output, Store, Yield
from pyre_spirv.codegen.trips import BUDGET, counted, fits, trips
from pyre_spirv.codegen.updates import guard_updates, is_reused
from pyre_std import structured
from pyre_std.dialects import arith, scf
from pyre_std.scalar import Scalar

_SMALL = 64  # steps of a map that one invocation does faster than the host can come back to a loop
_LONGEST_STRETCH = 1000  # ops, since a driver's compile time grows faster than a shader does
Control = scf.For | scf.While | scf.If


def outline(module: Module) -> None:
    for function in module.functions:
        if function.body.blocks:
            guard_updates(function)
            _check_form(function)
            _Outliner(function).run()


def _check_form(function: FunctionLike) -> None:
    """Only what `kernel-bufferize` leaves: memories, and scalars that a buffer can hold."""
    for op in function.walk():
        values = () if _is_given(op) or isinstance(op, Output) else op.results
        if op is function.body.blocks[0].last:
            values = tuple(value for value in op.operands if not isinstance(value.type, TensorType))
        if isinstance(op, Group) or op.successors or not all(_is_scalar(value.type) for value in values):
            raise op.error("cannot be moved to the device; run spirv-outline once, after kernel-bufferize")


def _is_given(op: Op) -> bool:
    """Whether its result is there without any work."""
    return isinstance(op, Alloc | arith.Constant) or any(map(is_reused, op.results))


def _is_scalar(type: Type) -> bool:
    return type is type.element and (type.is_integer or type.is_float or type.is_complex)


def _load(build: Builder, slot: Value) -> Value:
    return build(Load, slot, (), offset=Affine())


def _send(build: Builder, values: Sequence[Value], slots: Sequence[Value]) -> None:
    for value, slot in zip(values, slots, strict=True):
        build.op(Store, value, slot, (), offset=Affine())


def _receive(build: Builder, values: Sequence[Value], slots: Sequence[Value]) -> None:
    for value, slot in zip(values, slots, strict=True):
        if value.uses:
            value.replace_uses(_load(build, slot))


def _front(block: Block) -> Builder:
    return Builder(block, block.first, block.terminator.loc)


def _blocks(op: Op) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def _is_small(op: Op) -> bool:
    maps = [each for each in op.walk() if isinstance(each, Map)]
    return all(math.prod(each.all_extents) <= _SMALL for each in maps) and not any(map(_is_spread, op.walk()))


def _is_spread(op: Op) -> bool:
    return isinstance(op, Group) and op.count > 1


def _is_counted(op: Op) -> bool:
    """Whether its loops can be cut into pieces that one invocation gets through, without a look at any value."""
    if not isinstance(op, Control) or fits([op]):
        return True
    return isinstance(op, scf.For) and counted(op) is not None and all(map(_is_counted, op.body.block))


def _hoist(op: Op, *, constants: bool) -> None:
    """Move the memories in `op` in front of it, and if asked the scalar constants too."""
    for inner in op.walk():
        if isinstance(inner, Alloc) or (
            isinstance(inner, arith.Constant) and (constants or isinstance(inner.result.type, TensorType))
        ):
            Builder.before(op).insert(inner)


def _move(ops: Sequence[Op], build: Builder) -> None:
    for op in ops:
        build.insert(op)


def _group(build: Builder, fill: Callable[[Builder], object], count: int = 1) -> Group:
    """A kernel of so many invocations."""
    block = Block([index])
    group = build.op(Group, count=count, body=Region(block))
    fill(Builder(block, Builder(block, None, build.loc).op(Yield, ()), build.loc))
    return group


def _spread(block: Block) -> None:
    """Give each turn of a nest of independent loops an invocation."""
    for op in (op for op in block if isinstance(op, Control)):
        nest = _independent_nest(op)
        counts = [counted(loop) or 0 for loop in nest]
        if math.prod(counts) > 1 and trips([op]) > _SMALL and fits(nest[-1].body.block):
            _hoist(op, constants=True)
            _group(Builder.before(op), partial(_turn, nest, counts), math.prod(counts))
            op.erase()
        else:
            for inner in _blocks(op):
                _spread(inner)


def _independent_nest(op: Op) -> list[scf.For]:
    """Their lowering has promised that no turn needs another's results. That must not have changed with the buffers."""
    if not isinstance(op, scf.For) or not op.independent or op.results:
        return []
    stored = {each.memory for each in op.walk() if isinstance(each, Store)}
    if any(isinstance(each, Alloc) or (isinstance(each, Load) and each.memory in stored) for each in op.walk()):
        return []
    *work, _ = (each for each in op.body.block if not isinstance(each, arith.Constant))
    return [op, *(_independent_nest(work[0]) if len(work) == 1 else ())]


def _turn(nest: Sequence[scf.For], counts: Sequence[int], build: Builder) -> None:
    number = Scalar(build, build.block.arguments[0]).convert(i32)
    for loop, count in zip(reversed(nest), reversed(counts)):
        loop.body.arguments[0].replace_uses(_counter(loop, number.apply("arith.remui", count)).value)
        number = number.apply("arith.divui", count)
    _move(list(nest[-1].body.block)[:-1], build)


def _counter(loop: scf.For, turn: Scalar) -> Scalar:
    start, _, step = loop.operands[:3]
    return turn.convert(step.type) * step + start


def _in_pieces(op: scf.For) -> scf.For:
    """A loop of loops, each of which one invocation gets through."""
    count, size = counted(op) or 0, int(BUDGET // (1 + trips(op.body.block))) - 1
    if size < 2:
        return op

    def turn(piece: Scalar, build: Builder, i: Scalar, *state: Scalar) -> Sequence[Scalar]:
        number = i + piece * size

        def run(inner: Builder) -> Sequence[Value]:
            return inner.inline(op.body, [_counter(op, number).value, *(x.value for x in state)])

        return structured.if_else(build, number < count, run, lambda _: state)

    def turns(build: Builder, piece: Scalar, *state: Scalar) -> Sequence[Scalar]:
        return structured.for_loop(build, 0, size, state, partial(turn, piece))

    results = structured.for_loop(Builder.before(op), 0, -(-count // size), op.operands[3:], turns)
    outer = op.previous
    assert isinstance(outer, scf.For)
    op.replace([result.value for result in results])
    return outer


class _Outliner:
    def __init__(self, function: FunctionLike) -> None:
        self._body = function.body.block
        self._hosted: set[Op] = set()  # the control flow that the host drives, and the loads that it does

    def run(self) -> None:
        end = self._body.terminator
        scalars = list(dict.fromkeys(value for value in end.operands if not isinstance(value.type, TensorType)))
        build, slots = Builder.before(end), self._slots([value.type for value in scalars])
        _send(build, scalars, slots)  # all before the first load, or the arena would give two of them one place
        read = {value: self._host(build, slot) for value, slot in zip(scalars, slots)}
        end.set_operands([read.get(value, value) for value in end.operands])
        _spread(self._body)
        self._lower(self._body, resumed=False)
        for group in self._gather(self._body, small=False):
            self._spill(group)
        self._resume(self._body)

    def _slots(self, types: Sequence[Type]) -> list[Value]:
        return [_front(self._body)(Alloc, type=BufferType(1, type)) for type in types]

    def _read(self, user: Op, value: Value) -> Value:
        """`value`, as the host gets it right before `user`."""
        build, slots = Builder.before(user), self._slots([value.type])
        _send(build, [value], slots)
        return self._host(build, slots[0])

    def _host(self, build: Builder, slot: Value) -> Value:
        self._hosted.add(load := build.op(Load, slot, (), offset=Affine()))
        return load.result

    # Control flow that carries nothing

    def _lower(self, block: Block, *, resumed: bool) -> None:
        """`resumed` tells that the block is in small control flow whose length is not known."""
        for op in block:
            if isinstance(op, Control) and not (_is_small(op) and fits([op])):
                resumes = resumed or (_is_small(op) and not _is_counted(op))
                if isinstance(op, scf.For):
                    op = self._for(
                        _in_pieces(op) if _is_small(op) and not resumes and fits(op.body.block) else op, resumes
                    )
                elif isinstance(op, scf.While):
                    op = self._while(op)
                else:
                    op = self._if(op)
                self._hosted.add(op)
                for inner in _blocks(op):
                    self._lower(inner, resumed=resumes)

    def _pass(self, sources: Sequence[Op], targets: Sequence[Block | Op], skipped: int = 0) -> list[Value]:
        """Let the operands of `sources` reach the arguments or results of `targets` through slots."""
        slots = self._slots(sources[0].operand_types[skipped:])
        for source in sources:
            _send(Builder.before(source), source.operands[skipped:], slots)
            source.set_operands(source.operands[:skipped])
        for target in targets:
            if isinstance(target, Block):
                _receive(_front(target), target.arguments, slots)
                target.arguments = []
            else:
                _receive(Builder.after(target), target.results, slots[len(slots) - len(target.results) :])
                target.results = ()
        return slots

    def _if(self, op: scf.If) -> Op:
        self._pass([block.terminator for block in _blocks(op)], [op])
        op.set_operands([self._read(op, op.condition)])
        return op

    def _while(self, op: scf.While) -> Op:
        before, after = op.before.block, op.after.block
        self._pass([op, after.terminator], [before])
        self._pass([before.terminator], [after, op], skipped=1)
        before.terminator.set_operands([self._read(before.terminator, before.terminator.operands[0])])
        return op

    def _for(self, op: scf.For, resumes: bool) -> Op:
        """It stays a `for` only where the host can queue all its trips without looking."""
        (lower, upper, step, *inits), body = op.operands, op.body.block
        count, end = None if resumes else counted(op), body.terminator
        is_queued = count is not None and count < 1 << 63
        if (
            is_queued
            and not body.arguments[0].uses
            and all(value.constant is not None for value in op.operands)
            and not inits
        ):
            return op  # it needs no counter on the device
        i = Scalar(Builder.before(end), body.arguments[0])
        following = (i.like(upper) - i).compare("ugt", step).select(i + step, upper)  # `i + step` may overflow
        end.set_operands([following.value, *end.operands])
        op.set_operands([lower, *inits])
        counter, *_ = self._pass([op, end], [body, op])
        if is_queued:
            op.set_operands([Scalar.constant(Builder.before(op), n, index).value for n in (0, count, 1)])
            body.add_argument(index)
            return op
        build, less = Builder(Block(), None, op.loc), "ult" if op.unsigned else "slt"
        i = Scalar(build, _load(build, counter))
        goes_on = i.compare(less, upper) & i.like(0).compare(less, step)
        test = build.op(scf.Condition, goes_on.value, ())
        test.set_operands([self._read(test, goes_on.value)])
        loop = Builder.before(op).op(scf.While, (), before=Region(build.block), after=op.body.take(), types=())
        op.erase()
        return loop

    # Stretches of work for one invocation

    def _gather(self, block: Block, *, small: bool) -> list[Group]:
        """`small` tells that the block is in control flow that may come to run on the device as a whole."""
        groups: list[Group] = []
        stretch: list[Op] = []
        size, cost = 0, 0.0
        for op in block:
            if _is_given(op):
                continue
            serial = op not in self._hosted and not isinstance(op, Output | Group) and op is not block.terminator
            if isinstance(op, Map):
                serial = (small or not op.all_extents) and fits([op])
            more, longer = (len(op.walk()), trips([op])) if serial else (0, 0)
            if stretch and (not serial or size + more > _LONGEST_STRETCH or cost + longer > BUDGET):
                groups.append(_group(Builder.after(stretch[-1]), partial(_move, stretch)))
                _hoist(groups[-1], constants=False)
                stretch, size, cost = [], 0, 0
            if serial:
                stretch.append(op)
                size, cost = size + more, cost + longer
            elif op in self._hosted:
                groups += [group for inner in _blocks(op) for group in self._gather(inner, small=_is_small(op))]
        return groups

    def _spill(self, group: Group) -> None:
        """Store the values that other kernels use, and have each of those load them first."""
        for value in [result for op in group.body.block for result in op.results]:
            loads: dict[Op, Value] = {}
            slots: list[Value] = []
            for user in list(value.uses):
                kernel = user
                while kernel.parent and kernel.parent not in self._hosted and kernel.block is not self._body:
                    kernel = kernel.parent
                if kernel is not group:
                    slots = slots or self._slots([value.type])
                    if kernel not in loads:
                        loads[kernel] = _load(_front(kernel.regions[0].block), slots[0])
                    user.set_operands(loads[kernel] if operand is value else operand for operand in user.operands)
            _send(Builder.before(group.body.block.terminator), [value] * len(slots), slots)

    # Loops of any length in one kernel

    def _resume(self, block: Block) -> None:
        for op in (op for op in block if isinstance(op, Control)):
            parts = _parts(op)
            loops = any(isinstance(part, scf.While) for part in (op, *parts))
            cost = 1 + trips(part for part in parts if isinstance(part, Group))
            if (
                loops
                and cost <= BUDGET
                and not any(isinstance(part, Map | scf.For) or _is_spread(part) for part in (op, *parts))
            ):
                self._machine(op, int(BUDGET // cost))
            else:
                for inner in _blocks(op):
                    self._resume(inner)

    def _machine(self, op: Op, rounds: int) -> None:
        """Replace control flow by one kernel that takes it a bounded number of rounds further, and a loop of that."""
        _hoist(op, constants=True)
        states: list[Op] = [part for part in (op, *_parts(op)) if isinstance(part, Group | scf.If | scf.Condition)]
        numbers, links = {state: i + 1 for i, state in enumerate(states)}, dict[Op, list[int]]()
        build = Builder.before(op)
        first = Scalar.constant(build, _link([op], 0, numbers, links), i32)
        place, flag = self._slots([i32, i1])

        def advance(state: Op, inner: Builder) -> Scalar:
            following = [Scalar.constant(inner, number, i32) for number in links[state]]
            if isinstance(state, Group):
                _move(list(state.body.block)[:-1], inner)
                return following[0]
            load = state.operands[0].producer(Load)
            assert load
            return Scalar(inner, _load(inner, load.memory)).select(*following)

        def one_round(inner: Builder, at: Scalar, left: Scalar) -> list[Scalar]:
            for state, number in numbers.items():
                (at,) = structured.if_else(inner, at == number, partial(advance, state), lambda _, at=at: at)
            return [at, left - 1]

        def run(inner: Builder) -> None:
            start = [Scalar(inner, _load(inner, place)), Scalar.constant(inner, rounds, i32)]
            at, _ = structured.while_loop(inner, start, lambda _, at, left: (at != 0) & (left > 0), one_round)
            _send(inner, [at.value, (at != 0).value], [place, flag])

        _group(build, lambda inner: _send(inner, [first.value], [place]))
        test, rest = Builder(Block(), None, op.loc), Builder(Block(), None, op.loc)
        _group(test, run)
        test.op(scf.Condition, self._host(test, flag), ())
        rest.op(scf.Yield, ())
        build.op(scf.While, (), before=Region(test.block), after=Region(rest.block), types=())
        op.erase()


def _parts(op: Op) -> list[Op]:
    """The ops in the host's control flow, without those in kernels."""
    ops = [inner for block in _blocks(op) for inner in block]
    return [part for inner in ops for part in (inner, *(_parts(inner) if isinstance(inner, Control) else ()))]


def _link(ops: Sequence[Op], after: int, numbers: dict[Op, int], links: dict[Op, list[int]]) -> int:
    """Note in `links` which states may follow each, and return the first state of `ops`."""
    for op in reversed(ops):
        if isinstance(op, scf.While):
            test = op.before.block.terminator
            first = _link(list(op.before.block)[:-1], numbers[test], numbers, links)
            links[test], after = [_link(list(op.after.block), first, numbers, links), after], first
        elif op in numbers:
            sides = [[each for block in region.blocks for each in block] for region in op.regions]
            links[op] = [after] if isinstance(op, Group) else [_link(side, after, numbers, links) for side in sides]
            after = numbers[op]
    return after
