"""`pyre compile`"""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pyre
from pyre.cli import common
from pyre.diagnostics import Error, Source, suggest

if TYPE_CHECKING:
    from pyre.ir import FunctionLike, Module

_KINDS = {".o": "obj", ".a": "lib", ".s": "asm", ".ll": "llvm", ".obj": "obj", ".lib": "lib"}
_KINDS |= dict.fromkeys([".so", ".dylib", ".dll"], "shared")
_OTHER_KINDS = "; a target's own code goes in .o, .a, .so, .s or .ll, or is chosen with --emit"


def compile(
    context: typer.Context,
    output: Annotated[str, typer.Option("-o", metavar="OUT", help="The file to write.", show_default=False)],
    file: common.File = "-",
    target: common.TargetName = None,
    emit: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="artifact, obj, lib, shared, asm, llvm or spv. [default: by OUT's suffix]"),
    ] = None,
    name: Annotated[str, typer.Option(metavar="N", help="The prefix of the symbols in an object.")] = "model",
    shape: Annotated[
        list[str] | None, typer.Option(metavar="ARG=1x8", help="Fix a dynamic argument, by its position or name.")
    ] = None,
    donate: Annotated[
        list[str] | None, typer.Option(metavar="ARG", help="Let a call overwrite an argument, by its position or name.")
    ] = None,
    cpu: common.Cpu = None,
    features: common.Features = None,
    triple: common.Triple = None,
    abi: common.Abi = None,
    threads: common.Threads = None,
    option: common.Options = None,
) -> None:
    """Compile a program to a .pyre file, or to the target's own code."""
    from pyre.claims.report import shortened
    from pyre.cli.outputs import check_companions, check_not_read, check_output, files_read
    from pyre.driver import stages
    from pyre.storage.files import replace_all
    from pyre.storage.suffixes import suffix_of
    from pyre.target import create_target

    options = common.target_options(option, cpu=cpu, features=features, triple=triple, abi=abi, threads=threads)
    kind, shapes = emit or _KINDS.get(suffix_of(output), "artifact"), common.key_values("--shape", shape, odd_keys=True)
    kind = "lib" if kind == "obj" and suffix_of(output) == ".a" else kind
    if donate and kind != "artifact":
        raise typer.BadParameter("only the functions of a .pyre file can overwrite an argument", param_hint="--donate")
    options |= {"donate": ",".join(donate)} if donate else {}
    read = files_read(file)
    if kind == "artifact":
        check_output(output, kind, read, "" if emit else _OTHER_KINDS)
    with common.reading(context, file) as source:
        if kind == "artifact":
            program = _with_shapes(pyre.parse(source), shapes) if shapes else source
            executable = pyre.compile(program, target or "host", **options)
            _check_functions(executable.functions, source)
            if executable.claims:
                typer.echo(shortened(executable.program.claims), err=True)
            if output == "-":
                common.write_output(output, b"".join(executable.encoded()))
            else:
                executable.save(output)
            return
        chosen, module = create_target(target or "host", **options), pyre.parse(source)
        _check_functions(module.entry_points, source)
        files = stages.emit(_with_shapes(module, shapes), chosen, kind, name)
    if kind == "shared":
        files = {**files, "": chosen.link(files[""], Path(output).name)}
    if output == "-" and "" in files:
        common.write_output(output, files[""])
    elif "" in files and (taken := suffix_of(output)) and taken in files:
        raise Error(f"the target writes a {taken} file beside the output, so {output} needs another suffix")
    else:
        check_output(output, kind, read)
        paths = {_path(output, suffix): data for suffix, data in files.items()}
        for path in paths:
            check_not_read(path, "code", read)
        check_companions(paths, kind)
        replace_all(paths)


def _check_functions(public: Collection[object], source: Source) -> None:
    """An export that failed must not replace a good output with an empty one."""
    if not public:
        raise Error(f"{source.name} {'has no public function to compile' if source.text.strip() else 'is empty'}")


def _path(output: str, suffix: str) -> Path:
    from pyre.storage.suffixes import unversioned

    if suffix.startswith("/"):
        return _directory(output) / suffix[1:]
    return Path(unversioned(output)).with_suffix(suffix) if suffix else Path(output)


def _directory(output: str) -> Path:
    from pyre.diagnostics import reporting

    if output == "-":
        raise typer.BadParameter("this writes several files, so it needs a directory", param_hint="-o")
    with reporting("create the directory", output):
        Path(output).mkdir(parents=True, exist_ok=True)
    return Path(output)


def _with_shapes(module: Module, shapes: dict[str, str]) -> Module:
    from pyre.ir import leaves
    from pyre.passes.shapes import specialize

    for argument, text in shapes.items():
        if not re.fullmatch(r"(\d{1,15}(x\d{1,15})*)?", text):
            raise typer.BadParameter(f"'{argument}={text}' is not like 0=1x224x224x3", param_hint="--shape")
    positions = {function.sym_name: _positions(function) for function in module.entry_points} if shapes else {}
    known = [name for names in positions.values() for name in names]
    if unknown := [argument for argument in shapes if argument not in known]:
        raise Error(f"--shape names argument {unknown[0]}, which no public function has{suggest(unknown[0], known)}")
    sizes: dict[str, dict[int, list[int]]] = {name: {} for name in positions}
    for argument, text in shapes.items():
        places = [
            (f, positions[f.sym_name][argument]) for f in module.entry_points if argument in positions[f.sym_name]
        ]
        dynamic = [(function, i) for function, i in places if not leaves(function.function_type.inputs)[i].static]
        for function, i in dynamic or places:  # a shape that fixes nothing must at least agree
            sizes[function.sym_name][i] = [int(n) for n in text.split("x") if n]
    if shapes:
        specialize(
            module, {f: [sizes[f].get(i) for i in range(len(set(found.values())))] for f, found in positions.items()}
        )
    return module


def _positions(function: FunctionLike) -> dict[str, int]:
    from pyre.ir import leaves
    from pyre.text.names import names_of, spellings

    return spellings(names_of(function)["inputs"], len(leaves(function.function_type.inputs)))
