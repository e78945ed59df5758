"""The dialect's types, and the sets of types that its ops take."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyre import Error
from pyre.ir import Constraint, IntegerType, Type, VectorType, bf16, f16, f32, f64, i1
from pyre.text import AttributePrinter

Decoration = tuple[str, int | None]
NO_GRAPHICS = "Pyre has SPIR-V for compute shaders, and leaves out images, samplers and the rest of graphics"


def _stride(stride: int) -> str:
    return f", stride={stride}" if stride else ""


def _decorations(decorations: tuple[Decoration, ...]) -> list[str]:
    return [name if value is None else f"{name}={value}" for name, value in decorations]


class PointerType(Type):
    to: Type
    storage: str
    stride: int = 0

    def __str__(self) -> str:
        return f"!spirv.ptr<{self.to}, {self.storage}{_stride(self.stride)}>"


class ArrayType(Type):
    """`length` is a number, the name of a specialization constant, or None where only the buffer tells."""

    length: int | str | None
    of: Type
    stride: int = 0

    def __str__(self) -> str:
        if self.length is None:
            return f"!spirv.rtarray<{self.of}{_stride(self.stride)}>"
        length = AttributePrinter().symbol(self.length) if isinstance(self.length, str) else self.length
        return f"!spirv.array<{length} x {self.of}{_stride(self.stride)}>"


class MatrixType(Type):
    """`length` columns."""

    length: int
    of: VectorType

    def __str__(self) -> str:
        return f"!spirv.matrix<{self.length} x {self.of}>"


class CooperativeType(Type):
    """A matrix that the invocations of a `scope` hold between them. Each can index its own share of the elements."""

    rows: int
    columns: int
    of: Type
    scope: str
    use: str

    def __str__(self) -> str:
        return f"!spirv.coopmatrix<{self.rows}x{self.columns}x{self.of}, {self.scope}, {self.use}>"


class Member(NamedTuple):
    type: Type
    offset: int | None = None
    decorations: tuple[Decoration, ...] = ()

    def __str__(self) -> str:
        notes = [str(self.offset)] * (self.offset is not None) + _decorations(self.decorations)
        return f"{self.type} [{', '.join(notes)}]" if notes else str(self.type)


class StructType(Type):
    members: tuple[Member, ...]
    name: str = ""
    decorations: tuple[Decoration, ...] = ()

    def __str__(self) -> str:
        parts = [self.name, f"({', '.join(map(str, self.members))})", *_decorations(self.decorations)]
        return f"!spirv.struct<{', '.join(filter(None, parts))}>"


Repeated = VectorType | MatrixType | ArrayType


def scalar_of(type: Type) -> Type:
    return type.of if isinstance(type, VectorType | CooperativeType) else type


def lanes(type: Type) -> int:
    return type.length if isinstance(type, VectorType) else 1


def with_scalar(type: Type, scalar: Type) -> Type:
    if isinstance(type, CooperativeType):
        return CooperativeType(type.rows, type.columns, scalar, type.scope, type.use)
    return VectorType(type.length, scalar) if isinstance(type, VectorType) else scalar


def signless(type: Type) -> Type:
    scalar = scalar_of(type)
    return with_scalar(type, IntegerType(scalar.width)) if isinstance(scalar, IntegerType) else type


def pointee(type: Type) -> Type:
    assert isinstance(type, PointerType)
    return type.to


def member_count(type: Type) -> int | None:
    """How many members it has, if it is a composite and that is known."""
    if isinstance(type, StructType):
        return len(type.members)
    return type.length if isinstance(type, Repeated) and isinstance(type.length, int) else None


def constituent_count(type: Type) -> int | None:
    """How many values it is built from. One fills all of a cooperative matrix."""
    return 1 if isinstance(type, CooperativeType) else member_count(type)


def member_type(type: Type, index: int | None) -> Type:
    """`index` is None where it is known only at run time."""
    if not isinstance(type, StructType | Repeated | CooperativeType):
        raise Error(f"cannot index into {type}")
    count = member_count(type)
    if index is not None and not 0 <= index < (index + 1 if count is None else count):
        raise Error(f"the index {index} is out of range for {type}")
    if not isinstance(type, StructType):
        return type.of
    if index is None:
        raise Error(f"needs a constant index into {type}")
    return type.members[index].type


def inner_types(type: Type) -> list[Type]:
    """The types that it is directly made of."""
    if isinstance(type, StructType):
        return [member.type for member in type.members]
    return [type.of] if isinstance(type, Repeated | CooperativeType) else []


def _is_integer(type: Type) -> bool:
    return isinstance(type, IntegerType) and type.width in (8, 16, 32, 64)


def _is_vector(type: Type) -> bool:
    return isinstance(type, VectorType) and type.length in (2, 3, 4, 8, 16) and Scalar.accepts(type.of)


def _or_vectors(what: str, accepts: Callable[[Type], bool]) -> Constraint:
    return Constraint(f"{what} or a vector of them", lambda t: accepts(t) or (_is_vector(t) and accepts(scalar_of(t))))


Bool = Constraint("i1", lambda type: type is i1)
Integer = Constraint("an integer of 8, 16, 32 or 64 bits", _is_integer)
Float = Constraint("f16, f32 or f64", lambda type: type in (f16, f32, f64))
AnyFloat = Constraint("a float", lambda type: type in (bf16, f16, f32, f64))  # there is no arithmetic on bf16
Scalar = Bool | Integer | AnyFloat
Bools, Integers, Floats = (_or_vectors(each.description, each.accepts) for each in (Bool, Integer, Float))
Unsigneds = _or_vectors("an integer that is not signed", lambda t: _is_integer(t) and not str(t).startswith("s"))
AnyFloats = _or_vectors("a float", AnyFloat.accepts)
Numbers = _or_vectors("a number", (Integer | AnyFloat).accepts)
Simple = _or_vectors("a scalar", Scalar.accepts)
Vector = Constraint("a vector", _is_vector)
FloatVector = Constraint("a vector of floats", lambda type: _is_vector(type) and Floats.accepts(type))
Matrix = Constraint("a matrix", lambda type: isinstance(type, MatrixType))
Pointer = Constraint("a pointer", lambda type: isinstance(type, PointerType))
Cooperative = Constraint("a cooperative matrix", lambda type: isinstance(type, CooperativeType))
Composite = Constraint(
    "a composite", lambda t: _is_vector(t) or isinstance(t, MatrixType | ArrayType | StructType | CooperativeType)
)
AnySpirv = Constraint("a SPIR-V type", (Scalar | Pointer | Composite).accepts)


def or_cooperative(simple: Constraint) -> Constraint:
    """Also the cooperative matrices of these scalars."""
    return Constraint(simple.description, lambda t: simple.accepts(t.of if isinstance(t, CooperativeType) else t))


def exactly(wanted: Type) -> Constraint:
    """The type `wanted`, whatever its sign."""
    return Constraint(str(wanted), lambda type: signless(type) is wanted)


def checked(type: Type) -> Type:
    """`type`, if it is valid given that those inside it are."""
    for inner in [type.to] if isinstance(type, PointerType) else inner_types(type) or [type]:
        if not AnySpirv.accepts(inner):
            raise Error(f"SPIR-V has no type {inner}")
    if isinstance(type, Repeated) and (type.length == 0 or not AnySpirv.accepts(type)):
        raise Error(f"SPIR-V has no type {type}")
    if isinstance(type, MatrixType) and not (2 <= type.length <= 4 and FloatVector.accepts(type.of)):
        raise Error(f"a matrix has 2, 3 or 4 columns that are vectors of floats, so {type} is none")
    if isinstance(type, CooperativeType) and not (type.rows and type.columns and (Integer | AnyFloat).accepts(type.of)):
        raise Error(f"a cooperative matrix has rows and columns of numbers, so {type} is none")
    if isinstance(type, StructType) and len({member.offset is None for member in type.members}) > 1:
        raise Error("a struct needs an offset for all of its members or for none")
    return type
