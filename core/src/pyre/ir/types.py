"""The builtin types. Types are interned: equal ones are the same object."""

from __future__ import annotations

import importlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, dataclass_transform

import numpy as np

from pyre.diagnostics import Error, Undecided
from pyre.ir.sizes import Size, Symbolic, agree, better_known

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Shape = tuple[Size | None, ...]  # None is a dynamic size that has no name
MAX_RANK = 32
TOO_MANY_ELEMENTS = 1 << 56  # a tensor has fewer


@dataclass_transform(frozen_default=True)
class _Interned(type):
    """Makes each subclass a frozen dataclass with one instance for each set of fields."""

    def __init__(cls, *definition: Any) -> None:
        super().__init__(*definition)
        cls._known: dict[tuple[Any, ...], Any] = {}
        dataclass(frozen=True, eq=False, repr=False)(cls)  # type: ignore[arg-type]

    def __call__(cls, *arguments: Any) -> Any:
        found = cls._known.get(arguments)
        if found is None:
            made = super().__call__(*arguments)
            found = cls._known[arguments] = cls._known.setdefault(made.__reduce__()[1], made)
        return found


class Type(metaclass=_Interned):
    """A subclass lists its fields as a dataclass does, and prints itself in `__str__`.

    Any type that is not a tensor acts as its own element, with the shape `()`.
    """

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def element(self) -> Type:
        return self

    @property
    def ranked(self) -> bool:
        return True

    @property
    def shape(self) -> Shape:
        return ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def static(self) -> bool:
        return self.sized and not self.symbolic

    @cached_property
    def sized(self) -> bool:
        """Whether each of its sizes is a number or symbolic."""
        return self.ranked and None not in self.shape

    @cached_property
    def symbolic(self) -> bool:
        return _holds_symbols(self.__reduce__()[1])

    @cached_property
    def sizes(self) -> tuple[Size, ...]:
        """The shape, for code that needs it `sized`."""
        if not self.sized:
            raise Undecided(f"needs a static shape, but has {self}")
        return self.shape  # type: ignore[return-value]

    @property
    def count(self) -> Size:
        return math.prod(self.sizes)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """How numpy holds an element. It is `object` for what is not a number."""
        return self._dtype() if self.element is self else self.element.dtype

    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(object)

    @property
    def bits(self) -> int:
        """The width of an element."""
        if self.element is self:
            raise Error(f"needs a numeric type, but has {self}")
        return self.element.bits

    @property
    def is_bool(self) -> bool:
        return self.element is i1

    @property
    def is_integer(self) -> bool:
        """Whether the elements are integers, booleans and `index` included."""
        return isinstance(self.element, IntegerType | IndexType)

    @property
    def is_unsigned(self) -> bool:
        return isinstance(self.element, IntegerType) and self.element.sign == "u"

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, FloatType)

    @property
    def is_complex(self) -> bool:
        return isinstance(self.element, ComplexType)

    def check(self, type: Type) -> None:
        """Raise `pyre.Error` if this cannot be the element of the tensor type `type`."""

    def with_element(self, element: Type) -> Type:
        return element

    def with_shape(self, shape: Iterable[int | None]) -> TensorType:
        return TensorType(tuple(shape), self.element)


def _holds_symbols(field: object) -> bool:
    if isinstance(field, tuple):
        return any(map(_holds_symbols, field))
    return isinstance(field, Symbolic) or (isinstance(field, Type) and field.symbolic)


class IntegerType(Type):
    """`sign` is "u", "s", or "" for signless, which numpy holds as signed."""

    width: int
    sign: str = ""

    def __str__(self) -> str:
        return f"{self.sign}i{self.width}"

    @property
    def bits(self) -> int:
        return self.width

    def _dtype(self) -> np.dtype[Any]:
        if self is i1:
            return np.dtype(bool)
        if self.width > 64:
            raise Error(f"{self} is wider than the 64 bits that Pyre computes with")
        prefix = "uint" if self.sign == "u" else "int"
        width = self.width if self.width in (2, 4) else max(8, 1 << (self.width - 1).bit_length())
        return _dtype_named(f"{prefix}{width}")


class IndexType(Type):
    def __str__(self) -> str:
        return "index"

    @property
    def bits(self) -> int:
        return 64

    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64)


FLOAT_DTYPES = {  # the name of each float type's dtype
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "bf16": "bfloat16",
    **{
        f"f{bits}{form}": f"float{bits}_{form.lower()}"
        for bits, forms in [
            (4, "E2M1FN"),
            (6, "E2M3FN E3M2FN"),
            (8, "E3M4 E4M3 E4M3FN E4M3FNUZ E4M3B11FNUZ E5M2 E5M2FNUZ E8M0FNU"),
        ]
        for form in forms.split()
    },
}


class FloatType(Type):
    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def has_dtype(self) -> bool:
        return self.name in FLOAT_DTYPES

    @cached_property
    def bits(self) -> int:
        return int(re.findall(r"\d+", self._dtype_name())[0])

    def _dtype(self) -> np.dtype[Any]:
        return _dtype_named(self._dtype_name())

    def _dtype_name(self) -> str:
        if not self.has_dtype:
            raise Error(f"Pyre cannot hold values of type {self}")
        return FLOAT_DTYPES[self.name]


class ComplexType(Type):
    part: Type

    def __str__(self) -> str:
        return f"complex<{self.part}>"

    @property
    def bits(self) -> int:
        return 2 * self.part.bits

    def _dtype(self) -> np.dtype[Any]:
        if self.part not in (f32, f64):
            raise Error(f"Pyre cannot hold values of type {self}")
        return np.dtype(f"complex{self.bits}")


class TensorType(Type):
    """`dims` is None where the rank is unknown."""

    dims: Shape | None
    of: Type
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.dims:  # numpy's integers overflow, and must not reach the intern table
            object.__setattr__(self, "dims", tuple(int(n) if isinstance(n, np.generic) else n for n in self.dims))

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        dims = "*x" if self.dims is None else "".join(f"{'?' if n is None else n}x" for n in self.dims)
        return f"tensor<{dims}{self.of}{f', {self.encoding}' if self.encoding else ''}>"

    @property
    def element(self) -> Type:
        return self.of

    @property
    def ranked(self) -> bool:
        return self.dims is not None

    @property
    def shape(self) -> Shape:
        if self.dims is None:
            raise Error(f"needs a ranked tensor, but has {self}")
        return self.dims

    def with_element(self, element: Type) -> TensorType:
        return TensorType(self.dims, element, self.encoding)


class VectorType(Type):
    """A vector of one dimension. Like any type that is not a tensor, it acts as its own element."""

    length: int
    of: Type

    def __str__(self) -> str:
        return f"vector<{self.length}x{self.of}>"


class TupleType(Type):
    members: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple<{', '.join(map(str, self.members))}>"


class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        results = ", ".join(map(str, self.results))
        bare = len(self.results) == 1 and not isinstance(self.results[0], FunctionType)
        return f"({', '.join(map(str, self.inputs))}) -> {results if bare else f'({results})'}"


class OpaqueType(Type):
    """A type that no installed dialect defines, kept as written."""

    text: str

    def __str__(self) -> str:
        return self.text


i1, i8, i16, i32, i64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
f16, bf16, f32, f64 = (FloatType(name) for name in ("f16", "bf16", "f32", "f64"))
index = IndexType()


def tensor(shape: Iterable[int | None], element: Type) -> TensorType:
    return TensorType(tuple(shape), element)


def leaves(types: Iterable[Type]) -> tuple[Type, ...]:
    """`types`, with the members of each tuple in its place."""
    return tuple(leaf for type in types for leaf in (leaves(type.members) if isinstance(type, TupleType) else [type]))


def type_of(dtype: np.dtype[Any]) -> Type:
    """The element type that numpy's `dtype` stands for."""
    if integer := re.fullmatch(r"(u?)int(2|4|8|16|32|64)", dtype.name):
        return IntegerType(int(integer[2]), integer[1])
    floats = {numpy_name: FloatType(name) for name, numpy_name in FLOAT_DTYPES.items()}
    known = {"bool": i1, "complex64": ComplexType(f32), "complex128": ComplexType(f64), **floats}
    if dtype.name not in known:
        raise Error(f"numpy's {dtype} has no element type in Pyre")
    return known[dtype.name]


def finfo(dtype: DTypeLike) -> Any:
    """`numpy.finfo`, for the types of ml_dtypes too."""
    return _library(np.dtype(dtype).name).finfo(dtype)


def iinfo(dtype: DTypeLike) -> Any:
    """`numpy.iinfo`, for the types of ml_dtypes too."""
    return _library(np.dtype(dtype).name).iinfo(dtype)


def _dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(_library(name), name))


def _library(dtype_name: str) -> Any:
    """The module that has a dtype. Importing ml_dtypes takes longer than compiling a small program, so it waits."""
    return np if hasattr(np, dtype_name) else importlib.import_module("ml_dtypes")


def compatible_shapes(a: Type, b: Type) -> bool:
    """Whether some static shape fits both. Symbolic sizes are assumed to agree."""
    if not (a.ranked and b.ranked):
        return True
    return a.rank == b.rank and all(map(agree, a.shape, b.shape))


def compatible(a: Type, b: Type) -> bool:
    """Whether `a` and `b` differ at most in how much of the shape they know."""
    if a is b:
        return True
    if isinstance(a, TupleType) and isinstance(b, TupleType):
        return len(a.members) == len(b.members) and all(map(compatible, a.members, b.members))
    return isinstance(a, TensorType) and isinstance(b, TensorType) and a.of is b.of and compatible_shapes(a, b)


def refined(a: Type, b: Type) -> Type:
    """`a`, with whatever more the compatible type `b` knows of the shape."""
    if not isinstance(a, TensorType) or not b.ranked:
        return a
    shape = tuple(map(better_known, a.shape, b.shape)) if a.ranked else b.shape
    return TensorType(shape, a.of, a.encoding if None in shape else None)
