"""`parse`, `compile` and `load`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyre import progress
from pyre.collector import collector_paused
from pyre.debug.reproducer import reproducing
from pyre.diagnostics import Error, Location, Source, blame
from pyre.driver.building import build
from pyre.driver.caching import cached
from pyre.driver.loading import Loader
from pyre.ir import Module, verify
from pyre.isolation import isolated
from pyre.options import convert, spelled
from pyre.runtime import cache
from pyre.runtime.artifact import decode_artifact
from pyre.runtime.donation import read_donated
from pyre.runtime.executable import Executable
from pyre.runtime.files import aligned_copy, decode, read_file, read_program
from pyre.target import Target, create_target
from pyre.text import parse_module

Text = str | bytes | os.PathLike[str] | Source
_NO_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the surrogates that do not stand for a byte


def _read(source: Text) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, str):
        if source[-8:].lower().endswith(".pyre") and "\n" not in source:
            raise Error(f"a str is read as the program's text; for a compiled program, call pyre.load({source!r})")
        if source[-8:].lower().endswith((".mlir", ".tflite", ".tosa")) and "\n" not in source:
            raise Error(f"a str is read as the program's text; for a file, pass pathlib.Path({source!r})")
        if not source.isascii() and (found := _NO_CHARACTER.search(source)):
            raise Error(f"U+{ord(found[0]):04X} is not a character", Location(Source(source), found.start()))
        return Source(source.removeprefix("\ufeff"))
    if isinstance(source, bytes | bytearray | memoryview):
        return decode(bytes(source), "<string>")
    if isinstance(source, os.PathLike):
        return read_program(Path(source))
    kind = type(source).__name__
    hint = "; for another library's, pass str() of it" if kind == "Module" and not isinstance(source, Module) else ""
    raise Error(f"a program is MLIR text (str or bytes) or a pathlib.Path, not {kind}{hint}")


@isolated
def parse(source: Text, *, allow_unregistered: bool = False) -> Module:
    """Read and verify MLIR text, given as a string, as bytes or by its path."""
    text = _read(source)
    flags = ["--allow-unregistered-dialect"] if allow_unregistered else []
    with reproducing(text, "opt", flags), collector_paused(), progress.step("parsing"), blame("the parser"):
        module = parse_module(text, allow_unregistered)
        verify(module)
    return module


@isolated
@collector_paused()
def compile(
    source: Text | Module, target: str = "host", *, donate: Sequence[int | str] = (), **options: Any
) -> Executable:
    """Compile a program for a target, with that target's options. A module is left as it is.

    A call may overwrite the arguments that `donate` gives by position or by name, and return them as results.
    """
    donated = read_donated(donate)
    chosen, program = create_target(target, **options), source if isinstance(source, Module) else _read(source)
    save, file = not cache.is_declined(options), os.fspath(source) if isinstance(source, os.PathLike) else None
    flags = _flags(chosen, options | {"donate": donated or None})
    with reproducing(program, "compile", flags, save=save, file=file), blame("the compiler"):
        if isinstance(program, Module):
            verify(program)
        return cached(
            lambda: (cache.key_for(program, chosen), donated),
            chosen,
            lambda: build(program.clone() if isinstance(program, Module) else parse(program), chosen, donated),
        )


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
    name, share = os.fspath(path), convert(load, "pyre.load", {"mmap": mmap})["mmap"]
    with blame("pyre.load"):
        return Loader(*decode_artifact(read_file(Path(path), share=share), name), name, options).executable()


@isolated
def restore(data: bytes, options: dict[str, Any]) -> Executable:
    """Unpickle an executable. Pickles refer to this function by its name."""
    name = "the pickled executable"
    loader = Loader(*decode_artifact(aligned_copy(data), name), name, options)
    loader.open_target({})
    return loader.executable()
