"""`pyre view`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

import pyre
from pyre.cli import common


def view(
    context: typer.Context,
    file: common.File = "-",
    output: Annotated[str | None, typer.Option("-o", metavar="OUT", help="[default: FILE's name with .html]")] = None,
    target: common.TargetName = None,
    function: common.Function = None,
    inputs: common.Inputs = None,
    seconds: common.Seconds = 0.2,
    cpu: common.Cpu = None,
    features: common.Features = None,
    threads: common.Threads = None,
    option: common.Options = None,
) -> None:
    """Write a web page with the graph, each pass's changes, the kernels' times and the arena."""
    from pyre.cli import values
    from pyre.cli.outputs import check_output, check_own, files_read
    from pyre.debug import timing
    from pyre.passes.shapes import isolate
    from pyre.target import create_target
    from pyre.view.page import draw_page

    is_named, output = bool(output), output or ("-" if file == "-" else f"{Path(file).stem}.html")
    check_output(output, "html", files_read(file, inputs))
    if not is_named and output != "-":
        check_own(Path(output), "page")
    options = common.target_options(option, cpu=cpu, features=features, threads=threads)
    chosen = create_target(target or "host", **options)
    if timing.can_profile(chosen):
        chosen = create_target(chosen.name, **options | {"profile": True})
    with common.reading(context, file) as source:
        module = pyre.parse(source)
        name, arguments = values.read_call(module, function, inputs)
        isolate(module, name)
        page = draw_page(module, source.name, name, arguments, chosen, seconds, is_random=not inputs)
    common.write_output(output, page)
    if output != "-":
        typer.echo(f"note: wrote {output}", err=True)
