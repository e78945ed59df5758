"""Arrays on the command line: files, literals such as `2x2xf32=1 2 3 4`, and `random`."""

from __future__ import annotations

import math
import os
import re
import shlex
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
from pyre.runtime.arrays import conform, describe, random_array, random_inputs
from pyre.storage.files import replacing
from pyre.storage.suffixes import suffix_of
from pyre.target import Refusal
from pyre.target.convention import outer_signature
from pyre.text.names import Names, label, names_of, spellings

_UNNAMED = re.compile(r"arr_\d+")  # what np.savez calls an array that it gets without a name
_SUFFIXES = ".npy", ".npz"
_Value = Array | Type | None  # a type stands for random numbers, and None for those of the type that is wanted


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
    arrays = read_arrays(arguments, types, names["inputs"]) if arguments else random_inputs(types)
    if types and not arguments:
        advice = _advice(types, arrays, names["inputs"])
        print(f"note: no --input was given, so @{name} runs on seeded random ones{advice}", file=sys.stderr)
    try:
        return name, conform(name, types, arrays)
    except Refusal as refusal:
        raise refusal.named(names["inputs"]) from None


def _advice(types: Sequence[Type], arrays: Sequence[Array], names: Mapping[str, int]) -> str:
    """A random integer may be no valid index, and a small size is seldom the one to time."""
    for i, (type, array) in enumerate(zip(types, arrays)):
        if not type.static:
            example = f"{label(names, i) or i}={describe(array)}={'1' if type.is_integer else 'random'}"
            return f"\nnote: to choose their sizes and values, give each as in --input {shlex.quote(example)}"
    return ""


def read_arrays(arguments: Sequence[str], types: Sequence[Type], names: Mapping[str, int] | None = None) -> list[Array]:
    """The arrays that `arguments` stand for, meant to be of these types.

    Those that have one of `names`, in front or in an `.npz` file, go to its position. Others fill the rest in order.
    """
    known = spellings(names or {}, len(types))
    placed: dict[int, tuple[str, _Value]] = {}
    others: list[tuple[str, _Value]] = []
    for argument in arguments:
        name, text = _split_name(argument, known)
        stored: Mapping[str, _Value]
        if suffix_of(text) in _SUFFIXES:
            stored = _load(Path(text))
        else:
            stored = {"arr_0": None if text.lower() == "random" else read_literal(text)}
        if name is not None:
            if len(stored) != 1:
                raise Error(f"{text} has {plural(len(stored), 'array')}, and '{name}' takes one")
            stored = dict.fromkeys([name], *stored.values())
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


def _split_name(argument: str, known: Mapping[str, int]) -> tuple[str | None, str]:
    """The two parts of `ids=x.npy` or `ids=2xi32=1 2`. A name and a file's path may have an `=` of their own."""
    if os.path.exists(argument):
        return None, argument
    is_file = suffix_of(argument) in _SUFFIXES
    for name in sorted(known, key=len, reverse=True):
        rest = argument.removeprefix(f"{name}=")
        if rest != argument and (is_file or "=" in rest or rest.lower() == "random"):
            return name, rest
    name, _, rest = argument.partition("=")
    if known and (os.path.exists(rest) if is_file else "=" in rest):
        raise Error(f"'{argument}' names '{name}', which is not a name in the program{suggest(name, known)}")
    return None, argument


def _check_names(file: str, keys: list[str], known: Mapping[str, int]) -> None:
    """A file has the program's names or its own. A mix is most likely a slip, which the order would hide."""
    if (unknown := [key for key in keys if key not in known]) and len(unknown) < len(keys):
        match = next(key for key in keys if key in known)
        near = suggest(unknown[0], [name for name in known if name not in keys and not name.startswith("%")])
        raise Error(f"{file} has '{match}', which is a name in the program, and '{unknown[0]}', which is not{near}")
    if len(unknown) > 1:
        print(f"note: the names in {file} are not the program's, so its arrays go in order", file=sys.stderr)


def _typed(origin: str, array: _Value, position: int, types: Sequence[Type]) -> Array:
    """An `.npy` file has no name for bf16, fp8 or i4, and holds those as raw elements."""
    if isinstance(array, Type):
        return random_array(array, position)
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
