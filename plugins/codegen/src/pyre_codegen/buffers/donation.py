"""Lets results take the memory of donated arguments."""

from __future__ import annotations

from pyre.ir import Builder, FunctionLike, Op, TensorType, Value
from pyre.target.convention import Hidden, donated_state, donations
from pyre_codegen.buffers.ordering import update_last
from pyre_codegen.kernel import Alloc, Leave, Load, Map, Output, Put, Reuse, Store, Take, contents, needed
from pyre_std.dialects.size import Bind, Require


def check_first(function: FunctionLike) -> None:
    """Let all that can fail come before what is left, so that a failed call seldom has changed its state."""
    if not donated_state(function):
        return
    block = function.body.block
    *ops, end = block
    status = end.operands[-1:] if Hidden.around(function).assertions else ()
    sized = {op for op in ops if any(isinstance(inner, Bind | Require | Put | Take) for inner in op.walk())}
    early = set(needed(ops, status, sized))
    for value in status:
        Builder.before(end).op(Leave, value)
    for op in ops:
        if op not in early:
            block.insert(op, end)


class Donated:
    """Turns a function's donated arguments into `buffers`, before it is bufferized."""

    def __init__(self, function: FunctionLike) -> None:
        self._function, block = function, function.body.block
        update_last(function)
        build, self._heirs = Builder(block, block.first, function.loc), dict[Value, range]()
        for position, results in donations(function).items():
            argument = block.arguments[position]
            if isinstance(argument.type, TensorType) and any(
                function.function_type.results[i] is argument.type for i in results
            ):
                op = build.op(Reuse, argument)
                argument.replace_uses(op.result, op)
                self._heirs[op.result] = results
        self.buffers = list(self._heirs)

    def may_return(self, buffer: Value, position: int) -> bool:
        """Whether a buffer can be this result as it is. An argument's keeps its type."""
        op = buffer.producer(Reuse)
        return not op or (
            position in self._heirs[buffer] and op.source.type is self._function.function_type.results[position]
        )

    def finish(self) -> None:
        """Move results into the buffers that nothing needs any more. Those that are only read become tensors again."""
        if not self.buffers:
            return
        block = self._function.body.block
        times = {inner: time for time, op in enumerate(block) for inner in op.walk()}
        free = {b: max(map(times.__getitem__, b.uses), default=-1) for b in self.buffers if not _is_returned(b)}
        for position, value in enumerate(block.terminator.operands):
            if (output := value.producer(Output)) and (alloc := output.buffer.producer(Alloc)):
                first = min(alloc.result.uses, key=times.__getitem__)
                fitting = [
                    buffer
                    for buffer, last in free.items()
                    if self.may_return(buffer, position)
                    and (last < times[first] or (last == times[first] and _reads_in_step(buffer, alloc.result, first)))
                ]
                if chosen := max(fitting, key=free.__getitem__, default=None):  # the likeliest to be in the cache
                    alloc.replace([chosen])
                    del free[chosen]
        for buffer in self.buffers:
            if (op := buffer.producer(Reuse)) and all(isinstance(user, Load) for user in buffer.uses):
                op.replace([op.source])


def _is_returned(buffer: Value) -> bool:
    return any(isinstance(user, Output) for user in buffer.uses)


def _reads_in_step(source: Value, dest: Value, user: Op) -> bool:
    """Whether `user` stands in a map whose points each load of `source` just the element that they then store."""
    kernel = user.parent
    if not isinstance(kernel, Map) or not isinstance(kernel.parent, FunctionLike) or not isinstance(user, Store):
        return False
    accesses = [op for op in kernel.accesses if isinstance(op, Load | Store) and op.memory in (source, dest)]
    *loads, store = accesses
    return (
        store.memory is dest
        and store.offset.linear
        and kernel.points == contents(dest).length
        and all(isinstance(load, Load) and load.memory is source for load in loads)
        and all(access.offset == store.offset and not access.symbols for access in accesses)
    )
