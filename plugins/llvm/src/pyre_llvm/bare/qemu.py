"""Calls the functions of a linked image in qemu's user mode, for the instructions that unicorn lacks."""

from __future__ import annotations

import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyre import Error, InternalError
from pyre.ir import Array
from pyre_llvm.bare.layout import PAGE, Layout
from pyre_llvm.memory import rounded

_STACK_ROOM = 4  # times the reported stack: qemu's vector registers may be longer than the code asks for
_RUNS, _WRITES, _READS = 1, 2, 4  # of a segment
# In qemu's log: an instruction of a block that it translates, or the address of a block that it runs.
_LOGGED = re.compile(rb"0x([0-9a-f]+): |Trace [^/]*/([0-9a-f]+)")


@dataclass(frozen=True, kw_only=True)
class Qemu:
    """A 32-bit little-endian CPU in qemu's user mode, and the start of a Linux program for it."""

    command: Sequence[str]  # without the program
    elf_machine: int
    argument_registers: int  # the other arguments go on the stack
    # Code that gets the entry, the stack pointer, the arguments in registers, and the addresses of the results.
    # It calls the entry, writes those bytes to standard output, and exits.
    start: Callable[[int, int, Sequence[int], range], bytes]


class QemuEmulator:
    """Each call is a process, whose start follows the image."""

    def __init__(self, qemu: Qemu, layout: Layout) -> None:
        if not shutil.which(qemu.command[0]):
            raise Error(f"running this code needs {qemu.command[0]} on the PATH; Debian has it in qemu-user")
        self._qemu, self._results, self._counts, self.instructions = qemu, layout.signature.results, False, 0
        self._start, bottom = layout.after_image, layout.stack_bottom
        self._top = bottom + rounded(_STACK_ROOM * layout.stack_bytes + 1, PAGE)
        self._places, self._end = layout.arguments(self._top)
        self._outputs = range(self._places[len(layout.signature.inputs)], self._places[-1])
        start = qemu.start(layout.entry, self._top, self._places[: qemu.argument_registers], self._outputs)
        self._segments = [
            (0, layout.image.ljust(self._start, b"\0") + start, self._start + len(start), _READS | _RUNS),
            (bottom, b"\0", self._top - bottom, _READS | _WRITES),
        ]
        self._weights = [(at, bytes(data), len(data), _READS) for at, data in sorted(layout.mapped.items())]

    def start_counting(self) -> None:
        """From now on, read qemu's log of each run of instructions, which takes most of the time."""
        self._counts = True

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        data, rest = bytearray(self._outputs.start - self._top), self._places[self._qemu.argument_registers :]
        struct.pack_into(f"<{len(rest)}I", data, 0, *rest)
        for place, array in zip(self._places, inputs):
            data[place - self._top : place - self._top + array.nbytes] = array.tobytes()
        segments = [*self._segments, (self._top, bytes(data), self._end - self._top, _READS | _WRITES), *self._weights]
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder, "program")
            program.write_bytes(_executable(self._qemu.elf_machine, self._start, segments))
            program.chmod(0o700)
            output = self._run(program)
        return [
            np.ndarray(type.sizes, type.dtype, output, place - self._outputs.start).copy()
            for type, place in zip(self._results, self._places[len(inputs) :])
        ]

    def _run(self, program: Path) -> bytes:
        command = [*self._qemu.command, *["-d", "in_asm,exec,nochain"] * self._counts, str(program)]
        with (
            program.with_name("output").open("w+b") as output,
            subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, cwd=program.parent
            ) as process,
        ):
            assert process.stderr
            try:
                self.instructions, said = _read_log(process.stderr, self._start)
            except BaseException:  # such as Ctrl-C
                process.kill()
                raise
            output.seek(0)
            if process.wait() or len(results := output.read()) != len(self._outputs):
                raise InternalError(f"internal error: {command[0]} ended with status {process.returncode}: {said}")
        return results


def _read_log(lines: Iterable[bytes], end: int) -> tuple[int, str]:
    """The instructions that ran below the address `end`, and the last line about anything else."""
    lengths, block, count, said = dict[int, int](), None, 0, b""
    for line in lines:
        if not (found := _LOGGED.match(line)):
            block, said = None, line
        elif found[2]:
            count += lengths[at] if (at := int(found[2], 16)) < end else 0
        elif block is None:
            lengths[block := int(found[1], 16)] = 1
        else:
            lengths[block] += 1
    return count, said.decode(errors="replace").strip()


def _executable(machine: int, entry: int, segments: Sequence[tuple[int, bytes, int, int]]) -> bytes:
    """An ELF file. Each segment has its address, which starts a page, its first bytes, its size and its flags."""
    identity = b"\x7fELF\x01\x01\x01"
    head = struct.pack("<16sHH5I6H", identity, 2, machine, 1, entry, 52, 0, 0, 52, 32, len(segments), 0, 0, 0)
    first, contents = rounded(52 + 32 * len(segments), PAGE), bytearray()
    for address, data, size, flags in segments:
        head += struct.pack("<8I", 1, first + len(contents), address, address, len(data), size, flags, PAGE)
        contents += data.ljust(rounded(len(data), PAGE), b"\0")
    return head.ljust(first, b"\0") + contents
