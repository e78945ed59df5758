"""Collects what a function needs of its symbolic sizes, and rewrites them by what that tells.

Each condition becomes a `size.require`. One that stands right after the place where its symbols get their values
holds wherever they are used, so equal sizes can then be written alike, and a symbol can have a narrower range.
One from a block that may not run stays in that block, and tells nothing.
"""

from __future__ import annotations

import math

from pyre.ir import Block, Builder, FunctionLike, Op, Size, leaves, sizes
from pyre.ir.sizes import Atom, Function, Symbol, Symbolic
from pyre.ir.symbolic import axis_name, resize, resized, symbol_places, symbols_in
from pyre_std.dialects.size import Bind, Require, known_size


class Constraints:
    def __init__(self, function: FunctionLike) -> None:
        self._function, self._places = function, symbol_places(leaves(function.function_type.inputs))
        self._equal: dict[Atom, Size] = {}
        self._known: dict[str, Size] = {}  # the values of bound symbols that have turned out not to be data
        self._settled: dict[Size, Size] = {}
        self._binds: dict[str, Bind] = {}
        self._scope: Bind | None = None  # what is being learnt is checked right after it
        self._stated: dict[tuple[Block | None, Size], Require] = {}

    def settled(self, size: Size) -> Size:
        if size not in self._settled:
            known: dict[Atom, Size] = {s: self._known[s.name] for s in sizes.symbols(size) if s.name in self._known}
            self._settled[size] = sizes.substitute(sizes.substitute(size, known) if known else size, self._equal)
        return self._settled[size]

    def settle(self, op: Op) -> None:
        """Write its sizes, and its operands', by all that is known so far."""
        if isinstance(op, Bind):
            self._meet(op)
        self._rewrite(op)

    def _meet(self, op: Bind) -> None:
        if self._binds.get(op.symbol) is op:
            return
        if self._binds.pop(op.symbol, None):  # what held for a copy of it need not hold now
            self._equal = {old: new for old, new in self._equal.items() if op.symbol not in _names(old.size, new)}
            self._known.pop(op.symbol, None)
        if (size := known_size(op.value)) is not None and sizes.at_most(0, size):
            self._known[op.symbol] = self.settled(size)
        self._binds[op.symbol], self._settled = op, {}

    def settle_all(self, root: Op) -> None:
        for op in root.walk() if self._equal or self._known else ():
            self._rewrite(op)
        if root is self._function and self._equal:
            self._rename_lost()

    def drop_settled(self) -> None:
        """A bound symbol that has turned out to be a number goes, since some targets take none."""
        numbers = {name: size for name, size in self._known.items() if not sizes.is_symbolic(size)}

        def filled(size: Size) -> Size:
            return sizes.substitute(size, {s: numbers[s.name] for s in sizes.symbols(size) if s.name in numbers})

        ops = self._function.walk() if numbers else []
        for op in ops:
            if isinstance(op, Require):
                resize(op, filled)
                if op.condition == 1:
                    op.erase()
        unused = numbers.keys() - {symbol.name for symbol in symbols_in(ops)}
        for op in ops:
            if isinstance(op, Bind) and op.symbol in unused:
                op.erase()

    def _rename_lost(self) -> None:
        """A condition on a symbol that no argument has any more calls it after the dimension that had it."""
        kept = symbol_places(leaves([value.type for value in self._function.body.arguments]))
        lost = {name: Symbol(axis_name(*at)).size for name, at in self._places.items() if name not in kept}
        for op in self._function.walk() if lost else ():
            if isinstance(op, Require):
                resize(
                    op, lambda size: sizes.substitute(size, {s: lost.get(s.name, s.size) for s in sizes.symbols(size)})
                )

    def _rewrite(self, op: Op) -> None:
        if (self._equal or self._known) and not isinstance(op, Require):
            resize(op, self.settled)
            for value in op.operands:
                if value.type.symbolic:
                    value.type = resized(value.type, self.settled)

    def need(self, op: Op, condition: Size) -> None:
        """Make sure that `op` runs only if the condition holds."""
        for part in _conjuncts(self.settled(condition)):
            if not part:
                raise op.error(f"needs {sizes.describe(condition)}, which other ops rule out")
            while op.parent and op.parent is not self._function and not hasattr(op.parent, "flows"):
                op = op.parent
            self.adopt(
                Builder.before(op).op(Require, condition=part, message=f"{op.name} needs {sizes.describe(part)}")
            )

    def adopt(self, op: Require) -> None:
        """Check it at the first place from which it is sure to be reached, and learn from it."""
        condition, latest = self.settled(op.condition), self._latest(op.condition, *op.shown)
        home, block = latest.block if latest else self._function.body.block, op.block
        while block and block is not home and block.parent and getattr(block.parent, "trip_count", None):
            block = block.parent.block
        first = self._stated.setdefault((block, op.condition), op)
        if op.condition == 1 or (first is not op and first.block) or not block:
            op.erase()
            return
        anchor = latest.next if latest and block is home else block.first
        while isinstance(anchor, Require) and anchor is not op:
            anchor = anchor.next
        if anchor is not op and (block is home or hasattr(block.parent, "flows")):
            block.insert(op, anchor)
        self._scope = latest
        for part in _conjuncts(condition) if block is home else ():
            self._learn(self.settled(part))

    def _latest(self, *conditions: Size) -> Bind | None:
        names = _names(*conditions)
        return next((op for name, op in reversed(self._binds.items()) if name in names), None)

    def _learn(self, condition: Size) -> None:
        test = sizes.as_atom(condition)
        if isinstance(test, Function) and test.is_test:
            (self._eliminate if test.kind == "zero" else self._bound)(test.operands[0])
            if test.kind == "natural" and self._scope:  # as in an offset that clamps
                self._eliminate(self.settled(sizes.largest(-test.operands[0], 0)), functions_only=True)
            if sizes.as_atom(self.settled(condition)) == test:
                self._replace(test, 1)
        other = sizes.as_atom(1 - condition)
        if isinstance(other, Function) and other.kind == "zero" and sizes.at_most(0, other.operands[0]):
            self._bound(other.operands[0] - 1)

    def _bound(self, size: Size) -> None:
        """It is not negative."""
        atom = next(iter(size.atoms)) if isinstance(size, Symbolic) and len(size.atoms) == 1 else None
        parts = atom and sizes.linear_in(size, atom)
        if not atom or not parts:
            return
        factor, rest = parts
        least, most = (-(rest // factor), math.inf) if factor > 0 else (0, rest // -factor)
        if isinstance(atom, Symbol):
            if max(least, atom.least) <= min(most, atom.most):
                self._replace(atom, atom.within(least, most).size)
        elif atom.kind == "floor" and not sizes.is_symbolic(step := atom.operands[1]):
            self._bound(
                atom.operands[0] - least * step if factor > 0 else (int(most) + 1) * step - 1 - atom.operands[0]
            )
        elif atom.kind == "max" and factor > 0:
            open = [operand for operand in atom.operands if not sizes.at_most(operand, least - 1)]
            if len(open) == 1:
                self._bound(open[0] - least)

    def _eliminate(self, size: Size, *, functions_only: bool = False) -> None:
        """It is 0. Write one of its atoms in terms of the others: the most intricate or the latest."""
        options = []
        for atom in size.atoms if isinstance(size, Symbolic) else ():
            if functions_only and isinstance(atom, Symbol):
                continue
            factor, rest = sizes.linear_in(size, atom) or (0, 0)
            if factor in (1, -1) and sizes.substitute(rest, {atom: 0}) == rest and self._is_in_scope(atom, rest):
                options.append((atom, -factor * rest))
        if options:
            atom, value = max(options, key=lambda o: (sizes.at_most(0, o[1]), isinstance(o[0], Function), o[0].name))
            self._replace(atom, value)
            if isinstance(atom, Symbol):
                self._bound(self.settled(value) - atom.least)
                if atom.most < math.inf:
                    self._bound(int(atom.most) - self.settled(value))

    def _is_in_scope(self, atom: Atom, size: Size) -> bool:
        """Whether the symbols of `size` have their values wherever the atom's do."""
        return self._latest(atom.size, size) is self._latest(atom.size)

    def _replace(self, atom: Atom, value: Size) -> None:
        """An atom that has a value before the condition is checked stays as it is."""
        if value != atom.size and self._latest(atom.size) is self._scope:
            change = {atom: value}
            equal = {old: sizes.substitute(new, change) for old, new in self._equal.items()}
            for old, new in list(equal.items()):  # a function is written anew when its operands are
                if isinstance(renamed := sizes.as_atom(sizes.substitute(old.size, change)), Function) and old != atom:
                    equal.setdefault(renamed, new)
            self._equal = {old: new for old, new in equal.items() if old.size != new} | change
            self._settled = {}


def _names(*conditions: Size) -> set[str]:
    return {symbol.name for symbol in sizes.symbols(*conditions)}


def _conjuncts(condition: Size) -> list[Size]:
    """The conditions that it is the product of."""
    if not isinstance(condition, Symbolic):
        return [] if condition else [0]
    match list(condition.terms.items()):
        case [(monomial, 1)]:
            return [atom.size for atom in monomial]
    return [condition]
