"""The SSA graph: values, ops, blocks and regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar

from pyre.diagnostics import Error, Location, Undecided
from pyre.ir.attributes import Array
from pyre.ir.types import Type
from pyre.registry import resolve

if TYPE_CHECKING:
    from pyre.ir.builder import Builder
    from pyre.ir.dialect import Dialect
    from pyre.ir.fields import Schema

# `pyre.text` and `pyre.interpreter` are built on the IR, and hand their objects to an op's methods.
Draft: TypeAlias = Any
Frame: TypeAlias = Any
Parser: TypeAlias = Any
Printer: TypeAlias = Any
OpT = TypeVar("OpT", bound="Op")


class NoSemantics(Error):
    """The interpreter met an op whose definition does not say what it computes."""


class Trait(Enum):
    Pure = auto()  # no effects of its own; those of the ops in its regions still count
    Commutative = auto()
    Elementwise = auto()  # `evaluate` broadcasts, and each result element depends on one element of each operand
    ConstantLike = auto()  # no operands, and `evaluate()` is free
    NoFold = auto()  # pure, but its value depends on where it stands, or is not worth storing
    Terminator = auto()
    NoTerminator = auto()  # its blocks need no terminator
    Isolated = auto()  # its regions use no value from outside
    SymbolTable = auto()
    EqualVariadics = auto()  # its variadic operands all have one length

    __hash__ = object.__hash__  # an enum's own is a Python call, and traits are looked up for every op


# Passes ask for these on every op, and looking up an enum's member costs more than the question.
Pure = Trait.Pure
Commutative = Trait.Commutative
Elementwise = Trait.Elementwise
ConstantLike = Trait.ConstantLike
NoFold = Trait.NoFold
Terminator = Trait.Terminator
NoTerminator = Trait.NoTerminator
Isolated = Trait.Isolated
SymbolTable = Trait.SymbolTable
EqualVariadics = Trait.EqualVariadics


class Value:
    """A result of an op, or an argument of a block. `uses` counts the uses by each op."""

    __slots__ = ("index", "owner", "type", "uses")

    def __init__(self, type: Type, owner: Op | Block | None = None, index: int = 0) -> None:
        self.type, self.owner, self.index = type, owner, index
        self.uses: dict[Op, int] = {}

    def __repr__(self) -> str:
        return f"<value of {self.owner!r}: {self.type}>"

    def producer(self, kind: type[OpT]) -> OpT | None:
        """The op that makes this value, if it is a `kind`."""
        return self.owner if isinstance(self.owner, kind) else None

    def made_by(self, *names: str) -> Op | None:
        """The op that makes this value, if it has one of these names."""
        return self.owner if isinstance(self.owner, Op) and self.owner.name in names else None

    @property
    def constant(self) -> Array | None:
        """The value, where a constant op makes it."""
        owner = self.owner
        return owner.evaluate() if isinstance(owner, Op) and ConstantLike in owner.traits else None

    @property
    def block(self) -> Block | None:
        return self.owner.block if isinstance(self.owner, Op) else self.owner

    @property
    def loc(self) -> Location | None:
        owner = self.owner.parent if isinstance(self.owner, Block) else self.owner
        return owner.loc if owner else None

    def replace_uses(self, new: Value, keep: Op | None = None) -> None:
        """Make every user but `keep` use `new`."""
        if new is not self:
            for user in [user for user in self.uses if user is not keep]:
                user.operands = tuple([new if value is self else value for value in user.operands])
                new.uses[user] = new.uses.get(user, 0) + self.uses.pop(user)


class Op:
    """An operation. A subclass declares its fields and overrides the methods below that apply to it."""

    __slots__ = ("attrs", "block", "loc", "next", "operands", "previous", "regions", "results", "successors")

    name: str
    dialect: ClassVar[Dialect]
    schema: ClassVar[Schema]
    traits: ClassVar[frozenset[Trait]] = frozenset()
    syntax: ClassVar[str | None] = None  # see pyre.text.format; without one, the op has only the generic form
    result_count: ClassVar[int | None] = 1  # None for any number
    successor_count: ClassVar[int | None] = 0
    registered: ClassVar[bool] = True  # whether an installed dialect defines it

    def __init__(
        self,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        attrs: dict[str, Any] | None = None,
        regions: Iterable[Region] = (),
        loc: Location | None = None,
        successors: Iterable[Block] = (),
    ) -> None:
        self.operands: tuple[Value, ...] = tuple(operands)
        self.results: tuple[Value, ...] = tuple([Value(type, self, i) for i, type in enumerate(types)]) if types else ()
        self.attrs: dict[str, Any] = {} if attrs is None else attrs
        self.regions: tuple[Region, ...] = tuple(regions)
        self.successors: tuple[Block, ...] = tuple(successors)
        self.loc = loc
        self.block: Block | None = None
        self.previous: Op | None = None
        self.next: Op | None = None
        for value in self.operands:
            value.uses[self] = value.uses.get(self, 0) + 1
        for region in self.regions:
            region.parent = self

    # What a definition overrides.

    def verify(self) -> None:
        """Raise `self.error(...)` if the op is invalid. Its fields and its regions are checked already."""

    def verify_encodings(self) -> None:
        """The same for what its operands' encodings mean, if one has any. All else is valid already."""

    if TYPE_CHECKING:  # each definition names its own operands
        infer: Any
        evaluate: Any
        execute: Any
        fold: Any
    else:

        def infer(self, *operands: Type) -> Type | Sequence[Type] | None:
            """The result types for these operand types, or None where only the declared ones tell."""
            return None

        def evaluate(self, *operands: Array) -> Any:
            """The result, or a sequence of them. The caller casts each to its declared element type."""
            raise NoSemantics(f"{self.name} cannot be run by the interpreter", self.loc)

        def execute(self, frame: Frame, *operands: Array) -> Any:
            """`evaluate`, for an op that runs regions or calls functions."""
            return self.evaluate(*operands)

        def fold(self, *operands: Array | None) -> Value | Array | None:
            """An existing value or a constant that equals the result. An operand that is not constant is None."""
            return None

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        """Read what follows the op's name into `draft`. Of an operand, only the type may matter."""
        parser.formatted(cls, draft)

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        """Turn an older spelling into today's. `build` adds ops in front of this one."""

    def print(self, printer: Printer) -> str | None:
        """What follows the op's name, or None for the generic form."""
        return printer.formatted(self)

    def implied_regions(self) -> Sequence[Region]:
        """Regions that the op does not hold, but that its generic form must spell out."""
        return ()

    # What every op can do.

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def __str__(self) -> str:
        return resolve("pyre.text:print_op")(self)

    def error(self, message: str, note: Value | None = None) -> Error:
        """A diagnostic that begins with the op's name, with a note on where `note` comes from."""
        notes = [(f"the value comes from here, as {note.type}", note.loc)] if note and note.loc else []
        return Error(f"{self.name} {message}", self.loc, notes)

    def locate(self, error: Error) -> Error:
        """`error`, placed at this op if it has no place yet."""
        if error.loc is None and self.loc and type(error) in (Error, Undecided):
            return type(error)(f"{self.name}: {error.message}".replace(": needs", " needs", 1), self.loc, error.notes)
        return error

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def operand_types(self) -> list[Type]:
        return [value.type for value in self.operands]

    @property
    def result_types(self) -> list[Type]:
        return [value.type for value in self.results]

    @property
    def parent(self) -> Op | None:
        return self.block.parent if self.block else None

    @property
    def pure(self) -> bool:
        """Whether running it does nothing but make its results."""
        if Pure not in self.traits:
            return False
        return not self.regions or all(Pure in op.traits or Terminator in op.traits for op in self.walk())

    @property
    def dead(self) -> bool:
        for result in self.results:
            if result.uses:
                return False
        return self.pure and Terminator not in self.traits

    def walk(self) -> list[Op]:
        """This op and all inside it, each before those that it holds."""
        found: list[Op] = [self]
        for region in self.regions:
            for block in region.blocks:
                op = block.first
                while op:
                    if op.regions:
                        found += op.walk()
                    else:
                        found.append(op)
                    op = op.next
        return found

    def captures(self) -> list[Value]:
        """The values that its regions use from outside, in order of first use."""
        inside = self.walk()[1:]
        blocks = {op.block for op in inside}
        return list({value: None for op in inside for value in op.operands if value.block not in blocks})

    def set_operands(self, operands: Iterable[Value]) -> None:
        operands = tuple(operands)
        for value in self.operands:
            value.uses.pop(self, None)
        self.operands = operands
        for value in operands:
            value.uses[self] = value.uses.get(self, 0) + 1

    def detach(self) -> Self:
        """Take the op out of its block, keeping its uses."""
        if block := self.block:
            if self.previous:
                self.previous.next = self.next
            else:
                block.first = self.next
            if self.next:
                self.next.previous = self.previous
            else:
                block.last = self.previous
        self.block = self.previous = self.next = None
        return self

    def erase(self) -> None:
        for op in self.walk() if self.regions else (self,):
            op.set_operands(())
            op.detach()
            if ConstantLike in op.traits:  # a weight must not wait for the cycle collector
                op.attrs = {}

    def replace(self, values: Sequence[Value]) -> None:
        """Give the users of its results `values` instead, and erase it."""
        for result, value in zip(self.results, values, strict=True):
            result.replace_uses(value)
        self.erase()

    def clone(self, mapping: dict[Any, Any] | None = None) -> Self:
        """A detached copy. `mapping` replaces the values that it uses, and gains those that it defines."""
        mapping = {} if mapping is None else mapping
        copy = type(self)(
            [mapping.get(value, value) for value in self.operands],
            self.result_types,
            dict(self.attrs),
            [region.clone(mapping) for region in self.regions],
            self.loc,
            [mapping.get(block, block) for block in self.successors],
        )
        mapping.update(zip(self.results, copy.results))
        return copy


class Block:
    """A list of ops, with arguments. Iterating goes over a snapshot, so the loop may change the block."""

    __slots__ = ("arguments", "first", "last", "region")

    def __init__(self, types: Iterable[Type] = ()) -> None:
        self.arguments = [Value(type, self, i) for i, type in enumerate(types)]
        self.first: Op | None = None
        self.last: Op | None = None
        self.region: Region | None = None

    def __iter__(self) -> Iterator[Op]:
        ops, op = [], self.first
        while op:
            ops.append(op)
            op = op.next
        return iter(ops)

    @property
    def parent(self) -> Op | None:
        return self.region.parent if self.region else None

    @property
    def terminator(self) -> Op:
        assert self.last
        return self.last

    def add_argument(self, type: Type) -> Value:
        self.arguments.append(Value(type, self, len(self.arguments)))
        return self.arguments[-1]

    def set_arguments(self, arguments: Iterable[Value]) -> None:
        self.arguments = list(arguments)
        for position, argument in enumerate(self.arguments):
            argument.index = position

    def insert(self, op: OpT, before: Op | None = None) -> OpT:
        """Put `op` in front of `before`, or at the end. It leaves the block that it was in."""
        if op.block:
            op.detach()
        op.block, op.next, op.previous = self, before, before.previous if before else self.last
        if op.previous:
            op.previous.next = op
        else:
            self.first = op
        if before:
            before.previous = op
        else:
            self.last = op
        return op


class Region:
    __slots__ = ("blocks", "parent")

    def __init__(self, *blocks: Block) -> None:
        self.blocks: list[Block] = []
        self.parent: Op | None = None
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> Block:
        block.region = self
        self.blocks.append(block)
        return block

    @property
    def block(self) -> Block:
        """The entry block."""
        return self.blocks[0]

    @property
    def arguments(self) -> list[Value]:
        return self.blocks[0].arguments

    @property
    def yielded(self) -> tuple[Value, ...]:
        """The operands of the last block's terminator."""
        return self.blocks[-1].terminator.operands

    def take(self) -> Region:
        """A new region with this one's blocks, for an op that replaces this one's."""
        blocks, self.blocks = self.blocks, []
        return Region(*blocks)

    def clone(self, mapping: dict[Any, Any] | None = None) -> Region:
        mapping = {} if mapping is None else mapping
        copy = Region()
        for block in self.blocks:
            mapping[block] = copy.append(Block(value.type for value in block.arguments))
            mapping.update(zip(block.arguments, mapping[block].arguments))
        for block in self.blocks:
            for op in block:
                mapping[block].insert(op.clone(mapping))
        if len(self.blocks) > 1:  # a block may use a value of one that is listed after it
            for op in (inner for block in copy.blocks for outer in block for inner in outer.walk()):
                op.set_operands(mapping.get(value, value) for value in op.operands)
        return copy
