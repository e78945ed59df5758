"""Loads, stores and products of cooperative matrices. Their elementwise ops are the usual ones."""

from __future__ import annotations

from typing import Any

from pyre.ir import I32, Attr, Constraint, Operand, OptionalAttr, Pure, Type, TypeAttr, i32
from pyre_spirv.dialect.base import Enum, Instruction, Scope, spirv
from pyre_spirv.dialect.memory import Access
from pyre_spirv.dialect.types import Cooperative, Integer, Numbers, Pointer, pointee

_Layout = Enum("CooperativeMatrixLayout", by_id=True, mnemonic="coop_matrix_layout_khr")
_Elements = Constraint("a pointer to numbers", lambda type: Pointer.accepts(type) and Numbers.accepts(pointee(type)))
_PLACE = "$stride, $matrix_layout {{, $memory_access }} {{, $alignment }} attr-dict : type($pointer)"


def _access_fields() -> tuple[Any, Any, Any]:
    return OptionalAttr(Enum("MemoryAccess"), "memory_operand"), OptionalAttr(I32), OptionalAttr(Scope)


@spirv.op("KHR.CooperativeMatrixLoad")
class MatrixLoad(Access):
    """The matrix whose rows or columns start `stride` elements apart."""

    pointer = Operand(_Elements)
    matrix_layout = Attr(_Layout)
    stride = Operand(Integer)
    memory_access, alignment, memory_scope = _access_fields()
    gives = Cooperative
    syntax = f"$pointer, {_PLACE}, type($stride) -> type($result)"


@spirv.op("KHR.CooperativeMatrixStore")
class MatrixStore(Access):
    """Write a matrix, with its rows or columns `stride` elements apart."""

    pointer = Operand(_Elements)
    matrix = Operand(Cooperative)
    matrix_layout = Attr(_Layout)
    stride = Operand(Integer)
    memory_access, alignment, memory_scope = _access_fields()
    result_count = 0
    syntax = f"$pointer, $matrix, {_PLACE}, type($matrix), type($stride)"


@spirv.op("KHR.CooperativeMatrixLength", Pure)
class MatrixLength(Instruction):
    """How many elements of such a matrix each invocation holds."""

    cooperative_matrix_type = Attr(TypeAttr)
    syntax = "attr-dict : $cooperative_matrix_type"

    def verify(self) -> None:
        if not Cooperative.accepts(self.cooperative_matrix_type):
            raise self.error(f"needs the type of a cooperative matrix, not {self.cooperative_matrix_type}")

    def infer(self, *operands: Type) -> Type:
        return i32


@spirv.op("KHR.CooperativeMatrixMulAdd", Pure)
class MatrixMulAdd(Instruction):
    """`a @ b + c`. For integers, `matrix_operands` says which are signed, and whether the sum saturates."""

    a = Operand(Cooperative)
    b = Operand(Cooperative)
    c = Operand(Cooperative)
    matrix_operands = OptionalAttr(Enum("CooperativeMatrixOperands", mnemonic="cooperative_matrix_operands_khr"))
    syntax = "$a, $b, $c {{, $matrix_operands }} attr-dict : type($a), type($b) -> type($c)"

    def verify(self) -> None:
        super().verify()
        if self.matrix_operands not in (None, "None") and not all(Integer.accepts(t.of) for t in self._matrices):
            raise self.error(f"can have <{self.matrix_operands}> only for matrices of integers")

    @property
    def _matrices(self) -> list[Any]:
        return self.operand_types

    @staticmethod
    def problem(*types: Any) -> str | None:
        a, b, c, _ = types
        if (a.use, b.use, c.use) != ("MatrixA", "MatrixB", "MatrixAcc") or len({a.scope, b.scope, c.scope}) > 1:
            return "needs a MatrixA, a MatrixB and a MatrixAcc of one scope"
        return None if (a.rows, a.columns, b.columns) == (c.rows, b.rows, c.columns) else "needs sizes that agree"

    def infer(self, *operands: Type) -> Type:
        return operands[2]
