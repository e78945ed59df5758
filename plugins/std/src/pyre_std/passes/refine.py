"""Carries what is known of shapes forward, through the ops of any dialect.

An op takes part through its `infer`, its `fold` and its canonicalizations. One that hands whole values to blocks
or gets them back, such as a loop or a branch, also has a method `flows`: see `Flows`.
Symbolic sizes travel like numbers, and what an op's checks assume of them becomes a `size.require`.
For a target with symbolic sizes, those that come from data get symbols too: see `data_sizes`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from pyre import Error, InternalError
from pyre.interpreter import Frame, run_op
from pyre.ir import (
    Block,
    Builder,
    CallLike,
    FunctionLike,
    Module,
    Op,
    Size,
    TensorType,
    Type,
    Value,
    compatible,
    inferred_types,
    refined,
)
from pyre.ir.sizes import assumptions, symbols
from pyre.passes import fold
from pyre_std.dialects.checks import Check
from pyre_std.dialects.size import Bind, Require
from pyre_std.dialects.tensor import Cast
from pyre_std.passes.constraints import Constraints
from pyre_std.passes.data_sizes import Binder, can_bind, tell_copies_apart
from pyre_std.passes.size_rules import SMALL, fold_sizes

if TYPE_CHECKING:
    from pyre.target import Target

_MOST_REWRITES = 100_000  # in a row, after which the patterns must be undoing each other


def refine_shapes(module: Module, target: Target | None) -> None:
    refine(module, binds=bool(target and target.symbolic_sizes))


def refine(module: Module, *, keep_signatures: bool = False, simplify: bool = True, binds: bool = False) -> None:
    """Narrow every type to what follows from the functions' argument types.

    With `simplify`, shape computations are folded and ops are canonicalized on the way, which is what makes
    dynamic ops static. Whatever needs an old type, such as a call, gets a `tensor.cast` back to it.
    With `binds`, the sizes that come from data get symbols, in the functions that nothing calls.
    """
    called = {op.callee for op in module.walk() if isinstance(op, CallLike)}
    kept = {function.sym_name for function in module.functions} if keep_signatures else called
    refiner = _Refiner(kept, simplify, binds)
    # Whoever gave the arguments their shapes may not have checked the users.
    refiner.declared = {value: value.type for function in module.entry_points for value in function.body.arguments}
    refiner.visit_block(module.body.block)
    if simplify:
        for op in reversed(module.walk()):
            if op.block and op.dead:
                op.erase()


def run_if_certain(check: Check) -> None:
    """Raise the error of a check that is sure to run and to fail."""
    function, constants = check.parent, [value.constant for value in check.operands]
    if not isinstance(function, FunctionLike) or any(array is None for array in constants):
        return
    if function.visibility == "public" and check.block is function.body.block:
        run_op(check, Frame(), constants)


def _join(a: Type, b: Type) -> Type:
    """What two tensor types have in common."""
    if not isinstance(a, TensorType) or a is b:
        return a
    if not (a.ranked and b.ranked) or a.rank != b.rank:
        return TensorType(None, a.element)
    return a.with_shape(m if m == n else None for m, n in zip(a.shape, b.shape))


def _leaving(op: Op, sources: Iterable[Value]) -> list[Type]:
    """Their types, less the sizes that have a meaning only inside `op`."""
    types = [source.type for source in sources]
    if not any(type.symbolic for type in types):
        return types
    inner = {bind.symbol for block in _blocks(op) for bind in block if isinstance(bind, Bind)}
    return [
        type.with_shape(None if any(s.name in inner for s in symbols(n)) else n for n in type.shape)
        if isinstance(type, TensorType) and type.symbolic and inner
        else type
        for type in types
    ]


def _blocks(op: Op) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def _only_scalars_inside(op: Op) -> bool:
    """Such bodies hold most of a lowered program's ops, and nothing to refine."""
    if isinstance(op, FunctionLike | Module) or hasattr(op, "flows"):
        return False
    return not any(isinstance(x.type, TensorType) for inner in op.walk()[1:] for x in (*inner.operands, *inner.results))


def _flows(op: Op) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    """Those of `op`, and those of the branches between its blocks."""
    for holder in (op, *(block.last for block in _blocks(op) if block.last and block.last.successors)):
        if hasattr(holder, "flows"):
            yield from holder.flows()


def _sources(op: Op) -> dict[Value, list[Value]]:
    found: dict[Value, list[Value]] = {}
    for sources, targets in _flows(op):
        for source, target in zip(sources, targets):
            found.setdefault(target, []).append(source)
    return found


def _goes_round(op: Op) -> bool:
    """Whether a block's argument may hold more than one value."""
    return any(isinstance(target.owner, Block) and len(each) > 1 for target, each in _sources(op).items())


def _unknown(type: Type) -> list[bool] | None:
    return [size is None for size in type.shape] if type.ranked else None


class _Refiner:
    def __init__(self, kept: set[str], simplify: bool, binds: bool) -> None:
        self.kept, self.simplify, self.binds = kept, simplify, binds
        self.binder: Binder | None = None  # of the function being visited
        self.failed: Op | None = None  # the op that raised the last error
        self.declared: dict[Value, Type] = {}  # for each value that is known better now, what its users expected
        self.constraints: Constraints | None = None  # of the function being visited
        self.symbolic = False  # whether it has symbols, which an op of static types may use too

    def visit_block(self, block: Block) -> None:
        op, rewrites = block.first, 0
        while op:
            previous, following = op.previous, op.next
            try:
                again = self._visit(op)
            except Error as error:
                self.failed = self.failed or op
                raise op.locate(error) from None
            if not again and hasattr(op, "flows") and (last := following.previous if following else block.last):
                self._name_arrivals(last.results)
                following = last.next
            if (rewrites := rewrites + 1 if again else 0) > _MOST_REWRITES:
                raise InternalError(f"internal error: the rewrites of {op.name} never settle", op.loc)
            op = (previous.next if previous and previous.block is block else block.first) if again else following

    def _visit(self, op: Op) -> bool:
        """Refine one op. Returns whether it was rewritten, so that what now stands in its place needs a visit."""
        if isinstance(op, FunctionLike):
            tell_copies_apart(op)
            self.constraints, self.symbolic = Constraints(op), op.function_type.symbolic
            self.binder = (
                Binder(op) if self.binds and op.visibility == "public" and op.sym_name not in self.kept else None
            )
        self.symbolic |= isinstance(op, Bind)
        if self.constraints:
            self.constraints.settle(op)
            if isinstance(op, Require):
                self.constraints.adopt(op)
                return False
        if stale := any(value in self.declared for value in op.operands):
            self._restore_operands(op)
        if hasattr(op, "flows"):
            if stale and not op.successors:  # a block's arguments may still be a guess
                op.verify()
        elif stale or self.symbolic or not all(value.type.static for value in (*op.operands, *op.results)):
            self._check(op)
        if (self.simplify or isinstance(op, Cast)) and self._rewrite(op):
            return True
        if self.binder and self._bind(op, self.binder):
            return True
        if op.regions and not _only_scalars_inside(op):
            self._visit_regions(op)
        return False

    def _bind(self, op: Op, binder: Binder) -> bool:
        types = op.result_types
        if changed := binder.apply(op):
            for result, type in zip(op.results, types):
                if result.type is not type:
                    self.declared.setdefault(result, type)
        return changed

    def _name_arrivals(self, values: Sequence[Value]) -> None:
        for value in reversed(values) if self.binder else ():
            if self.binder and value.type.ranked and not value.type.sized and can_bind(value.block):
                self.declared[self.binder.name_arrival(value)] = self.declared.get(value, value.type)

    def _check(self, op: Op) -> None:
        """Apply its rules to what is known now."""
        with assumptions() as conditions:
            op.verify()
            for result, type in zip(op.results, inferred_types(op, op.operand_types) or ()):
                self._narrow(op, result, type)
        self._need(op, conditions)

    def _need(self, op: Op, conditions: Sequence[Size]) -> None:
        if self.constraints and conditions:
            for condition in dict.fromkeys(conditions):
                self.constraints.need(op, condition)
            self.constraints.settle(op)

    def _narrow(self, op: Op, value: Value, type: Type) -> None:
        if not compatible(value.type, type):
            raise op.error(f"declares {value.type}, but its operands give {type}")
        if not value.type.static and (better := refined(value.type, type)) is not value.type:
            self.declared.setdefault(value, value.type)
            value.type = better

    def _restore_operands(self, op: Op) -> None:
        """Give an op that cannot follow a refinement the types that it had."""
        function = op.parent
        if isinstance(op, CallLike):
            self._cast_operands(op, 0, op.function.function_type.inputs)
        elif not op.registered:
            self._cast_operands(op, 0, [self.declared.get(value, value.type) for value in op.operands])
        elif isinstance(function, FunctionLike) and not op.next and not op.successors:
            exits = [block for block in function.body.blocks if not block.terminator.successors]
            if function.sym_name in self.kept or len(exits) > 1:
                self._cast_operands(op, 0, function.function_type.results)

    def _cast_operands(self, op: Op, start: int, types: Sequence[Type]) -> None:
        operands, build = list(op.operands), Builder.before(op)
        for i, type in enumerate(types, start):
            if not compatible(operands[i].type, type):
                raise op.error(
                    f"needs operand {i} to be {type}, but it turns out to be {operands[i].type}", operands[i]
                )
            if operands[i].type is not type and isinstance(type, TensorType):
                operands[i] = build(Cast, operands[i], type=type)
        op.set_operands(operands)
        for cast in build.created:
            with assumptions() as conditions:
                compatible(cast.operands[0].type, cast.result.type)
            self._need(cast, conditions)

    def _rewrite(self, op: Op) -> bool:
        if isinstance(op, Check):
            run_if_certain(op)  # its message says more than the mismatch that it guards against
        build = Builder.before(op)
        shape_like = all(not type.static or type.count <= SMALL for type in op.result_types)
        replacement: Any = fold_sizes(op, build)
        if replacement is None and (shape_like or isinstance(op, Cast)):
            replacement = fold(op, build)
        for pattern in op.dialect.canonicalization.of(type(op)) if self.simplify else ():
            if replacement is None:
                replacement = pattern(op, build)
        if replacement is None or replacement is op:
            return replacement is op
        values = [replacement] if isinstance(replacement, Value) else getattr(replacement, "results", replacement)
        self._replace(op, values)
        return True

    def _replace(self, op: Op, values: Sequence[Value]) -> None:
        for result, value in zip(op.results, values):
            if (expected := self.declared.get(result, result.type)) is not value.type:
                self.declared.setdefault(value, expected)
            result.replace_uses(value)
        op.erase()

    def _visit_regions(self, op: Op) -> None:
        if any(isinstance(target.owner, Block) and not target.type.sized for target in _sources(op)):
            op = self._settle_arguments(op)
        else:
            for block in _blocks(op):
                self.visit_block(block)
        if self.constraints and hasattr(op, "flows"):
            self.constraints.settle_all(op)
        sources = _sources(op)
        for result in op.results:
            if result in sources:
                self._narrow(op, result, reduce(_join, _leaving(op, sources[result])))
        if sources:
            self._widen_sources(op)
            if any(source.type.symbolic for each in sources.values() for source in each):
                self._check(op)
        if isinstance(op, FunctionLike) and self.constraints:
            self.constraints.settle_all(op)
            self.constraints.drop_settled()
            self.constraints = None
        if isinstance(op, FunctionLike) and op.body.blocks and op.sym_name not in self.kept:
            op.retype()

    def _settle_arguments(self, op: Op) -> Op:
        """Refine the blocks on the guess that loops keep their shapes, and try again on a copy where they do not."""
        limits: dict[tuple[int, int], Type] = {}
        declared = {(i, value.index): value.type for i, block in enumerate(_blocks(op)) for value in block.arguments}
        while True:
            trial = Builder.before(op).insert(op.clone())
            blocks = _blocks(trial)
            try:
                self._visit_guessing(trial, limits)
            except Error as error:
                # An op under a condition may be meant for later turns, as one that reads what the first has appended.
                is_guarded = self.failed and self.failed.parent is not trial and hasattr(self.failed.parent, "flows")
                if isinstance(error, InternalError) or limits == declared or not is_guarded or not _goes_round(trial):
                    raise
                limits, self.failed = dict(declared), None
                trial.erase()
                continue
            sources, settled = _sources(trial), True
            for (position, number), type in declared.items():
                argument = blocks[position].arguments[number]
                wide = reduce(_join, _leaving(trial, sources.get(argument, ())), argument.type)
                if _unknown(refined(type, wide)) != _unknown(argument.type):
                    limits[position, number], settled = wide, False
            if settled:
                self._replace(op, trial.results)
                return trial
            trial.erase()

    def _visit_guessing(self, op: Op, limits: Mapping[tuple[int, int], Type]) -> None:
        blocks = _blocks(op)
        if isinstance(op, FunctionLike):
            self.constraints = Constraints(op)
        for position, block in enumerate(blocks):
            sources, ahead = _sources(op), blocks[position:]
            for argument in block.arguments:
                seen = _leaving(op, (source for source in sources.get(argument, ()) if source.block not in ahead))
                seen += [limits[key]] if (key := (position, argument.index)) in limits else []
                if seen:
                    self._narrow(op, argument, reduce(_join, seen))
            self._name_arrivals([argument for argument in block.arguments if argument in sources])
            self.visit_block(block)
        if self.constraints:
            self.constraints.settle_all(op)

    def _widen_sources(self, op: Op) -> None:
        """Cast what is handed on to the type that receives it, where other sources made that wider."""
        holders = [op, *(block.last for block in _blocks(op) if block.last)]
        for sources, targets in list(_flows(op)):
            if not any(source in self.declared or source.type.symbolic for source in sources):
                continue
            for holder in holders:
                starts = range(len(holder.operands) - len(sources), -1, -1)
                start = next((i for i in starts if holder.operands[i : i + len(sources)] == tuple(sources)), None)
                if start is not None:
                    self._cast_operands(holder, start, [target.type for target in targets])
                    break
