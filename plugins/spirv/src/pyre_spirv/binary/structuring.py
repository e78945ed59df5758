"""Nests the flat blocks of a binary's function into selections and loops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pyre import Error
from pyre.ir import Block, Builder, Op, Region, Value
from pyre_spirv.dialect.control_flow import Branch, Loop, Merge, Selection, SelectionMerge
from pyre_spirv.grammar import Enumeration

_DEEPEST = 40  # regions, since text may nest only so far


@dataclass
class Header:
    """What OpSelectionMerge or OpLoopMerge says. Only a loop has a continue block."""

    control: str
    merge: Block
    continues: Block | None = None

    @property
    def blocks(self) -> list[Block]:
        return [self.merge, self.continues] if self.continues else [self.merge]


def plain_hints(kind: Enumeration, control: str) -> int:
    """The bits of a selection's or a loop's hints. Those that take a number, which text cannot say, are left out."""
    return sum(entry.number for entry in kind.entries(control) if not entry.parameters)


def in_order(entry: Block, successors: Callable[[Block], Iterable[Block]]) -> list[Block]:
    """The blocks that `entry` leads to, each before its successors but for back edges, and earlier successors first."""
    order, seen, stack = [], {entry}, [(entry, list(successors(entry)))]
    while stack:
        waiting = stack[-1][1]
        if not waiting:
            order.append(stack.pop()[0])
        elif (following := waiting.pop()) not in seen:
            seen.add(following)
            stack.append((following, list(successors(following))))
    return order[::-1]


def targets(block: Block) -> list[Block]:
    """Where it branches to, and then where it says that a selection merges."""
    end = block.terminator
    return [*end.successors, *(end.previous.successors if end.previous else ())]


class Structurer:
    """Works from the last header to the first, so that a construct finds those inside it already nested."""

    def __init__(self, entry: Block, headers: dict[Block, Header]) -> None:
        self._headers = headers
        self._blocks = in_order(entry, self._successors)
        self._headers = {block: headers[block] for block in self._blocks if block in headers}  # in order
        self._depths = Counter[Block]()

    def _successors(self, block: Block) -> list[Block]:
        return [*targets(block), *(self._headers[block].blocks[::-1] if block in self._headers else ())]

    def run(self) -> Region:
        for block in [block for block, header in self._headers.items() if header.continues]:
            self._separate(block)
        self._blocks = in_order(self._blocks[0], self._successors)
        self._places = {block: i for i, block in enumerate(self._blocks)}
        self._edges = Counter(target for block in self._blocks for target in targets(block))
        self._claims = Counter(target for header in self._headers.values() for target in header.blocks)
        for block in reversed(self._blocks):
            if header := self._headers.pop(block, None):
                self._claims.subtract(header.blocks)
                self._nest(block, header)
            self._extend(block)
        entry = self._blocks[0]
        if entry.terminator.name == "spirv.Unreachable":  # MLIR does not let a first block end so
            (rest := Block()).insert(entry.terminator)
            Builder(entry).op(Branch, (), successors=[rest])
        return Region(*in_order(entry, targets))

    def _separate(self, block: Block) -> None:
        """Let a loop's header only enter the loop, and hand the rest to a new block. Give it a continue block too."""
        header, inner = self._headers[block], Block(value.type for value in block.arguments)
        for op in block:
            inner.insert(op)
        for old, new in zip(block.arguments, inner.arguments):
            old.replace_uses(new)
        Builder(block).op(Branch, block.arguments, successors=[inner])
        if header.continues is block:
            header.continues = Block()
            header.continues.insert(inner.terminator)
            Builder(inner).op(Branch, (), successors=[header.continues])
        assert header.continues
        ends = (block, header.merge)
        for source in in_order(header.continues, lambda b: [s for s in self._successors(b) if s not in ends]):
            end = source.terminator
            end.successors = tuple(inner if target is block else target for target in end.successors)

    def _extend(self, block: Block) -> None:
        """Take in the block that follows, if nothing else leads there."""
        while isinstance(end := block.terminator, Branch):
            following = end.successors[0]
            if self._edges[following] > 1 or self._claims[following] or self._places[following] <= self._places[block]:
                return
            passed = end.operands
            end.erase()
            self._absorb(block, following, passed)

    def _absorb(self, block: Block, following: Block, arguments: Iterable[Value]) -> None:
        for argument, value in zip(following.arguments, arguments):
            argument.replace_uses(value)
        for op in following:
            block.insert(op)
        self._depths[block] = max(self._depths[block], self._depths[following])

    def _members(self, block: Block, header: Header) -> list[Block] | None:
        """The blocks between a header and its merge block, if all ways in and out are through those two."""

        def successors(source: Block) -> list[Block]:
            if source is not block and (source is header.merge or self._claims[source]):
                return []
            return [*targets(source), *(header.blocks if source is block else ())]

        found = in_order(block, successors)[1:]
        if header.merge is block or any(self._claims[b] or self._places[b] < self._places[block] for b in found):
            return None
        members = [member for member in found if member is not header.merge]
        edges = Counter(target for source in (block, *members) for target in targets(source))
        closed = not edges[block] and all(edges[each] == self._edges[each] for each in found)
        return members if closed else None

    def _nest(self, block: Block, header: Header) -> None:
        members, merge = self._members(block, header), header.merge
        depth = 1 + max((self._depths[member] for member in members or ()), default=0)
        if header.continues and (members is None or depth > _DEEPEST or header.continues not in members):
            raise Error("has a loop that is not structured, or is nested too deep")
        if members is None or (depth > _DEEPEST // 2 and not header.continues):
            Builder.before(block.terminator).op(SelectionMerge, control=header.control, successors=[merge])
            self._edges[merge] += 1
            return
        if header.continues:
            inner = block.terminator.successors[0]
            members.sort(key=lambda member: (member is not inner, inner in member.terminator.successors))
        first, last = Block(), Block(value.type for value in merge.arguments)
        first.insert(block.terminator)
        region = Region(first, *members, last)
        for op in (op for member in region.blocks for op in member if merge in op.successors):
            op.successors = tuple(last if target is merge else target for target in op.successors)
        kind = Loop if header.continues else Selection
        construct = Builder(block).op(kind, body=region, control=header.control, types=())
        results = _export(construct, last)
        self._depths[block] = max(self._depths[block], depth)
        self._absorb(block, merge, results)


def _export(construct: Op, last: Block) -> tuple[Value, ...]:
    """Give as results the arguments of the last block, and then the values inside that are used outside."""
    inside, exported = set(construct.walk()), list(last.arguments)
    for block in construct.regions[0].blocks[:-1]:
        defined = [*block.arguments, *(result for op in block for result in op.results)]
        exported += [value for value in defined if not inside.issuperset(value.uses)]
    construct.results = tuple(Value(value.type, construct, i) for i, value in enumerate(exported))
    for value, result in zip(exported, construct.results):
        for user in set(value.uses) - inside:
            user.set_operands(result if operand is value else operand for operand in user.operands)
    Builder(last).op(Merge, exported)
    return construct.results
