"""`pyre run`"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pyre
from pyre.cli import common
from pyre.diagnostics import Error, plural

if TYPE_CHECKING:
    from pyre.debug.check import Checker
    from pyre.ir import Array, Module


def run(
    context: typer.Context,
    file: common.File = "-",
    pipeline: common.PipelineText = None,
    target: common.TargetName = None,
    function: common.Function = None,
    inputs: common.Inputs = None,
    outputs: Annotated[
        list[Path] | None, typer.Option("--output", metavar="Y.npy", help="Save a result, or all in an .npz.")
    ] = None,
    expects: Annotated[list[str] | None, typer.Option("--expect", metavar="X", help="Fail on another result.")] = None,
    check_each: common.CheckEach = False,
    finite: Annotated[bool, typer.Option("--check-finite", help="Name the first op that makes a NaN or inf.")] = False,
    rtol: common.Rtol = None,
    atol: common.Atol = None,
    cpu: common.Cpu = None,
    features: common.Features = None,
    triple: common.Triple = None,
    abi: common.Abi = None,
    threads: common.Threads = None,
    option: common.Options = None,
    json: common.Json = False,
) -> None:
    """Compile a program and run it, or run a .pyre file.

    With --pipeline and nothing about running, print the transformed program instead.
    """
    from pyre.cli import values
    from pyre.cli.literals import show
    from pyre.debug.check import Checker, check_finite, run_checked
    from pyre.runtime.arrays import difference
    from pyre.target import create_target

    options = common.target_options(option, cpu=cpu, features=features, triple=triple, abi=abi, threads=threads)

    archive = _check_outputs(outputs or [], file, inputs, expects or [])

    def execute(program: Module | pyre.Executable, call: Callable[[str, list[Array]], list[Array]]) -> None:
        name, signature, names = values.choose_call(program, function)
        wanted = signature.results
        expected = values.read_arrays(expects or (), wanted, names["results"])
        for flag, given, count in (
            ("--output", outputs and not archive, len(outputs or ())),
            ("--expect", expects, len(expected)),
        ):
            if given and count != len(wanted):
                raise Error(f"@{name} has {plural(len(wanted), 'result')}, but {flag} gives {count}")
        results = call(*values.read_call(program, name, inputs))
        for i, path in enumerate(outputs or ()):
            values.save(path, results if archive else [results[i]], names["results"])
        if json:
            common.write_json({"function": name, "results": [values.as_json(result) for result in results]})
        elif not outputs:
            common.write_output("-", "".join(f"{show(result)}\n" for result in results))
        for i, (got, want) in enumerate(zip(results, expected)):
            if found := difference(got, want, rtol, atol):
                raise Error(f"result {i} of @{name} is not as expected: {found}")

    def call_checked(module: Module, name: str, arguments: list[Array]) -> list[Array]:
        if finite:
            check_finite(module, name, arguments)
        if check_each:
            chosen = create_target(target or "host", **options)
            return run_checked(module, name, arguments, pipeline or "", chosen, rtol, atol)
        executable = pyre.compile(_transformed(module, pipeline or ""), target or "host", **options)
        return executable.run(name, arguments, written=True)

    if common.is_compiled(file):
        if pipeline is not None or target or cpu or features or triple or abi or check_each or finite:
            raise Error(f"{file} is compiled already, so its passes, target and CPU cannot be chosen or checked")
        executable = pyre.load(file, **options)
        return execute(executable, partial(executable.run, written=True))
    with common.reading(context, file) as source:
        if pipeline is not None and not (inputs or outputs or expects or target or function or finite or json):
            module = common.parse_for(source, pipeline)
            checker = Checker(module, rtol, atol) if check_each else None
            return common.write_output("-", f"{_transformed(module, pipeline, checker)}\n")
        if check_each or finite:
            module = common.parse_for(source, pipeline)
            return execute(module, partial(call_checked, module))
        program = source if pipeline is None else _transformed(common.parse_for(source, pipeline), pipeline)
        executable = pyre.compile(program, target or "host", **options)
        return execute(executable, partial(executable.run, written=True))


def _check_outputs(outputs: list[Path], file: str, inputs: list[str] | None, expects: list[str]) -> bool:
    """Whether one archive takes all results."""
    from pyre.cli.outputs import array_files, check_distinct, check_output, files_read
    from pyre.storage.suffixes import suffix_of

    read = [*files_read(file, inputs), *((value, "expected") for value in array_files(expects))]
    kinds = ["npz" if suffix_of(path) == ".npz" else "npy" for path in outputs]
    for path, kind in zip(outputs, kinds):
        check_output(path, kind, read)
    check_distinct(outputs)
    return kinds == ["npz"]


def _transformed(module: Module, pipeline: str, checker: Checker | None = None) -> Module:
    from pyre.passes import PassManager

    passes = PassManager()
    passes.observers += [checker] if checker else []
    passes.run(module, pipeline)
    return module
