"""`pyre reduce`"""

from __future__ import annotations

import sys
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pyre
from pyre.cli import common
from pyre.diagnostics import Error, Source, plural

if TYPE_CHECKING:
    from pyre.debug.shrink import Case


def reduce(
    context: typer.Context,
    file: common.File = "-",
    output: common.Output = "-",
    pipeline: common.PipelineText = None,
    target: common.TargetName = None,
    function: common.Function = None,
    inputs: common.Inputs = None,
    test: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Keep a candidate if `COMMAND FILE` ends with status 0.")
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="After this long, a run has hung.")] = 120,
    rtol: common.Rtol = None,
    atol: common.Atol = None,
    option: common.Options = None,
) -> None:
    """Shrink a program while it still fails.

    To fail is to crash, to differ from the interpreter, or to satisfy the script of --test.
    With --pipeline and no --target, only those passes are tried.
    """
    from pyre import system
    from pyre.cli.outputs import check_output, files_read
    from pyre.debug.failures import Judge, script_failure
    from pyre.debug.shrink import Case, shrink
    from pyre.passes import parse_pipeline
    from pyre.target import create_target

    parse_pipeline(pipeline or "")
    chosen = create_target(target or ("interpreter" if pipeline or test else "host"), **common.target_options(option))
    try:
        scripts = [(word, "script") for word in system.split_command(test or "")]
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--test") from None
    read = [*files_read(file, inputs), *scripts]
    check_output(output, "mlir", read)
    if output != "-":
        check_output(f"{output}.npz", "npz", read)
    with common.reading(context, file) as source, closing(Judge(pipeline or "", chosen, rtol, atol)) as judge:
        case = _read_case(source, function, inputs)
        failure = partial(script_failure, test) if test else judge.failure
        start, first = time.monotonic(), failure(case, timeout)
        if first is None:
            raise Error(f"there is nothing to reduce: {'the script rejects it' if test else 'it does not fail'}")
        print(f"note: shrinking it while this holds: {first}", file=sys.stderr)
        patience = min(timeout, 5 + 10 * (time.monotonic() - start))
        small = shrink(case, lambda candidate: failure(candidate, patience) == first)
        any_inputs = test or failure(Case(small.module, [None] * len(small.inputs)), patience) == first
    common.write_output(output, f"{small.module}\n")
    print(f"note: {plural(_size(case), 'op')} came down to {_size(small)}", file=sys.stderr)
    if not any_inputs:
        _save_inputs(small, output)


def _read_case(source: Source, function: str | None, inputs: list[str] | None) -> Case:
    from pyre.cli.values import read_arrays
    from pyre.debug.shrink import Case
    from pyre.driver.executable import choose_function
    from pyre.ir import leaves
    from pyre.passes.shapes import isolate
    from pyre.runtime.arrays import conform, random_inputs
    from pyre.text.names import names_of

    module = pyre.parse(source, allow_unregistered=True)
    name = choose_function([f.sym_name for f in module.entry_points], function)
    entry = isolate(module, name)
    types = leaves(entry.function_type.inputs)
    if inputs:
        return Case(module, [*conform(name, types, read_arrays(inputs, types, names_of(entry)["inputs"]))])
    with suppress(Error):
        return Case(module, [*random_inputs(types)])
    return Case(module, [None] * len(types))  # a script may not need any


def _size(case: Case) -> int:
    return len(case.module.walk()) - 1 - len(case.module.functions)


def _save_inputs(case: Case, output: str) -> None:
    from pyre.cli.values import save
    from pyre.debug.failures import arguments_of

    if output == "-":
        print("note: it fails only on particular inputs, which are saved if you give -o OUT", file=sys.stderr)
        return
    path = Path(f"{output}.npz")
    save(path, arguments_of(case))
    print(f"note: it fails only on particular inputs; run it with --input {path}", file=sys.stderr)
