"""Turns the branches between a region's blocks into structured control flow.

Any graph of blocks becomes one `scf.while`, whose state is the number of the next block and every value that
passes from one block to another. Each step runs that block through `scf.index_switch`.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Block, Builder, FunctionLike, Module, Op, Region, TensorType, Type, Value, index
from pyre_std.dialects import arith, cf, scf, tensor
from pyre_std.dialects.mixed import index_value
from pyre_std.scalar import Scalar


def lift_cf_to_scf(module: Module) -> None:
    for op in reversed(module.walk()):
        if isinstance(op, FunctionLike | scf.ExecuteRegion) and len(op.body.blocks) > 1:
            _Machine(op, op.function_type.results if isinstance(op, FunctionLike) else op.result_types).build()


def _reachable(entry: Block) -> list[Block]:
    found = [entry]
    for block in found:
        found += [successor for successor in dict.fromkeys(block.terminator.successors) if successor not in found]
    return found


def _holder(user: Op, region: Region) -> Block | None:
    while user.block and user.block.region is not region and user.parent:
        user = user.parent
    return user.block


class _Machine:
    def __init__(self, op: FunctionLike | scf.ExecuteRegion, results: Sequence[Type]) -> None:
        self.op, self.region = op, op.body
        self.entry, *self.blocks = _reachable(op.body.block)
        self.returned = [Value(type) for type in results]
        crossing = [
            result
            for block in self.blocks
            for inner in block
            for result in inner.results
            if any(_holder(user, self.region) is not block for user in result.uses)
        ]
        self.slots = [*self.returned, *(value for block in self.blocks for value in block.arguments), *crossing]

    def build(self) -> None:
        last = self.entry.terminator
        build = Builder.before(last)
        unset = {slot: self._placeholder(build, slot.type) for slot in self.slots}
        types = [index, *(slot.type for slot in self.slots)]
        before, after = build.region(types, self._test, scf.Condition), build.region(types, self._step, scf.Yield)
        loop = build.op(scf.While, self._leave(build, last, unset), before=before, after=after)
        build.op(
            "func.return" if isinstance(self.op, FunctionLike) else scf.Yield, loop.results[1:][: len(self.returned)]
        )
        for old in [last, *(op for block in self.region.blocks[1:] for op in block)]:
            old.erase()
        del self.region.blocks[1:]

    def _placeholder(self, build: Builder, type: Type) -> Value:
        if isinstance(type, TensorType) and type.ranked:
            return build(tensor.Empty, [index_value(build, 0)] * type.shape.count(None), type=type)
        if type.dtype.kind == "O" or not type.ranked:
            raise self.op.error(f"cannot be compiled: its blocks pass {type} to each other")
        return arith.constant(build, 0, type)

    def _test(self, build: Builder, *state: Value) -> list[Value]:
        return [(Scalar(build, state[0]) >= 0).value, *state]

    def _step(self, build: Builder, number: Value, *state: Value) -> Sequence[Value]:
        def run(block: Block) -> Region:
            def body(inner: Builder) -> Sequence[Value]:
                held = dict(zip(self.slots, state))
                for op in [*block][:-1]:
                    inner.insert(op.clone(held))
                return self._leave(inner, block.terminator, held)

            return build.region((), body, scf.Yield)

        if not self.blocks:
            return number, *state
        default, *branches = map(run, self.blocks)
        cases = range(1, len(self.blocks))
        return build.op(scf.IndexSwitch, number, cases=cases, default=default, branches=branches).results

    def _leave(self, build: Builder, last: Op, held: dict[Value, Value]) -> list[Value]:
        """The state after a block that ends in `last`. `held` has what stands for each of its values."""
        operands = [held.get(value, value) for value in last.operands]

        def state(number: int, targets: Sequence[Value], values: Sequence[Value]) -> list[Value]:
            changed = dict(zip(targets, values))
            return [index_value(build, number), *(changed.get(slot, held[slot]) for slot in self.slots)]

        if not isinstance(last, cf.Branching):
            return state(-1, self.returned, operands)
        states = [
            state(self.blocks.index(block), block.arguments, values)
            for block, values in zip(last.successors, last.passed(operands))
        ]
        if isinstance(last, cf.CondBranch):
            return _choose(build, operands[0], *states)
        chosen = states[0]
        for case, other in reversed([*zip(last.cases, states[1:])]) if isinstance(last, cf.Switch) else ():
            chosen = _choose(build, (Scalar(build, operands[0]) == case).value, other, chosen)
        return chosen


def _choose(build: Builder, condition: Value, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
    def either(a: Value, b: Value) -> Value:
        if a.type.sized and b.type.sized:
            return build(arith.Select, condition, a, b)
        then, otherwise = build.region((), lambda _: a, scf.Yield), build.region((), lambda _: b, scf.Yield)
        return build(scf.If, condition, then=then, otherwise=otherwise)  # their shapes may differ

    return [a if a is b else either(a, b) for a, b in zip(first, second)]
