"""`parse`, `compile` and `load`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyre import progress
from pyre.collector import collector_paused
from pyre.diagnostics import Error, blame
from pyre.driver.building import build
from pyre.driver.caching import cached, key_for
from pyre.driver.donation import read_donated
from pyre.driver.executable import Executable, loader_of
from pyre.driver.importing import Imported, read
from pyre.driver.reproducer import reproducing
from pyre.ir import Module, verify
from pyre.isolation import isolated
from pyre.options import convert_one, spelled
from pyre.storage import cache
from pyre.storage.files import read_file
from pyre.target import Target, create_target
from pyre.text import parse_module


@isolated
def parse(source: object, *, allow_unregistered: bool = False) -> Module:
    """Read and verify a program: MLIR text as a string or as bytes, a path, or an object that a plugin imports."""
    text = read(source)
    flags = ["--allow-unregistered-dialect"] if allow_unregistered else []
    with reproducing(text, "opt", flags), collector_paused(), progress.step("parsing"), blame("the parser"):
        if isinstance(text, Imported):
            return text.fresh()
        module = parse_module(text, allow_unregistered)
        verify(module)
    return module


@isolated
@collector_paused()
def compile(source: object, target: str = "host", *, donate: Sequence[int | str] = (), **options: Any) -> Executable:
    """Compile a program for a target, with that target's options. A module is left as it is.

    A call may overwrite the arguments that `donate` gives by position or by name, and return them as results.
    """
    donated = read_donated(donate)
    if not isinstance(target, str | None):  # other compilers take example inputs here
        read(source)
        raise Error(f"pyre.compile takes a target's name after the program, not {type(target).__name__}")
    chosen, program = create_target(target, **options), read(source)
    save, file = not cache.is_declined(options), os.fspath(source) if isinstance(source, os.PathLike) else None
    flags = _flags(chosen, options | {"donate": donated or None})
    with reproducing(program, "compile", flags, save=save, file=file), blame("the compiler"):
        imported = program if isinstance(program, Imported) else None
        compiled = cached(
            lambda: (key_for(imported.identity() if imported else program, chosen), donated),
            chosen,
            lambda: build(parse(program), chosen, donated, imported.fresh if imported else None),
        )
    return Executable(compiled)


def _flags(target: Target, options: dict[str, Any]) -> list[str]:
    """The same choices as flags of `pyre compile`."""
    given = [f"--option={key}={spelled(value)}" for key, value in options.items() if value is not None]
    return ["--target", target.name, *given, "-o", os.devnull]


@isolated
def load(path: str | os.PathLike[str], *, mmap: bool = False, **options: Any) -> Executable:
    """Open a `.pyre` file. Options that matter only while running, such as `threads`, can be given again.

    With `mmap`, the file's pages are shared and not copied. Nothing may then write into it.
    """
    if not isinstance(path, str | os.PathLike):
        raise Error(f"pyre.load takes the path of a .pyre file, not {type(path).__name__}")
    name, share = os.fspath(path), convert_one("mmap", "pyre.load", mmap, bool)
    with blame("pyre.load"):
        return Executable(loader_of(read_file(Path(path), share=share), name, options).compiled())
