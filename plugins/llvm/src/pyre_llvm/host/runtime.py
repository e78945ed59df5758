"""The Python side of python.ll and checking.ll: thread pools, and calls into compiled code."""

from __future__ import annotations

import ctypes
import re
import struct
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyre import system
from pyre.ir import Array, FunctionType
from pyre.plugin import isolated
from pyre.target import Runner
from pyre_llvm import memory
from pyre_llvm.objects import workers
from pyre_llvm.objects.linker import Relocation, link

_OPENMP = "GOMP_parallel_start", "GOMP_parallel_end"  # GCC's, LLVM's and Intel's libraries all have these
_POOL, _RANGE = 640, 256  # bytes of a pool, and of each thread's part in it
_MODE = [0] * 8  # room for a floating-point mode
_IMPORT = ".address"  # ends the name of a word that is to hold a symbol's address
_ONE_ARGUMENT = 8  # METH_O, in Python's C interface

# What runs an entry, what checks its inputs first, and the owners of their memory
_Context = tuple[Callable[[tuple[Array, ...]], object], Callable[[object], list[Array] | None], object]

_objects: dict[str, bytes] = {}
_runtimes: dict[bytes, Runtime] = {}
_new_method = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class _MethodDefinition(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)]


def read(pause: str, *names: str) -> str:
    """Some of the .ll files. `pause` is the instruction that tells the CPU of a spin loop."""
    return "\n".join(Path(__file__).with_name(f"{n}.ll").read_text("utf-8") for n in names).replace("$pause", pause)


def pool_bytes(threads: int) -> int:
    return _POOL + threads * _RANGE


def _import(declaration: re.Match[str]) -> str:
    """A function that passes its call on to a library's, which may have another calling convention."""
    result, name, types = declaration.groups()
    given = ", ".join(f"{type} %p{i}" for i, type in enumerate(types.split(", ")) if type)
    value = "" if result == "void" else "%result"
    return f"""@{name}{_IMPORT} = hidden global ptr null
define internal {result} @{name}({given}) #0 {{
  %function = load ptr, ptr @{name}{_IMPORT}
  {value and f"{value} ="} call $convention {result} %function({given})
  ret {result} {value}
}}"""


def _address(name: str) -> int:
    if name.startswith("Py"):
        return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
    return system.native_address(name)


class Source:
    """The text of the runtime in this process."""

    def __init__(self, pause: str, triple: str, abi: system.Abi) -> None:
        attributes = [f"attributes #{number} = {{ nounwind {abi.elf_attributes} }}" for number in (0, 1)]
        self._text = "\n".join([read(pause, "runtime", "python", "checking", "cells"), abi.functions(), *attributes])
        self._text = re.sub(r"(?m)^declare (\w+) @(\w+)\((.*)\)$", _import, self._text)
        # A tuple's items follow its fixed part, and an array's data pointer follows the header of all objects.
        words = {"$items": tuple.__basicsize__, "$data": object.__basicsize__, "$spare": memory.SPARE_BYTES}
        convention = abi.conventions.get(triple.partition("-")[0], "")
        for key, value in {"$convention": convention, **words}.items():
            self._text = self._text.replace(key, str(value))
        self.name = f"runtime-{zlib.crc32((triple + self._text).encode()):08x}"

    def compiled(self, target_machine: Mapping[str, str], flags: str, stored: memoryview | None) -> bytes:
        if self.name not in _objects:
            # Nothing in it is hot enough to repay the optimizer's time.
            machine = {**target_machine, "opt": "0"}
            code = bytes(stored) if stored else workers.translate([self._text], machine, flags=flags)[0]
            _objects.setdefault(self.name, code)
        return _objects[self.name]


class Threads(NamedTuple):
    """How many there are, and whether they are those of the process's OpenMP library."""

    number: int
    borrowed: bool = False


class Call(NamedTuple):
    """A compiled function: the addresses of its code and weights, and in `keep` the objects that own them."""

    entry: int
    weights: int
    arena_bytes: int
    threads: Threads
    signature: FunctionType
    keep: object


def _wanted(signature: FunctionType, dtypes: Sequence[object]) -> Array:
    """The `%wanted` of checking.ll. No array matches a size that is not a number."""
    words = [*map(id, (np.ndarray, list, tuple, None)), len(signature.inputs), len(signature.results)]
    for type, dtype in zip(signature.inputs, dtypes):
        shape = getattr(type, "dims", ())
        words += [id(dtype), len(shape), *(size if isinstance(size, int) else -1 for size in shape)]
    return np.array(words, np.int64)


def load(code: bytes, relocations: Mapping[int, Relocation]) -> Runtime:
    return _runtimes.get(code) or _runtimes.setdefault(code, Runtime(code, relocations))


class Runtime:
    def __init__(self, code: bytes, relocations: Mapping[int, Relocation]) -> None:
        image = link([code], relocations)
        filled = bytearray(image.code)
        for name, offset in image.symbols.items():
            if name.endswith(_IMPORT):
                struct.pack_into("<Q", filled, offset, _address(name.removesuffix(_IMPORT)))
        self._code = memory.executable(memoryview(filled))
        self._at = {name: memory.address(self._code) + offset for name, offset in image.symbols.items()}
        self.grow = self._at["grow"]
        self._help = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self._at["helper"])
        self._open = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 4)(self._at["open_pool"])
        self._call = _MethodDefinition(b"call", self._at["call"], _ONE_ARGUMENT)
        self._check_and_call = _MethodDefinition(b"check_and_call", self._at["check_and_call"], _ONE_ARGUMENT)
        # Even at exit, helpers spin in its code, and a method reads its definition when freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self._pools: dict[Threads, memoryview] = {}
        self._orphaned: set[Threads] = set()  # pools whose helpers did not come along into a forked process
        self._lock, self._is_forked = threading.Lock(), False
        system.after_fork(self._after_fork)

    def _after_fork(self) -> None:
        self._lock, self._is_forked = threading.Lock(), True
        self._orphaned.update(self._pools)

    @isolated
    def _pool(self, threads: Threads) -> int:
        """The address of the pool that all programs with such threads share. It lasts for ever."""
        with self._lock:
            if threads not in self._pools or threads in self._orphaned:
                size = pool_bytes(threads.number)
                pool = self._pools.setdefault(threads, memory.allocate(size, "its threads"))
                # After a fork, OpenMP would wait for threads that are gone.
                self._start(memory.address(pool), threads.number, threads.borrowed and not self._is_forked)
                self._orphaned.discard(threads)
        return memory.address(self._pools[threads])

    def _start(self, pool: int, threads: int, borrows: bool) -> None:
        start, end = (system.native_address(name) if borrows else 0 for name in _OPENMP)
        ctypes.memset(pool, 0, pool_bytes(threads))
        self._open(pool, threads, start, end)
        if start:
            return
        with suppress(RuntimeError):  # the system allows no more threads, and the others take their tasks
            for helper in range(1, threads):
                system.start_thread(partial(self._help, pool, helper))

    def runner(self, call: Call) -> Runner:
        """Calls that overlap in time each get an arena of their own."""
        makers = [memory.result_maker(type) for type in call.signature.results]
        idle: list[_Context] = []
        orphaned, threads = self._orphaned, call.threads

        @isolated
        def prepare() -> _Context:
            arena = memory.allocate(call.arena_bytes, "its intermediate values")
            count = len(call.signature.inputs) + len(makers)
            fields = [self._at["run"], self._at["poll"], self._pool(threads), 0]
            fields += [call.entry, count, call.weights, memory.address(arena), *_MODE]
            record, dtypes = np.array(fields, np.uint64), [type.dtype for type in call.signature.inputs]
            wanted = record, _wanted(call.signature, dtypes), *makers
            return (
                _new_method(ctypes.addressof(self._call), record, None),
                _new_method(ctypes.addressof(self._check_and_call), wanted, None),
                (arena, call.keep, dtypes),
            )

        def run(arguments: Sequence[Array]) -> list[Array]:
            if threads in orphaned:
                self._pool(threads)
            try:
                context = idle.pop()
            except IndexError:
                context = prepare()
            outputs = []
            for make in makers:  # before Python 3.12, a comprehension costs a call
                outputs.append(make())
            context[0]((*arguments, *outputs))
            idle.append(context)  # one that was interrupted stays so, and is dropped
            return outputs

        def attempt(inputs: object) -> list[Array] | None:
            if threads in orphaned:
                return None
            try:
                context = idle.pop()
            except IndexError:
                return None
            results = context[1](inputs)
            idle.append(context)
            return results

        idle.append(prepare())
        run.attempt = attempt  # type: ignore[attr-defined]
        return run
