"""The sets of types that the specification names."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from pyre.ir import ComplexType, Constraint, FloatType, IntegerType, TensorType, Type, f32, f64, index

_INTEGER_WIDTHS = (2, 4, 8, 16, 32, 64)


def is_quantized(type: Type) -> bool:
    """Whether the elements are integers of the type `storage` that stand for floats of the type `expressed`."""
    return hasattr(type.element, "expressed")


def quantized_axis(type: Type) -> int | None:
    """The dimension along which quantization parameters vary, if they do."""
    return getattr(type.element, "axis", None)


def baseline(type: Type) -> object:
    """What must agree between element types "ignoring quantization parameters"."""
    element = type.element
    return (element.storage, element.expressed) if is_quantized(element) else element  # type: ignore[attr-defined]


def category(type: Type) -> str | None:
    """The family of the element type, or None if StableHLO has no such elements."""
    element = type.element
    if element.is_bool:
        return "boolean"
    if isinstance(element, IntegerType) and element.width in _INTEGER_WIDTHS:
        return "unsigned integer" if element.is_unsigned else "signed integer"
    if isinstance(element, FloatType) and element.has_dtype:
        return "float"
    if isinstance(element, ComplexType) and element.part in (f32, f64):
        return "complex"
    return "quantized" if is_quantized(element) else None


def exactly(type: Type) -> Constraint:
    return Constraint(str(type), lambda given: given is type)


def tensor_of(*categories: str) -> Constraint:
    """Ranked tensors with elements of these categories. "integer" is both the signed and the unsigned ones."""
    *first, last = categories
    accepted = {*categories, *(["signed integer", "unsigned integer"] if "integer" in categories else [])}
    return _tensors(
        f"a ranked tensor of {', '.join(first) + ' or ' if first else ''}{last} elements",
        lambda type: category(type) in accepted,
    )


def _tensors(description: str, accepts: Callable[[Type], bool]) -> Constraint:
    return Constraint(description, cache(lambda type: isinstance(type, TensorType) and type.ranked and accepts(type)))


def _is_index(type: Type) -> bool:
    return category(type) in ("signed integer", "unsigned integer") or type.element is index


Tensor = tensor_of("boolean", "integer", "float", "complex", "quantized")
BoolTensor = tensor_of("boolean")
IntegerTensor = tensor_of("integer")
FloatTensor = tensor_of("float", "quantized")
FloatOrComplexTensor = tensor_of("float", "complex", "quantized")
Rank0Tensor = _tensors("a tensor of rank 0", lambda type: type.rank == 0 and category(type) is not None)
IndexScalar = _tensors("an integer tensor of rank 0", lambda type: type.rank == 0 and IntegerTensor.accepts(type))
IndexTensor = _tensors("a ranked tensor of integers", _is_index)
ShapeTensor = _tensors(
    "an integer tensor of rank 1 and static size", lambda type: type.rank == 1 and type.static and _is_index(type)
)
PaddingTensor = _tensors(
    "an integer tensor of two columns", lambda type: type.static and type.shape[1:] == (2,) and _is_index(type)
)
