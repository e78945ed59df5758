"""Calls the functions of a linked image in unicorn, as C on a 32-bit little-endian core would."""

from __future__ import annotations

import struct
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre import Error, InternalError, system
from pyre.ir import Array, FunctionType
from pyre_llvm.memory import address as address_of
from pyre_llvm.memory import check_room

ADDRESSES = 1 << 32
_PAGE = 4096
_ALIGNMENT = 16
_TRANSLATED_BYTES = 32 << 20  # unicorn would reserve a gigabyte for the code that it translates


@dataclass(frozen=True, kw_only=True)
class Core:
    """A CPU and its calling convention, by the numbers that unicorn has for them."""

    architecture: int
    mode: int
    arguments: Sequence[int]  # the registers of the first ones; the others go on the stack
    reserved_stack: int = 0  # the bytes that a caller leaves free below those
    stack_pointer: int
    return_address: int
    program_counter: int
    instruction_size: Callable[[bytes], int]  # in bytes, given its first two
    prepare: Callable[[Any], object] | None = None  # sets up a new `unicorn.Uc`, as start-up code would


def require_unicorn() -> None:
    try:
        import unicorn  # noqa: F401
    except ImportError:
        raise Error("running this target's code needs an emulator: pip install 'pyre-compiler[emulator]'") from None


class Emulator:
    """One function with memory of its own: the image at address 0, the stack, its tensors, and its arena.

    Weights that variants share are `mapped` at their addresses, and not copied. Each starts on a page.
    """

    def __init__(
        self,
        core: Core,
        image: bytes,
        entry: int,
        signature: FunctionType,
        arena: int,
        stack: int,
        mapped: Mapping[int, memoryview],
    ) -> None:
        import unicorn

        self._core, self._image, self._entry, self._results = core, image, entry, signature.results
        sizes = [type.count * type.dtype.itemsize for type in (*signature.inputs, *signature.results)] + [arena]
        self._exit = rounded(len(image), _PAGE)
        bottom = self._exit + 2 * _PAGE  # with a gap below it, so that a stack that is too deep faults
        self._stack = bottom + rounded(stack, _ALIGNMENT)
        self._places, end = [], self._stack + rounded(core.reserved_stack + 4 * len(sizes), _ALIGNMENT)
        for size in sizes:
            self._places.append(end)
            end += rounded(size, _ALIGNMENT)
        if end > min(mapped, default=ADDRESSES) - _PAGE:
            needed = end + sum(map(len, mapped.values()))
            raise Error(f"the program needs {needed:,} bytes of memory, which 32-bit addresses do not reach")
        check_room(end, "its emulator")
        self.cpu = unicorn.Uc(core.architecture, core.mode)
        self.cpu.ctl_set_tcg_buffer_size(_TRANSLATED_BYTES)
        if core.prepare:
            core.prepare(self.cpu)
        self.cpu.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)  # there is no MMU to consult
        self.cpu.mem_map(0, self._exit + _PAGE, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.cpu.mem_map(bottom, rounded(end - bottom, _PAGE), unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self.cpu.mem_write(0, image)
        for at, data in mapped.items():
            self.cpu.mem_map_ptr(at, rounded(len(data), _PAGE), unicorn.UC_PROT_READ, address_of(data))
        self._mapped, self._lock = mapped, threading.Lock()
        self._blocks = Counter[tuple[int, int]]()

    def start_counting(self) -> None:
        """From now on, note each run of instructions, which takes most of the emulator's speed."""
        import unicorn

        def note(cpu: object, address: int, size: int, data: object) -> None:
            self._blocks[address, size] += 1

        self.cpu.hook_add(unicorn.UC_HOOK_BLOCK, note)

    @property
    def instructions(self) -> int:
        """How many the last call took."""
        return sum(self._count(at, at + size) * times for (at, size), times in self._blocks.items())

    def _count(self, address: int, end: int) -> int:
        count = 0
        while address < end:
            address += self._core.instruction_size(self._image[address : address + 2])
            count += 1
        return count

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        cpu, core = self.cpu, self._core
        with self._lock:
            self._blocks.clear()
            for place, array in zip(self._places, inputs):
                cpu.mem_write(place, array.tobytes())
            for register, place in zip(core.arguments, self._places):
                cpu.reg_write(register, place)
            rest = self._places[len(core.arguments) :]
            cpu.mem_write(self._stack + core.reserved_stack, struct.pack(f"<{len(rest)}I", *rest))
            cpu.reg_write(core.stack_pointer, self._stack)
            cpu.reg_write(core.return_address, self._exit | self._entry & 1)  # a low bit may choose the encoding
            self._run()
            return [
                np.ndarray(type.sizes, type.dtype, cpu.mem_read(place, type.count * type.dtype.itemsize))
                for type, place in zip(self._results, self._places[len(inputs) :])
            ]

    def _run(self) -> None:
        """On a thread of its own, so that Ctrl-C can stop a program that does not end."""
        failures: list[Exception] = []

        def emulate() -> None:
            try:
                self.cpu.emu_start(self._entry, self._exit)
            except Exception as error:
                failures.append(error)

        system.run_stoppably(emulate, self.cpu.emu_stop)
        if failures:
            at = self.cpu.reg_read(self._core.program_counter)
            raise InternalError(f"internal error: the emulator stopped at {at:#x}: {failures[0]}")


def rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit
