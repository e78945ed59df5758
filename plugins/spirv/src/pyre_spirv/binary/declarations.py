"""Writes what a binary has outside its functions: types, constants and global variables, each on first use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count

from pyre import Error
from pyre.ir import FunctionType, IntegerType, Op, Type, VectorType, bf16, i1, i32
from pyre_spirv.binary import decorations
from pyre_spirv.binary.instructions import instruction, string_words
from pyre_spirv.binary.requirements import Needs
from pyre_spirv.dialect.constants import (
    Data,
    SpecComposite,
    SpecConstant,
    SpecExpression,
    Specialized,
    SpecReplicate,
    member_data,
)
from pyre_spirv.dialect.structure import GlobalVariable, ShaderModule
from pyre_spirv.dialect.types import (
    ArrayType,
    CooperativeType,
    Decoration,
    MatrixType,
    PointerType,
    StructType,
    checked,
    constituent_count,
    member_type,
)
from pyre_spirv.grammar import GRAMMAR, OPCODES

_BLOCK_STORAGE = ("StorageBuffer", "Uniform", "PushConstant")


class Declarations:
    """Hands out ids, and collects the sections `names`, `annotations` and `globals`."""

    def __init__(self, module: ShaderModule, needs: Needs) -> None:
        self.module, self.needs = module, needs
        self.names: list[int] = []
        self.annotations: list[int] = []
        self.globals: list[int] = []
        self.new_id = count(1).__next__
        self.sets: dict[str, int] = defaultdict(self.new_id)  # the id of each extended instruction set that is used
        self._ids: dict[Hashable, int] = {}
        self._open: set[str] = set()  # the symbols being declared

    def enumerant(self, enumeration: str, text: str) -> int:
        self.needs.use(*GRAMMAR[enumeration].entries(text))
        return GRAMMAR[enumeration].number(text)

    def name(self, id: int, name: str) -> None:
        self.names += instruction("Name", id, *string_words(name))

    def decorate_like(self, id: int, op: Op) -> None:
        for entries, words in decorations.of_op(op):
            self.needs.use(*entries)
            self.annotations += instruction("Decorate", id, *words)

    def decorate(self, target: Sequence[int], *decorations: Decoration) -> None:
        for name, value in decorations:
            if (key := (*target, name)) not in self._ids:
                self._ids[key], words = 0, [self.enumerant("Decoration", name), *[value or 0] * (value is not None)]
                self.annotations += instruction("Decorate" if len(target) == 1 else "MemberDecorate", *target, *words)

    def declare(self, name: str, type: Type | None, *operands: int, distinct: Hashable = None) -> int:
        """The id of an instruction that is written once for each set of operands and each value of `distinct`."""
        front = [self.type(type)] if type else []
        if (key := (name, *front, *operands, distinct)) not in self._ids:
            self.needs.use(OPCODES[name])
            self._ids[key] = self.new_id()
            self.globals += instruction(name, *front, self._ids[key], *operands)
        return self._ids[key]

    def result_type(self, types: Sequence[Type]) -> int:
        return self.type(types[0]) if types else self.declare("TypeVoid", None)

    def type(self, type: Type) -> int:
        if type not in self._ids:
            self._ids[type] = self._type(type if isinstance(type, FunctionType) else checked(type))
            self.needs.type(type)
        return self._ids[type]

    def _type(self, type: Type) -> int:
        match type:
            case IntegerType(width, sign):
                return (
                    self.declare("TypeBool", None) if type is i1 else self.declare("TypeInt", None, width, sign == "s")
                )
            case VectorType(length, of) | MatrixType(length, of):
                return self.declare(
                    "TypeVector" if isinstance(type, VectorType) else "TypeMatrix", None, self.type(of), length
                )
            case FunctionType(inputs, results):
                return self.declare("TypeFunction", None, self.result_type(results), *map(self.type, inputs))
            case CooperativeType(rows, columns, of, scope, use):
                numbers = self.enumerant("Scope", scope), rows, columns, self.enumerant("CooperativeMatrixUse", use)
                return self.declare("TypeCooperativeMatrixKHR", None, self.type(of), *map(self.integer, numbers))
            case StructType():
                return self._struct(type)
            case PointerType(to, storage, stride):
                id = self.declare(
                    "TypePointer", None, self.enumerant("StorageClass", storage), self.type(to), distinct=stride
                )
            case ArrayType(None, of, stride):
                id = self.declare("TypeRuntimeArray", None, self.type(of), distinct=stride)
            case ArrayType(length, of, stride):
                id = self.declare("TypeArray", None, self.type(of), self._length(length or 0), distinct=stride)
            case _:
                return self.declare("TypeFloat", None, type.bits, *[0] * (type is bf16))  # 0 is the encoding
        if stride:
            self.decorate([id], ("ArrayStride", stride))
        return id

    def _length(self, length: int | str) -> int:
        if isinstance(length, int):
            return self.integer(length)
        found = self.module.symbol(length)
        if not isinstance(found, Specialized) or not found.type.is_integer:
            raise Error(f"the length @{length} of an array is not an integer specialization constant")
        return self.symbol(length)

    def _struct(self, type: StructType) -> int:
        id = self.declare("TypeStruct", None, *(self.type(member.type) for member in type.members), distinct=type)
        if type.name:
            self.name(id, type.name)
        self.decorate([id], *type.decorations)
        for i, member in enumerate(type.members):
            self.decorate([id, i], *[("Offset", member.offset)] * (member.offset is not None), *member.decorations)
        return id

    def integer(self, number: int) -> int:
        return self.declare("Constant", i32, number)

    def constant(self, data: Data, type: Type, *, name: str = "") -> int:
        """With `name`, a scalar specialization constant."""
        self.needs.computes(type)
        if isinstance(data, tuple) or isinstance(type, VectorType):
            members = [
                self.constant(member_data(data, i), member_type(type, i)) for i in range(constituent_count(type) or 0)
            ]
            return self.declare("ConstantComposite", type, *members)
        opcode = "SpecConstant" if name else "Constant"
        if type is i1:
            return self.declare(opcode + str(data.item()), type, distinct=name or None)
        bits = int.from_bytes(data.array.tobytes(), "little", signed=str(type).startswith("s"))
        return self.declare(opcode, type, *literal_words(bits, type), distinct=name or None)

    def symbol(self, name: str) -> int:
        if name not in self._ids:
            op = self.module.symbol(name)
            assert op
            if name in self._open:
                raise op.error(f"@{name} is defined in terms of itself")
            self._open.add(name)
            try:
                self._ids[name] = id = self._symbol(op, name)
                self.name(id, name)
                self.decorate_like(id, op)
            except Error as error:
                raise op.locate(error) from None
        return self._ids[name]

    def _symbol(self, op: Op, name: str) -> int:
        match op:
            case SpecConstant():
                return self.constant(op.default_value, op.type, name=name)
            case SpecComposite() | SpecReplicate():
                return self.declare("SpecConstantComposite", op.type, *map(self.symbol, op.constituents), distinct=name)
            case SpecExpression():
                words = [OPCODES[op.operation].number, *map(self.symbol, op.constituents), *op.literals]
                return self.declare("SpecConstantOp", op.type, *words, distinct=name)
            case GlobalVariable(type=PointerType(to, storage)):
                if (
                    storage in _BLOCK_STORAGE
                    and isinstance(to, StructType)
                    and ("BufferBlock", None) not in to.decorations
                ):
                    self.decorate([self.type(to)], ("Block", None))  # MLIR's text may leave it out
                start = [self.symbol(op.initializer)] if op.initializer else []
                start = [self.declare("ConstantNull", to)] if op.zeroed else start
                return self.declare("Variable", op.type, self.enumerant("StorageClass", storage), *start, distinct=name)
        return self.new_id()


def literal_words(number: int, type: Type) -> list[int]:
    return [number, number >> 32][: 1 + (type.bits > 32)]
