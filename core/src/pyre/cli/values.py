"""Arrays on the command line: files, literals such as `2x2xf32=1 2 3 4`, and `random`."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pyre.diagnostics import Error, Source, plural
from pyre.ir import Array, FunctionType, Module, Type, type_of
from pyre.runtime.arrays import conform, describe, random_array, random_inputs
from pyre.runtime.executable import choose_function
from pyre.runtime.files import replacing, reporting
from pyre.runtime.state import outer_signature
from pyre.text import AttributeParser
from pyre.text.elements import read_numbers

_SHOWN = 64  # elements of a result that are printed


def read_call(
    program: Module | Mapping[str, FunctionType], function: str | None, arguments: Sequence[str] | None
) -> tuple[str, list[Array]]:
    """The function that `--function` chooses, and the inputs that `--input` gives it."""
    functions = (
        {f.sym_name: outer_signature(f) for f in program.entry_points} if isinstance(program, Module) else program
    )
    name = choose_function(functions, function)
    return name, read_inputs(name, functions[name].inputs, arguments)


def read_inputs(name: str, types: Sequence[Type], arguments: Sequence[str] | None) -> list[Array]:
    """The inputs of function `name`: those that `arguments` give, or random ones."""
    if types and not arguments:
        print(f"note: no --input was given, so @{name} runs on seeded random ones", file=sys.stderr)
    return conform(name, types, read_arrays(arguments, types) if arguments else random_inputs(types))


def read_arrays(arguments: Sequence[str], types: Sequence[Type]) -> list[Array]:
    """The arrays that `arguments` stand for, meant to be of these types. An `.npz` file gives all of its own."""
    arrays: list[Array] = []
    for argument in arguments:
        if argument == "random":
            if len(arrays) >= len(types):
                raise Error(f"'random' stands for value {len(arrays) + 1} of {len(types)}")
            arrays.append(random_array(types[len(arrays)], len(arrays)))
        elif argument.endswith((".npy", ".npz")):
            arrays += _load(Path(argument))
        else:
            arrays.append(_literal(argument))
    for i, (array, type) in enumerate(zip(arrays, types)):
        if array.dtype.kind == "V" and array.dtype.type is np.void and array.itemsize == type.dtype.itemsize:
            arrays[i] = array.view(type.dtype)  # an .npy file has no name for bf16, fp8 or i4
    return arrays


def _load(path: Path) -> list[Array]:
    with reporting("read", path), path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            arrays = [loaded] if isinstance(loaded, np.ndarray) else list(loaded.values())
            return [array.astype(array.dtype.newbyteorder("="), copy=False) for array in arrays]
        except MemoryError:
            raise Error(f"{path} declares more data than fits in memory") from None
        except Exception:  # numpy lets through whatever its zip, zlib and header readers raise
            raise Error(f"{path} is not a whole numpy file of numbers; pickled objects are not read") from None


def _literal(text: str) -> Array:
    head, equals, body = text.partition("=")
    try:
        if not equals:
            raise Error("it must be an .npy or .npz file, a literal such as '2x2xf32=1 2 3 4', or 'random'")
        parser = AttributeParser(Source(f"tensor<{head}\n>"))
        type, words = parser.type(), re.findall(r"[^][(),\s]+", body)
        if not parser.at_end or type.dtype.kind == "O":
            raise Error(f"'{head}' is not a shape and a numeric type")
        parts = 2 if type.is_complex else 1
        if len(words) not in (counts := sorted({parts, parts * type.count})):
            raise Error(f"it has {plural(len(words), 'number')}, and needs {' or '.join(map(str, counts))}")
        values = read_numbers(words, type.element)
        # A splat stays one element until its shape is known to be the one that is wanted.
        return np.broadcast_to(values.reshape(type.sizes if len(words) != parts else ()), type.sizes)
    except ValueError:
        raise Error(f"cannot read the value '{text}': it holds something that is not a number") from None
    except Error as error:
        raise Error(f"cannot read the value '{text}': {error.message}") from None


def show(array: Array) -> str:
    """A literal, cut short if the array is large."""
    flat = np.asarray(array).reshape(-1)
    words = [f"({v.real!s},{v.imag!s})" if flat.dtype.kind == "c" else str(v).lower() for v in flat[:_SHOWN]]
    return f"{describe(np.asarray(array))}={' '.join(words)}{' ...' if flat.size > _SHOWN else ''}"


def as_json(array: Array) -> dict[str, object]:
    """All elements, in row-major order. JSON has no NaN or infinity, so those are strings."""

    def plain(number: complex) -> object:
        if isinstance(number, complex):
            return [plain(number.real), plain(number.imag)]
        return number if math.isfinite(number) else str(number)

    if not isinstance(array, np.ndarray | np.generic) or array.dtype.kind == "O":
        return {"type": None, "shape": [], "values": []}  # a token
    values = [plain(number) for number in array.reshape(-1).tolist()]
    return {"type": str(type_of(array.dtype)), "shape": list(array.shape), "values": values}


def storable(array: Array) -> Array:
    """`array` as raw bytes, if an `.npy` file has no name for its type."""
    return array if array.dtype.type.__module__ == "numpy" else array.view(f"V{array.itemsize}")


def save(path: Path, array: Array) -> None:
    with replacing(path) as file:
        np.save(file, storable(array), allow_pickle=False)
