"""`kernel-bufferize`: gives each computed tensor a buffer, and updates it in place where nothing needs the old value.

Constants stay tensors, which kernels can load from but never change. So do arguments, unless they are donated.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Affine, Block, Builder, CallLike, FunctionLike, Module, Op, TensorType, Type, Value
from pyre_codegen.buffers.arena import comes_from_data
from pyre_codegen.buffers.donation import Donated, check_first
from pyre_codegen.buffers.updates import reads_own_elements, write_aside
from pyre_codegen.builder import is_reshape
from pyre_codegen.builder.domains import simplify_domain
from pyre_codegen.kernel import Alloc, BufferType, Call, Load, Map, Output, Put, Reuse, Store, Take, Yield, contents
from pyre_std.dialects import arith, scf, tensor


def bufferize(module: Module) -> None:
    for function in module.functions:
        if function.body.blocks:
            _Bufferizer(function).run()


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def _allocate(build: Builder, like: Value) -> Value:
    return build(Alloc, type=contents(like))


def _copy(build: Builder, source: Value, dest: Value) -> Value:
    def body(inner: Builder) -> tuple[()]:
        inner.op(Store, inner(Load, source, (), offset=Affine.dim(0)), dest, (), offset=Affine.dim(0))
        return ()

    if length := contents(dest).length:
        simplify_domain(build.op(Map, (), extents=[length], body=build.region([], body, Yield)))
    return dest


def _assign(build: Builder, dests: Sequence[Value], sources: Sequence[Value]) -> None:
    """Copy all at once: a source that is another copy's destination is set aside first."""
    moves = [(dest, source) for dest, source in zip(dests, sources) if dest is not source]
    written = {dest for dest, _ in moves}
    moves = [(d, _copy(build, s, _allocate(build, s)) if s in written else s) for d, s in moves]
    for dest, source in moves:
        _copy(build, source, dest)


def _keep(values: Sequence[Value]) -> list[Value]:
    """Those that are not tensors, numbered anew."""
    kept = [value for value in values if not _is_tensor(value)]
    for position, value in enumerate(kept):
        value.index = position
    return kept


class _Bufferizer:
    """Goes through the ops in order. Uses of a tensor that it has passed become uses of its buffer.

    `owned` holds the buffers that the current block may overwrite once it has no other use for them.
    """

    def __init__(self, function: FunctionLike) -> None:
        self._function = function
        for op in function.walk():
            if is_reshape(op):  # memory is flat
                op.replace([op.operands[0]])
        check_first(function)
        self._donated = Donated(function)
        self._positions = {op: position for position, op in enumerate(function.walk())}

    def run(self) -> None:
        block, owned = self._function.body.block, set(self._donated.buffers)
        self._block(block, owned)
        end, results = block.terminator, []
        build = Builder.before(end)
        for position, (value, type) in enumerate(zip(end.operands, self._function.function_type.results)):
            if isinstance(type, TensorType):
                if not type.sized:
                    raise end.error(f"needs a static shape, but returns {type}")
                is_free = value in owned and self._donated.may_return(value, position) and self._suits(value, type)
                buffer = value if is_free else _copy(build, value, build(Alloc, type=BufferType.holding(type)))
                owned.discard(buffer)
                value = build(Output, buffer, type=type)
            results.append(value)
        end.set_operands(results)
        for op in self._function.walk():
            if isinstance(op, tensor.Empty) and op.result.uses:
                op.replace([_allocate(Builder.before(op), op.result)])
            elif isinstance(op, tensor.Empty | arith.Constant | Alloc) and not op.result.uses:
                op.erase()
        self._donated.finish()

    def _suits(self, buffer: Value, result: Type) -> bool:
        """The caller brings the memory for a result whose size it knows, and nothing else may size that."""
        if comes_from_data(self._function, *result.sizes):
            return not buffer.producer(Reuse)
        return not buffer.producer(Take) and not comes_from_data(self._function, contents(buffer).length)

    def _block(self, block: Block, owned: set[Value]) -> None:
        for op in block:
            match op:
                case Map():
                    self._map(op, owned)
                case scf.For():
                    self._for(op, owned)
                case scf.While():
                    self._while(op, owned)
                case scf.If():
                    self._if(op, owned)
                case Take():
                    op.result.type = contents(op.result)
                    owned.add(op.result)
                case Put():
                    movable = {op.memory} & owned if _is_made_for(op.memory, op) else set()
                    op.set_operands([self._take(op, op.memory, movable, ()), op.dest])
                case CallLike():
                    if not all(isinstance(x.type, TensorType | BufferType) for x in (*op.operands, *op.results)):
                        raise op.error("can be given buffers only if all that it takes and gives are tensors")
                    build = Builder.before(op)
                    buffers = [_allocate(build, result) for result in op.results]
                    build.op(Call, [*op.operands, *buffers], callee=op.callee)
                    op.replace(buffers)
                    owned.update(buffers)
                case tensor.Empty() | arith.Constant():
                    pass
                case _ if any(map(_is_tensor, op.results)):
                    raise op.error("cannot be compiled for this target")

    def _is_last_use(self, memory: Value, op: Op) -> bool:
        """Whether nothing that may run after `op` uses `memory`. The other branch of an `if` does not count."""
        here = self._positions[op]
        return not any(self._positions.get(user, -1) > here and _may_follow(user, op) for user in memory.uses)

    def _take(self, op: Op, memory: Value, owned: set[Value], others: Sequence[Value]) -> Value:
        """A buffer with the contents of `memory` that `op`, which also uses `others`, may overwrite."""
        if memory in owned and memory not in others and self._is_last_use(memory, op):
            return memory
        build = Builder.before(op)
        buffer = _allocate(build, memory)
        owned.add(buffer)
        return buffer if memory.producer(tensor.Empty) else _copy(build, memory, buffer)

    def _dest(self, op: Map, position: int, owned: set[Value], captured: Sequence[Value]) -> Value:
        memory, others = op.dests[position], [*op.dests[:position], *op.dests[position + 1 :]]
        is_free = memory in owned and memory not in others and self._is_last_use(memory, op)
        if is_free and memory in captured and (reads_own_elements(op, position) or write_aside(op, position)):
            return memory
        return self._take(op, memory, owned, [*captured, *others])

    def _map(self, op: Map, owned: set[Value]) -> None:
        captured = op.captures()
        buffers = [self._dest(op, position, owned, captured) for position in range(len(op.dests))]
        for buffer, argument, result in zip(buffers, op.body.arguments, op.results):
            argument.replace_uses(buffer)
            result.replace_uses(buffer)
        op.set_operands(())
        op.results, op.body.block.arguments = (), []

    def _carry(self, op: Op, inits: Sequence[Value], constant: Sequence[bool], owned: set[Value]) -> list[Value]:
        """The memory of each tensor that a loop carries. One that never changes needs no buffer."""
        shared = [*op.captures(), *(init for init, same in zip(inits, constant) if same)]
        return [
            init if same else self._take(op, init, owned, [*shared, *inits[:i], *inits[i + 1 :]])
            for i, (init, same) in enumerate(zip(inits, constant))
        ]

    def _body(self, block: Block, given: Sequence[Value], owned: set[Value]) -> list[Value]:
        """Bufferize a block whose tensor arguments are in `given`, and return the memory of the tensors it yields."""
        for argument, memory in zip(filter(_is_tensor, block.arguments), given):
            argument.replace_uses(memory)
        block.arguments = _keep(block.arguments)
        end = block.terminator
        tensors = [_is_tensor(value) or isinstance(value.type, BufferType) for value in end.operands]
        self._block(block, owned)
        yielded = [value for value, is_tensor in zip(end.operands, tensors) if is_tensor]
        end.set_operands(value for value, is_tensor in zip(end.operands, tensors) if not is_tensor)
        return yielded

    def _finish(self, op: Op, memories: Sequence[Value]) -> None:
        for result, memory in zip(filter(_is_tensor, op.results), memories):
            result.replace_uses(memory)
        op.results = tuple(_keep(op.results))
        op.set_operands(value for value in op.operands if not isinstance(value.type, TensorType | BufferType))

    def _for(self, op: scf.For, owned: set[Value]) -> None:
        carried = [c for c in zip(op.inits, op.body.arguments[1:], op.body.yielded) if _is_tensor(c[1])]
        constant = [argument is yielded for _, argument, yielded in carried]
        memories = self._carry(op, [init for init, _, _ in carried], constant, owned)
        yielded = self._body(op.body.block, memories, {m for m, same in zip(memories, constant) if not same})
        _assign(Builder.before(op.body.block.terminator), memories, yielded)
        self._finish(op, memories)

    def _while(self, op: scf.While, owned: set[Value]) -> None:
        before, after = op.before.block, op.after.block
        source = dict(zip(after.arguments, before.terminator.operands[1:]))
        carried = [c for c in zip(op.inits, before.arguments, op.after.yielded) if _is_tensor(c[1])]
        constant = [source.get(yielded) is argument for _, argument, yielded in carried]
        memories = self._carry(op, [init for init, _, _ in carried], constant, owned)
        changing = {memory for memory, same in zip(memories, constant) if not same}
        forwarded = self._body(before, memories, set(changing))
        passed: list[Value] = []
        for memory, result in zip(forwarded, filter(_is_tensor, op.results)):
            stays = memory in memories and (memory not in changing or memory not in passed)
            passed.append(memory if stays else _allocate(Builder.before(op), result))
        _assign(Builder.before(before.terminator), passed, forwarded)
        fresh = {memory for memory in passed if memory not in memories}
        yielded = self._body(after, passed, changing | fresh)
        _assign(Builder.before(after.terminator), memories, yielded)
        owned |= fresh
        self._finish(op, passed)

    def _if(self, op: scf.If, owned: set[Value]) -> None:
        spare = {memory for memory in op.captures() if memory in owned and self._is_last_use(memory, op)}
        blocks = [block for region in op.regions for block in region.blocks]
        branches = [self._body(block, (), set(spare)) for block in blocks]
        memories: list[Value] = []
        spare = {memory for memory in spare if not any(isinstance(user, Put) for user in memory.uses)}
        for result, *choices in zip(filter(_is_tensor, op.results), *branches):
            reused = next((memory for memory in choices if memory in spare and memory not in memories), None)
            memories.append(reused or _allocate(Builder.before(op), result))
        for block, yielded in zip(blocks, branches):
            for i, memory in enumerate(memories):
                made = yielded[i]
                if memory not in spare and made.producer(Alloc) and made.block is block and yielded.count(made) == 1:
                    made.replace_uses(memory)  # the branch computes straight into the result
                    yielded[i] = memory
            _assign(Builder.before(block.terminator), memories, yielded)
        owned.update(memories)
        self._finish(op, memories)


def _is_made_for(memory: Value, user: Op) -> bool:
    """Whether it is a buffer that is made anew each time before `user` runs."""
    while user.block is not memory.block and isinstance(user.parent, scf.If):
        user = user.parent
    return user.block is memory.block and isinstance(memory.owner, Alloc | Take)


def _may_follow(user: Op, op: Op) -> bool:
    """Whether `user`, which stands later in the text, is neither inside `op` nor in another branch than it."""
    around = {}
    inner = op
    while inner.parent:
        around[inner.parent] = inner.block
        inner = inner.parent
    while user is not op:
        parent = user.parent
        if parent is None or parent in around:
            return parent is None or user.block is around[parent] or not isinstance(parent, scf.If)
        user = parent
    return False
