"""The Python side of runtime.ll: thread pools, and calls into compiled code."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from string import Template

from pyre.ir import Array, Type
from pyre.target import Runner
from pyre_llvm import memory, worker
from pyre_llvm.linker import Relocation, link

_LIBC = ("pthread_mutex_lock", "pthread_mutex_unlock", "pthread_cond_wait", "pthread_cond_broadcast", "sched_yield")
_MUTEX, _CONDITION, _RANGES, _RANGE = 128, 256, 384, 128  # offsets in a pool, and the size of a range
_CLOSED = 1 << 31


class Runtime:
    """`pause` is the instruction that tells the CPU of a spin loop, in LLVM's syntax."""

    def __init__(self, machine: Mapping[str, str], relocations: Mapping[int, Relocation], pause: str) -> None:
        template = Template(resources.files(__package__).joinpath("runtime.ll").read_text())
        # A tuple's items follow its fixed part, and an array's data pointer follows the header of all objects.
        text = template.substitute(pause=pause, items=tuple.__basicsize__, data=object.__basicsize__)
        image = link([worker.translate(text, False, **machine)], relocations)
        self._code = memory.executable(image.code)
        at = {name: memory.address(self._code) + offset for name, offset in image.symbols.items()}
        self._run = at["run"]
        self._help = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(at["help"])
        self._call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.py_object)(at["call"])
        self._pools: dict[int, memoryview] = {}
        self._lacking: set[int] = set()  # pools whose helpers did not come along into a forked process
        os.register_at_fork(after_in_child=lambda: self._lacking.update(self._pools))

    def _pool(self, threads: int) -> int:
        """The address of the pool that all programs with this many threads share. It lasts for ever."""
        fresh = memory.allocate(_RANGES + threads * _RANGE, "its threads")
        if self._pools.setdefault(threads, fresh) is fresh or threads in self._lacking:
            self._lacking.discard(threads)
            self._start(self._pools[threads], threads)
        return memory.address(self._pools[threads])

    def _start(self, pool: memoryview, threads: int) -> None:
        start, libc = memory.address(pool), memory.libc
        ctypes.memset(start, 0, len(pool))
        libc.pthread_mutex_init(ctypes.c_void_p(start + _MUTEX), None)
        libc.pthread_cond_init(ctypes.c_void_p(start + _CONDITION), None)
        functions = [ctypes.cast(libc[name], ctypes.c_void_p).value or 0 for name in _LIBC]
        (ctypes.c_uint64 * 9).from_address(start)[:] = [self._run, threads, 0, *functions, _CLOSED]
        for helper in range(1, threads):
            threading.Thread(target=self._help, args=(start, helper), name="pyre-helper", daemon=True).start()

    def runner(
        self, entry: int, weights: int, arena: int, threads: int, inputs: int, results: Sequence[Type], keep: object
    ) -> Runner:
        """What calls the code at `entry`. Calls that overlap in time each get `arena` bytes of their own."""
        makers: list[Callable[[], Array]] = [memory.result_maker(type) for type in results]
        idle: list[tuple[int, object]] = []
        call, lacking = self._call, self._lacking

        def prepare() -> tuple[int, object]:
            space = memory.allocate(arena, "its intermediate values")
            fields = (entry, inputs + len(results), weights, memory.address(space), self._pool(threads))
            record = (ctypes.c_uint64 * len(fields))(*fields)
            return ctypes.addressof(record), (record, space, keep)

        def run(arguments: Sequence[Array]) -> list[Array]:
            if threads in lacking:
                self._pool(threads)
            try:
                context = idle.pop()
            except IndexError:
                context = prepare()
            outputs = [make() for make in makers]
            call(context[0], (*arguments, *outputs))
            idle.append(context)
            return outputs

        idle.append(prepare())
        return run
