"""The memory of an emulated call: the image at address 0, then the stack, the tensors and the arena."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

from pyre import Error
from pyre.ir import FunctionType
from pyre_llvm.memory import check_room, rounded

ADDRESSES = 1 << 32
PAGE, ALIGNMENT = 4096, 16


@dataclass(frozen=True)
class Layout:
    """For the function at `entry`. Weights that variants share are `mapped` at their addresses, each on a page."""

    image: bytes
    entry: int
    signature: FunctionType
    arena_bytes: int
    stack_bytes: int
    mapped: Mapping[int, memoryview]

    @property
    def after_image(self) -> int:
        """A page that is free for code."""
        return rounded(len(self.image), PAGE)

    @property
    def stack_bottom(self) -> int:
        """With a gap below it, so that a stack that is too deep faults."""
        return self.after_image + 2 * PAGE

    def arguments(self, stack: int, reserved: int = 0) -> tuple[list[int], int]:
        """The addresses of the tensors and the arena, and their end. They leave room above `stack` to be passed."""
        sizes = [type.count * type.dtype.itemsize for type in (*self.signature.inputs, *self.signature.results)]
        sizes = [reserved + 4 * (len(sizes) + 1), *sizes, self.arena_bytes]
        _, *places, end = accumulate((rounded(size, ALIGNMENT) for size in sizes), initial=stack)
        if end > min(self.mapped, default=ADDRESSES) - PAGE:
            needed = end + sum(map(len, self.mapped.values()))
            raise Error(f"the program needs {needed:,} bytes of memory, which 32-bit addresses do not reach")
        check_room(end, "its emulator")
        return places, end
