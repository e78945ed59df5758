"""`parse`, `compile` and `load`."""

from __future__ import annotations

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyre import progress
from pyre.collector import collector_paused
from pyre.debug.reproducer import reproducing
from pyre.diagnostics import Error, InternalError, Location, Source, blame
from pyre.ir import FunctionType, Module, verify
from pyre.isolation import isolated
from pyre.options import convert, spelled
from pyre.runtime import cache
from pyre.runtime.artifact import decode_artifact
from pyre.runtime.baked import target_for
from pyre.runtime.executable import Executable
from pyre.runtime.files import aligned_copy, decode, read_file, read_program
from pyre.runtime.forms import check_form
from pyre.runtime.specialize import Specializing, compile_prepared, compile_static, is_static, name_sizes
from pyre.runtime.state import Stateful, outer_signature
from pyre.target import Artifact, Program, Target, create_target
from pyre.text import AttributeParser, parse_module
from pyre.text.names import names_in

_log = logging.getLogger("pyre")
Text = str | bytes | os.PathLike[str] | Source
_NAMES = {"inputs": {str: int}, "results": {str: int}}
_HEADER = {"target": str, "functions": {str: str}, "names": {str: _NAMES}, "options": dict}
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
def compile(source: Text | Module, target: str = "host", **options: Any) -> Executable:
    """Compile a program for a target, with that target's options. A module is left as it is."""
    chosen, program = create_target(target, **options), source if isinstance(source, Module) else _read(source)
    save, file = not cache.is_declined(options), os.fspath(source) if isinstance(source, os.PathLike) else None
    with reproducing(program, "compile", _flags(chosen, options), save=save, file=file), blame("the compiler"):
        if isinstance(program, Module):
            verify(program)
        room = cache.limit() if chosen.options.cache else 0
        entry = cache.entry_for(program, chosen) if chosen.options.cache else None
        if entry:
            with suppress(Error, OSError):  # a missing or damaged entry is compiled again
                os.utime(entry)
                return _open(*_decode(read_file(entry), str(entry)), chosen, str(entry))
        executable = _build(program.clone() if isinstance(program, Module) else parse(program), chosen)
        if entry and not isinstance(executable.program, Specializing):
            cache.keep(entry, executable, room)
        return executable


def _flags(target: Target, options: dict[str, Any]) -> list[str]:
    """The same choices as flags of `pyre compile`."""
    given = [f"--option={key}={spelled(value)}" for key, value in options.items() if value is not None]
    return ["--target", target.name, *given, "-o", os.devnull]


def _build(module: Module, target: Target) -> Executable:
    functions = {function.sym_name: outer_signature(function) for function in module.entry_points}
    names = names_in(module)
    if target.dynamic_shapes or all(map(is_static, functions.values())):
        return Executable(target, compile_static(module, target), functions, names)
    if target.symbolic_sizes:
        try:
            name_sizes(named := module.clone())
            target.prepare(named)
            refined = {function.sym_name: outer_signature(function) for function in named.entry_points}
            static = {name: signature for name, signature in refined.items() if is_static(signature)}
            return Executable(target, compile_prepared(named, target), functions | static, names)
        except InternalError:
            raise
        except Error as error:
            place = f"{error.loc}: " if error.loc else ""
            _log.warning("%s%s; so the program is compiled at the call, for each shape", place, error.message)
    return Executable(target, Specializing(module, target), functions, names)


@isolated
def load(path: str | os.PathLike[str], *, mmap: bool = False, **options: Any) -> Executable:
    """Open a `.pyre` file. Options that matter only while running, such as `threads`, can be given again.

    With `mmap`, the file's pages are shared and not copied. Nothing may then write into it.
    """
    if not isinstance(path, str | os.PathLike):
        raise Error(f"pyre.load takes the path of a .pyre file, not {type(path).__name__}")
    name, share = os.fspath(path), convert(load, "pyre.load", {"mmap": mmap})["mmap"]
    with blame("pyre.load"):
        header, artifact = _decode(read_file(Path(path), share=share), name)
        if header.get("specializing"):
            return _open_dynamic(header, artifact, options)
        return _open(header, artifact, target_for(name, header["target"], header.get("options"), options), name)


@isolated
def restore(data: bytes, options: dict[str, Any]) -> Executable:
    """Unpickle an executable. Pickles refer to this function by its name."""
    header, artifact = _decode(aligned_copy(data), name := "the pickled executable")
    if header.get("specializing"):
        return _open_dynamic(header, artifact, options)
    return _open(header, artifact, create_target(header["target"], **options), name)


def _decode(data: memoryview, path: str) -> tuple[dict[str, Any], Artifact]:
    header, artifact = decode_artifact(data, path)
    check_form({"names": {}, "options": {}} | header, _HEADER, "header")  # the first release wrote neither
    return header, artifact


def _open(header: dict[str, Any], artifact: Artifact, target: Target, path: str) -> Executable:
    try:
        program = target.load(artifact)
    except (KeyError, TypeError, ValueError, AttributeError) as error:  # a plugin's target need not check its metadata
        raise Error(f"{path} is damaged: its header does not describe a program for {target.name}") from error
    return _executable(header, target, Stateful.around(program, artifact, target.options.seed))


def _open_dynamic(header: dict[str, Any], artifact: Artifact, options: dict[str, Any]) -> Executable:
    """Its code is yet to be compiled, so it can follow any option."""
    program = Specializing.load(header["target"], artifact, options)
    return _executable(header, program.target, program)


def _executable(header: dict[str, Any], target: Target, program: Program) -> Executable:
    functions = {name: _stored_signature(name, text) for name, text in header["functions"].items()}
    return Executable(target, program, functions, header.get("names"))


def _stored_signature(name: str, text: str) -> FunctionType:
    return AttributeParser(Source(text, f"<stored type of @{name}>")).function_type()
