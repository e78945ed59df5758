"""Arrays on the command line: files, literals such as `2x2xf32=1 2 3 4`, and `random`."""

from __future__ import annotations

import math
import re
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pyre.cli.literals import read_literal
from pyre.diagnostics import Error, plural, reporting, suggest
from pyre.driver.executable import Executable, choose_function
from pyre.ir import Array, FunctionType, Module, Type, type_of
from pyre.runtime.arrays import conform, random_array, random_inputs
from pyre.storage.files import replacing
from pyre.storage.suffixes import suffix_of
from pyre.target import Refusal
from pyre.target.convention import outer_signature
from pyre.text.names import Names, label, names_of, spellings

_UNNAMED = re.compile(r"arr_\d+")  # what np.savez calls an array that it gets without a name


def choose_call(program: Module | Executable, function: str | None) -> tuple[str, FunctionType, Names]:
    """The function that `--function` chooses, its type, and the names of its arguments and results."""
    if isinstance(program, Executable):
        name = choose_function(program.functions, function)
        return name, program.functions[name], program.names.get(name, Names(inputs={}, results={}))
    public = {entry.sym_name: entry for entry in program.entry_points}
    name = choose_function(public, function)
    return name, outer_signature(public[name]), names_of(public[name])


def read_call(
    program: Module | Executable, function: str | None, arguments: Sequence[str] | None
) -> tuple[str, list[Array]]:
    """The function that `--function` chooses, and the inputs that `--input` gives it, or else random ones."""
    name, signature, names = choose_call(program, function)
    types = signature.inputs
    if types and not arguments:
        print(f"note: no --input was given, so @{name} runs on seeded random ones", file=sys.stderr)
    arrays = read_arrays(arguments, types, names["inputs"]) if arguments else random_inputs(types)
    try:
        return name, conform(name, types, arrays)
    except Refusal as refusal:
        raise refusal.named(names["inputs"]) from None


def read_arrays(arguments: Sequence[str], types: Sequence[Type], names: Mapping[str, int] | None = None) -> list[Array]:
    """The arrays that `arguments` stand for, meant to be of these types.

    Those in an `.npz` file that have one of `names` go to its position. All others fill the remaining ones in order.
    """
    known = spellings(names or {}, len(types))
    placed: dict[int, tuple[str, Array | None]] = {}
    others: list[tuple[str, Array | None]] = []
    for argument in arguments:
        if suffix_of(argument) not in (".npy", ".npz"):
            others.append((argument, None if argument.lower() == "random" else read_literal(argument)))
            continue
        stored = _load(Path(argument))
        _check_names(argument, [key for key in stored if not _UNNAMED.fullmatch(key)], known)
        for key, array in stored.items():
            if key not in known:
                others.append((argument, array))
            elif known[key] in placed:
                raise Error(f"'{key}' in {argument} is given already, by {placed[known[key]][0]}")
            else:
                placed[known[key]] = argument, array
    free = [i for i in range(len(placed) + len(others) + len(types)) if i not in placed]
    if placed and (missing := free[len(others)]) < len(types):
        name = next((f", '{name}'" for name, i in (names or {}).items() if i == missing), "")
        raise Error(f"nothing is given for value {missing}{name}, which is {types[missing]}")
    placed |= zip(free, others)
    return [_typed(*placed[i], i, types) for i in range(len(placed))]


def _check_names(file: str, keys: list[str], known: Mapping[str, int]) -> None:
    """A file has the program's names or its own. A mix is most likely a slip, which the order would hide."""
    if (unknown := [key for key in keys if key not in known]) and len(unknown) < len(keys):
        match = next(key for key in keys if key in known)
        near = suggest(unknown[0], [name for name in known if name not in keys and not name.startswith("%")])
        raise Error(f"{file} has '{match}', which is a name in the program, and '{unknown[0]}', which is not{near}")
    if len(unknown) > 1:
        print(f"note: the names in {file} are not the program's, so its arrays go in order", file=sys.stderr)


def _typed(origin: str, array: Array | None, position: int, types: Sequence[Type]) -> Array:
    """None stands for `random`. An `.npy` file has no name for bf16, fp8 or i4, and holds those as raw elements."""
    if array is None:
        if position >= len(types):
            raise Error(f"'random' stands for value {position + 1} of {len(types)}")
        return random_array(types[position], position)
    if array.dtype.type is not np.void or position >= len(types):
        return array
    type = types[position]
    if array.dtype.names is not None:
        raise Error(f"{origin} holds records with the fields {', '.join(array.dtype.names)}, not {type.element}")
    if _numpy_names(type.dtype) or array.itemsize != type.dtype.itemsize:
        size = plural(array.itemsize, "byte")
        raise Error(f"{origin} holds raw elements of {size}, as numpy saves bf16, fp8 and i4, and not {type.element}")
    if type.bits < 8:
        signed = type.is_integer and not type.is_unsigned  # its sign may be extended
        data = array.view(np.int8)
        if np.any((data >> type.bits != 0) & ~(signed & (data >> type.bits - 1 == -1))):
            raise Error(f"{origin} holds raw elements that have more than the {type.bits} bits of {type.element}")
    return array.view(type.dtype)


def _load(path: Path) -> dict[str, Array]:
    with reporting("read", path), path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else loaded
            return {key: array.astype(array.dtype.newbyteorder("="), copy=False) for key, array in arrays.items()}
        except MemoryError:
            raise Error(f"{path} declares more data than fits in memory") from None
        except Exception as error:  # numpy lets through whatever its zip, zlib and header readers raise
            if "f1'" in str(error):
                raise Error(f"numpy cannot read the float8_e5m2 that it wrote to {path}; save x.view('V1')") from None
            raise Error(f"{path} is not a whole numpy file of numbers; pickled objects are not read") from None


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


def _numpy_names(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "numpy"


def save(path: Path, arrays: Sequence[Array], names: Mapping[str, int] | None = None) -> None:
    """Write an `.npz` file, with the arrays' names if all have one, or one array under any other suffix."""
    keys = [label(names or {}, i) for i in range(len(arrays))]
    if not all(key and key.isprintable() and ".." not in key.split("/") for key in keys):
        keys = [f"arr_{i}" for i in range(len(arrays))]
    stored = [array if _numpy_names(array.dtype) else array.view(f"V{array.itemsize}") for array in arrays]
    with replacing(path) as file:
        if suffix_of(path) == ".npz":
            with zipfile.ZipFile(file, "w") as archive:  # np.savez has parameters that a result may be named as
                for key, array in zip(keys, stored):
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
        else:
            np.save(file, stored[0], allow_pickle=False)
