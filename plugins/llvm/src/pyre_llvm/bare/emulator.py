"""Calls the functions of a linked image in unicorn, as C on a 32-bit little-endian core would."""

from __future__ import annotations

import struct
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre import Error, InternalError, system
from pyre.ir import Array
from pyre_llvm.bare.layout import ALIGNMENT, PAGE, Layout
from pyre_llvm.memory import address as address_of
from pyre_llvm.memory import rounded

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
    """One function with memory of its own. Mapped weights are not copied."""

    def __init__(self, core: Core, layout: Layout) -> None:
        import unicorn

        self._core, self._layout, self._exit, bottom = core, layout, layout.after_image, layout.stack_bottom
        self._stack = bottom + rounded(layout.stack_bytes, ALIGNMENT)
        self._places, end = layout.arguments(self._stack, core.reserved_stack)
        self.cpu = unicorn.Uc(core.architecture, core.mode)
        self.cpu.ctl_set_tcg_buffer_size(_TRANSLATED_BYTES)
        if core.prepare:
            core.prepare(self.cpu)
        self.cpu.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)  # there is no MMU to consult
        self.cpu.mem_map(0, self._exit + PAGE, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.cpu.mem_map(bottom, rounded(end - bottom, PAGE), unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self.cpu.mem_write(0, layout.image)
        for at, data in layout.mapped.items():
            self.cpu.mem_map_ptr(at, rounded(len(data), PAGE), unicorn.UC_PROT_READ, address_of(data))
        self._lock = threading.Lock()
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
            address += self._core.instruction_size(self._layout.image[address : address + 2])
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
            cpu.reg_write(core.return_address, self._exit | self._layout.entry & 1)  # a low bit may choose the encoding
            self._run()
            return [
                np.ndarray(type.sizes, type.dtype, cpu.mem_read(place, type.count * type.dtype.itemsize))
                for type, place in zip(self._layout.signature.results, self._places[len(inputs) :])
            ]

    def _run(self) -> None:
        """On a thread of its own, so that Ctrl-C can stop a program that does not end."""
        failures: list[Exception] = []

        def emulate() -> None:
            try:
                self.cpu.emu_start(self._layout.entry, self._exit)
            except Exception as error:
                failures.append(error)

        system.run_stoppably(emulate, self.cpu.emu_stop)
        if failures:
            at = self.cpu.reg_read(self._core.program_counter)
            raise InternalError(f"internal error: the emulator stopped at {at:#x}: {failures[0]}")
