"""Reads one function of a binary."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from pyre import Error
from pyre.ir import (
    Attr,
    Block,
    Builder,
    Dictionary,
    FunctionType,
    Op,
    Operand,
    Operands,
    OptionalOperand,
    Region,
    Terminator,
    Type,
    TypeAttr,
    Value,
    check_inputs,
)
from pyre_spirv.binary.decorations import as_argument_attributes, as_attributes, is_imported
from pyre_spirv.binary.instructions import Words, signed
from pyre_spirv.binary.structuring import Header, Structurer, plain_hints
from pyre_spirv.binary.tables import Declared, Tables
from pyre_spirv.dialect.base import Enum, Instruction, spirv
from pyre_spirv.dialect.composites import Literals
from pyre_spirv.dialect.constants import ConstantOp, ReferenceOf, SpecOperation
from pyre_spirv.dialect.control_flow import Branch, BranchConditional, Switch
from pyre_spirv.dialect.memory import Access
from pyre_spirv.dialect.structure import AddressOf, Call, Func
from pyre_spirv.dialect.types import Integer, signless
from pyre_spirv.grammar import EXTENDED, GRAMMAR

_KINDS: dict[str, type[Instruction]] = {
    name if name.partition(".")[0] in EXTENDED else kind.opcode().name: kind
    for name, kind in spirv.ops.items()
    if issubclass(kind, Instruction)
}
_PREFIXES = {name: prefix for prefix, name in EXTENDED.items()}


class FunctionReader:
    """Branches are built at the end, since their blocks' phis may name values that come later."""

    def __init__(self, tables: Tables, words: Words) -> None:
        self._tables = tables
        results, self._id = tables.results(words.take()), tables.define(words.take())
        self._control, signature = GRAMMAR["FunctionControl"].text(words.take()), tables.types.get(words.take())
        if not isinstance(signature, FunctionType) or signature.results != results:
            raise Error("needs a function type that gives its result")
        self._signature, self._entry = signature, Block()
        self._front = Builder(Block())  # for the constants and the addresses, which come first
        self._values: dict[int, Value] = {}
        self._blocks: dict[int, Block] = defaultdict(Block)
        self._labels: dict[Block, int] = {}
        self._arg_attrs: list[Dictionary] = []
        self._open: Block | None = None
        self._phis: dict[Value, dict[int, int]] = {}
        self._branches: dict[Block, tuple[type[Op], list[Value], list[Block], list[int]]] = {}
        self._headers: dict[Block, Header] = {}

    def _value(self, id: int) -> Value:
        if id not in self._values:
            self._values[id] = self._materialize(self._tables.declared(id))
        return self._values[id]

    def _materialize(self, declared: Declared) -> Value:
        build, type = self._front, declared.type
        if declared.data is not None:
            return build(ConstantOp, value=declared.data, type=type)
        if declared.is_variable:
            return build(AddressOf, variable=declared.symbol, type=type)
        if declared.symbol:
            return build(ReferenceOf, spec_const=declared.symbol, type=type)
        if declared.operation:
            name, operands, literals = declared.operation
            kind = spirv.ops[name]
            op = kind(map(self._value, operands), [type], dict.fromkeys(kind.schema.required, tuple(literals)))
            return build(SpecOperation, body=SpecOperation.around(op), type=type)
        return build("spirv.Undef", type=type)

    def read(self, words: Words) -> None:
        tables, name, block = self._tables, words.name, self._open
        if name == "FunctionParameter" and not self._labels:
            type, id = tables.type(words.take()), tables.define(words.take())
            self._values[id] = self._entry.add_argument(type)
            self._arg_attrs.append(as_argument_attributes(tables.decorations[id]))
        elif name == "Label" and not block:
            id = tables.define(words.take())
            self._open = self._blocks[id] if self._labels else self._blocks.setdefault(id, self._entry)
            self._labels[self._open] = id
        elif not block:
            raise Error("stands outside any block")
        elif name in ("Branch", "BranchConditional", "Switch"):
            self._branches[block], self._open = self._branch(words), None
        elif name in ("SelectionMerge", "LoopMerge"):
            blocks = [self._blocks[words.take()] for _ in range(1 + (name == "LoopMerge"))]
            hints = GRAMMAR[name.replace("Merge", "Control")]
            self._headers[block] = Header(hints.text(plain_hints(hints, hints.text(words.take()))), *blocks)
            words.rest()
        elif name == "Phi" and block is not self._entry:
            type, id, pairs = tables.type(words.take()), tables.define(words.take()), words.rest()
            self._values[id] = block.add_argument(type)
            self._phis[self._values[id]] = dict(zip(pairs[1::2], pairs[::2]))
        else:
            self._instruction(words, Builder(block))

    def _branch(self, words: Words) -> tuple[type[Op], list[Value], list[Block], list[int]]:
        """The kind of op, what it tests, its blocks, and its weights or its literals."""
        if words.name == "Branch":
            return Branch, [], [self._blocks[words.take()]], []
        tested, blocks, literals = self._value(words.take()), [self._blocks[words.take()]], []
        if words.name == "BranchConditional":
            return BranchConditional, [tested], [*blocks, self._blocks[words.take()]], list(map(signed, words.rest()))
        if not Integer.accepts(tested.type):
            raise Error(f"selects by a {tested.type}")
        while words:
            literals.append(words.number(tested.type.bits))
            blocks.append(self._blocks[words.take()])
        return Switch, [tested], blocks, literals

    def _instruction(self, words: Words, build: Builder) -> None:
        tables, name = self._tables, words.name
        if name not in _KINDS and name not in ("ExtInst", "FunctionCall", "CopyObject"):
            raise Error("Pyre cannot read it here")
        valued = name not in _KINDS or _KINDS[name].result_count
        types, id = (tables.results(words.take()), tables.define(words.take())) if valued else ((), 0)
        if name == "ExtInst":
            if (source := tables.imports.get(words.take(), "")).startswith("NonSemantic."):
                words.rest()
                return
            prefix = _PREFIXES.get(source)
            if not prefix or (name := f"{prefix}.{GRAMMAR[prefix].text(words.take())}") not in _KINDS:
                raise Error(f"Pyre cannot read this instruction of '{source}'")
        if name == "CopyObject":
            self._values[id] = self._value(words.take())
            return
        if name == "FunctionCall":
            op: Op = build.op(Call, callee=tables.symbol(words.take()), types=types)
            op.set_operands(map(self._value, words.rest()))
        else:
            op = build.insert(self._fields(_KINDS[name], words, types))
        if name == "GenericCastToPtrExplicit":
            words.take()  # the storage class, which its type has too
        op.attrs |= as_attributes(type(op), tables.decorations[id] if id else {})
        if op.results:
            self._values[id] = self._in_mlir_form(op, build)
        if Terminator in op.traits:
            self._open = None

    def _fields(self, kind: type[Instruction], words: Words, types: tuple[Type, ...]) -> Op:
        operands: list[Value] = []
        attrs: dict[str, Any] = {}
        for field in kind.schema.fields.values():
            if isinstance(field, Operand | OptionalOperand | Operands):
                if words or isinstance(field, Operand):
                    operands += map(self._value, words.rest() if isinstance(field, Operands) else [words.take()])
            elif isinstance(field, Attr) and (words or field.key in kind.schema.required):
                if issubclass(kind, Access) and not kind.takes(attrs, field.key):
                    continue
                if isinstance(field.kind, Enum):
                    number = self._tables.integer(words.take()) if field.kind.by_id else words.take()
                    attrs[field.key] = field.kind.enumeration.text(number)
                elif field.kind is TypeAttr:
                    attrs[field.key] = self._tables.type(words.take())
                else:
                    attrs[field.key] = (
                        tuple(map(signed, words.rest())) if field.kind is Literals else signed(words.take())
                    )
        if len(types) != kind.result_count:
            raise Error("needs a result that is not void")
        return kind(operands, types, attrs)

    def _in_mlir_form(self, op: Op, build: Builder) -> Value:
        """The op's result, with the op in the form that MLIR has for it."""
        declared = op.result.type
        copies = op.name == "spirv.CopyLogical" or (op.name.endswith("AccessChain") and len(op.operands) == 1)
        if (copies or op.name == "spirv.Bitcast") and op.operands[0].type is declared:
            source = op.operands[0]
            op.erase()
            return source
        if not isinstance(op, Instruction) or not op.any_sign:
            return op.result
        check_inputs(op)
        result = op.result
        for _, value, wanted in op.mismatches():  # integers that differ only in sign get casts
            if signless(value.type) is signless(wanted) and value is op.result:
                op.result.type = wanted
                result = build("spirv.Bitcast", op.result, type=declared)
            elif signless(value.type) is signless(wanted):
                cast = Builder.before(op)("spirv.Bitcast", value, type=wanted)
                op.set_operands(cast if operand is value else operand for operand in op.operands)
        return result

    def _passed(self, source: Block, target: Block) -> list[Value]:
        ids = [self._phis.get(argument, {}).get(self._labels[source]) for argument in target.arguments]
        if None in ids or target is self._entry:
            raise Error(f"%{self._labels[source]} cannot branch to %{self._labels[target]}, or a phi there lacks it")
        return [self._value(id or 0) for id in ids]

    def finish(self) -> Op:
        attrs: dict[str, Any] = {"sym_name": self._tables.symbol(self._id), "function_type": self._signature}
        attrs |= {"function_control": self._control} | as_attributes(Func, self._tables.decorations[self._id])
        attrs |= {"arg_attrs": tuple(self._arg_attrs)} if any(self._arg_attrs) else {}
        if not self._labels and is_imported(declaration := Func(attrs=attrs, regions=[Region()])):
            return declaration
        if self._open or not self._labels or any(block not in self._labels for block in self._blocks.values()):
            raise Error("the function lacks a block, or the end of one")
        for block, (kind, tested, targets, numbers) in self._branches.items():
            groups, fields = [self._passed(block, target) for target in targets], dict[str, Any]()
            if kind is Switch:
                fields = Switch.fields(tested[0], numbers, groups[1:])
                groups = [groups[0], [value for group in groups[1:] for value in group]]
            elif numbers:
                fields = {"branch_weights": numbers}
            Builder(block).op(kind, *tested, *groups, successors=targets, **fields)
        start = self._entry.first
        for op in self._front.block:
            self._entry.insert(op, start)
        if any(self._entry in header.blocks or block not in self._branches for block, header in self._headers.items()):
            raise Error("has a merge instruction that fits no branch")
        return Func(attrs=attrs, regions=[Structurer(self._entry, self._headers).run()])
