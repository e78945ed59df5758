"""`pyre run`"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pyre
from pyre.cli import common
from pyre.diagnostics import Error, plural

if TYPE_CHECKING:
    from pyre.ir import Module

_VALUE = "An .npy or .npz file, a literal such as '2x2xf32=1 2 3 4', or random."


def run(
    file: common.File = "-",
    pipeline: common.PipelineText = None,
    target: common.TargetName = None,
    function: Annotated[str | None, typer.Option(metavar="F", help="[default: the only public one, or main]")] = None,
    inputs: Annotated[list[str] | None, typer.Option("--input", metavar="X", help=_VALUE)] = None,
    outputs: Annotated[list[Path] | None, typer.Option("--output", metavar="Y.npy", help="Save a result.")] = None,
    expects: Annotated[list[str] | None, typer.Option("--expect", metavar="X", help="Fail on another result.")] = None,
    rtol: common.Rtol = None,
    atol: common.Atol = None,
    cpu: common.Cpu = None,
    features: common.Features = None,
    triple: common.Triple = None,
    abi: common.Abi = None,
    threads: common.Threads = None,
    option: common.Options = None,
) -> None:
    """Compile a program and run it, or run a .pyre file.

    With --pipeline and nothing about running, print the transformed program instead.
    """
    from pyre.cli import values
    from pyre.runtime.arrays import difference, random_inputs

    options = common.target_options(option, cpu=cpu, features=features, triple=triple, abi=abi, threads=threads)
    if _is_compiled(file):
        if pipeline is not None or target or cpu or features or triple or abi:
            raise Error(f"{file} is compiled already, so its passes, target and CPU cannot be chosen")
        executable = pyre.load(file, **options)
    elif pipeline is None:
        executable = pyre.compile(common.read_source(file), target or "host", **options)
    elif inputs or outputs or expects or target or function:
        executable = pyre.compile(_transformed(file, pipeline), target or "host", **options)
    else:
        print(_transformed(file, pipeline))
        return

    name = (function or executable.default_function).removeprefix("@")
    signature = executable.signature(name)
    for flag, given in (
        ("--output", outputs or ()),
        ("--expect", expected := values.read_arrays(expects or (), signature.results)),
    ):
        if given and len(given) != len(signature.results):
            raise Error(f"@{name} has {plural(len(signature.results), 'result')}, but {flag} gives {len(given)}")
    if signature.inputs and not inputs:
        print(f"note: no --input was given, so @{name} runs on seeded random ones", file=sys.stderr)
    results = executable.run(
        name, values.read_arrays(inputs, signature.inputs) if inputs else random_inputs(signature.inputs)
    )

    for path, result in zip(outputs or (), results):
        values.save(path, result)
    for result in () if outputs else results:
        print(values.show(result))
    for i, (got, want) in enumerate(zip(results, expected)):
        if found := difference(got, want, rtol, atol):
            raise Error(f"result {i} of @{name} is not as expected: {found}")


def _is_compiled(file: str) -> bool:
    from pyre.runtime.artifact import MAGIC
    from pyre.runtime.files import map_file

    return file.endswith(".pyre") or (Path(file).is_file() and map_file(Path(file))[: len(MAGIC)] == MAGIC)


def _transformed(file: str, pipeline: str) -> Module:
    from pyre.passes import PassManager

    module = pyre.parse(common.read_source(file))
    PassManager().run(module, pipeline)
    return module
