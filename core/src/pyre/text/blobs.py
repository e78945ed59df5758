"""A module's text with its large constants beside it, so that they are never all in memory as digits."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pyre.ir import Array, Attribute, Constant, Module
from pyre.ir.spelling.elements import storage_type
from pyre.text.printer import Printer

_LARGE = 1 << 16  # bytes
_CHUNK = 1 << 22


class _Separating(Printer):
    def __init__(self) -> None:
        super().__init__()
        self.blobs: dict[Constant, str] = {}

    def attribute(self, attribute: Attribute) -> str:
        if not isinstance(attribute, Constant) or (array := attribute.array).nbytes < _LARGE:
            return super().attribute(attribute)
        if attribute.splat is not None or (storage_type(attribute.type).bits + 7) // 8 != array.itemsize:
            return super().attribute(attribute)
        return f"dense_resource<{self.blobs.setdefault(attribute, f'blob{len(self.blobs)}')}> : {attribute.type}"


def separated(module: Module) -> tuple[str, Iterator[tuple[str, Array]]]:
    """Its text, and the bytes of each `dense_resource` in that. A `Source` takes them as `blobs`."""
    printer = _Separating()
    text, blobs = printer.op(module), printer.blobs.items()
    return text, ((name, np.ascontiguousarray(constant.array).reshape(-1).view(np.uint8)) for constant, name in blobs)


def in_pieces(module: Module) -> Iterator[str]:
    """Its whole text, which ends with those constants."""
    text, blobs = separated(module)
    yield text
    opening = before = "\n{-#\n  dialect_resources: {\n    builtin: {\n"
    for name, data in blobs:
        yield f'{before}      {name}: "0x10000000'  # the first word is its alignment
        yield from (data[start : start + _CHUNK].data.hex() for start in range(0, data.size, _CHUNK))
        before = '",\n'
    yield "" if before is opening else '"\n    }\n  }\n#-}\n'
