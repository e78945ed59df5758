"""Arrays at a program's boundary: checking arguments, making random ones and comparing results."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap, zip_longest
from typing import Any

import numpy as np

from pyre.diagnostics import Error, plural
from pyre.ir import Array, ComplexType, Size, Type, compatible_shapes, finfo, sizes, tensor, type_of
from pyre.ir.spelling.parser import is_within_bounds, upper_bounds
from pyre.isolation import in_default_float_mode
from pyre.runtime.dlpack import to_numpy
from pyre.target import Refusal

_DYNAMIC_SIZE = 3
_MOST_RANDOM = 1 << 30  # elements; each is drawn in 64 bits
_TOLERANCES = {64: 1e-9, 32: 1e-4}  # by bits; a narrower float gets 4 of its epsilons


def describe(array: Array) -> str:
    """Shape and element type, as a literal writes them: `2x3xf32`."""
    try:
        element = str(type_of(array.dtype))
    except Error:
        element = str(array.dtype)
    return "".join(f"{n}x" for n in array.shape) + element


@in_default_float_mode
def conform(name: str, types: Sequence[Type], inputs: Sequence[Any]) -> list[Array]:
    """The arguments of function `name` as contiguous, aligned arrays of exactly its types."""
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        raise Error(f"@{name} takes arrays, and not a dict of them; pass its items as keywords, with **")
    if len(inputs) != len(types):
        raise Error(
            f"@{name} takes {plural(len(types), 'input')} ({', '.join(map(str, types))}), but got {len(inputs)}"
        )
    arrays = []
    for i, (given, type) in enumerate(zip(inputs, types)):
        try:
            array = _as_array(given, type)
        except Error as error:
            raise _refusal(name, i, type, error.message) from None
        except (TypeError, ValueError, OverflowError) as error:
            raise _refusal(name, i, type, f"is not an array of that type: {error}") from None
        if array.dtype != type.dtype or not compatible_shapes(type, tensor(array.shape, type.element)):
            raise _refusal(name, i, type, f"is {describe(array)}")
        if not is_within_bounds(array.shape, type):
            raise _refusal(name, i, type, f"is {describe(array)}, which is past the bounds")
        arrays.append(np.require(array, requirements=["C", "A"]))
    return arrays


def size_ranges(type: Type) -> list[range]:
    """For each dimension, sizes that `conform` is sure to let through."""

    def plain(size: Size | None, bound: int | None) -> range:
        atom, stop = sizes.as_atom(size), sys.maxsize if bound is None else bound + 1
        if isinstance(atom, sizes.Symbol):
            return range(atom.least, int(min(atom.most + 1, stop)))
        return (
            range(stop) if size is None else range(0) if sizes.is_symbolic(size) else range(size, min(size + 1, stop))
        )

    return [*starmap(plain, zip_longest(type.shape, upper_bounds(type)))] if type.ranked else []


def _refusal(name: str, position: int, type: Type, fault: str) -> Refusal:
    return Refusal(f"input {position} of @{name} must be {type}, but {fault}", inputs=[position])


def _as_array(given: Any, type: Type) -> Array:
    array = to_numpy(given)
    if given.__class__ in (bool, int, float, complex, list, tuple):
        # Python's numbers have no width, so they take the argument's if they are of its kind.
        kinds = "b" if type.is_bool else "iu" if type.is_integer else "iuf" if type.is_float else "iufc"
        if type.is_integer and array.dtype.kind in "fO":  # numpy has no integer type for both 1 and 2**63
            exact = np.array(given, object)
            if all(isinstance(number, int) for number in exact.flat):
                return fitted(exact, type.element)
        return fitted(array, type.element) if array.dtype.kind in kinds else array
    array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    return fitted(array, type.element) if has_spare_bits(type) and array.dtype == type.dtype else array


def has_spare_bits(type: Type) -> bool:
    """Whether its arrays can hold numbers that it cannot, as those of i48 do."""
    return type.is_integer and type.dtype.kind in "iu" and type.bits < 8 * type.dtype.itemsize


def fitted(numbers: Array, element: Type) -> Array:
    """`numbers` as this type. A float may be rounded, but a number out of the type's range is an error."""
    if isinstance(element, ComplexType):
        fitted(np.stack([numbers.real, numbers.imag]), element.part)
        return numbers.astype(element.dtype)
    if element.is_integer:
        low = 0 if element.is_unsigned or element.is_bool else -(1 << element.bits - 1)
        high = low + (1 << element.bits) - 1
        for number in map(int, (numbers.min(), numbers.max()) if numbers.size else ()):
            if not low <= number <= high:
                raise Error(f"{number} does not fit in {element}, which holds {low} to {high}")
        return numbers.astype("i8" if low else "u8").astype(element.dtype)
    info = finfo(element.dtype)
    with np.errstate(all="ignore"):
        given = numbers.astype(float)
        converted = given.astype(element.dtype)
        kept, largest = converted.astype(float), float(info.max)
        # A type without infinities turns what is too large into a NaN, or into its largest number.
        beyond = abs(given) - largest > math.ldexp(float(info.eps), math.frexp(largest)[1] - 2)
        same = (kept == given) | (np.isnan(kept) & np.isnan(given))
        wrong = ~same & (beyond | ~np.isfinite(kept) | ~np.isfinite(given))
    if wrong.any():
        raise Error(f"{given[wrong][0]:g} does not fit in {element}, which holds {float(info.min):g} to {largest:g}")
    return converted


def random_inputs(types: Iterable[Type]) -> list[Array]:
    return [random_array(type, seed) for seed, type in enumerate(types)]


def random_array(type: Type, seed: int) -> Array:
    """Normal floats, or integers that are small enough to be indices and loop counts."""
    rng = np.random.default_rng(seed)
    shape = list(map(_small_size, type.shape)) if type.ranked else []
    if type.dtype.kind == "O":
        raise Error(f"there are no random values of type {type}")
    if math.prod(shape) > _MOST_RANDOM:
        raise Error(f"there are no random values of {type}, which has more than {_MOST_RANDOM:,} elements")
    if type.is_float:
        return np.asarray(rng.standard_normal(shape)).astype(type.dtype)
    if type.is_complex:
        return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(type.dtype)
    return np.asarray(rng.integers(0, 2 if type.dtype == bool else 8, shape)).astype(type.dtype)


def _small_size(size: Size | None) -> int:
    if size is None:
        return _DYNAMIC_SIZE
    return sizes.evaluate(size, {s.name: int(min(max(_DYNAMIC_SIZE, s.least), s.most)) for s in sizes.symbols(size)})


def tolerance(dtype: np.dtype[Any]) -> float:
    """The default of both `rtol` and `atol`."""
    info = finfo(dtype)
    return _TOLERANCES.get(info.bits, min(4 * float(info.eps), 0.125))


def difference(got: Array, want: Array, rtol: float | None = None, atol: float | None = None) -> str | None:
    """How `got` differs from `want`, or None. Integers must be equal, and floats within atol + rtol * |want|."""
    if isinstance(want, tuple):
        return next(filter(None, (difference(a, b, rtol, atol) for a, b in zip(got, want))), None)
    got, want = np.asarray(got), np.asarray(want)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"got {describe(got)}, expected {describe(want)}"
    if "float" in want.dtype.name or want.dtype.kind == "c":
        default, wide = tolerance(want.dtype), complex if want.dtype.kind == "c" else float
        limits = [default if given is None else given for given in (rtol, atol)]
        with np.errstate(all="ignore"):
            right = np.isclose(got.astype(wide), want.astype(wide), limits[0], limits[1], equal_nan=True)
    else:
        right = got == want
    if np.all(right):
        return None
    at = tuple(int(i) for i in np.argwhere(~np.asarray(right))[0])
    count = want.size - np.sum(right)
    return f"{count} of {want.size} elements differ; at {list(at)} got {got[at]!s}, expected {want[at]!s}"
