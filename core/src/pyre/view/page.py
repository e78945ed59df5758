"""Compiles a program while watching its passes, and puts the page together."""

from __future__ import annotations

import re
from html import escape
from pathlib import Path
from string import Template

import typer

from pyre import progress
from pyre.claims.parts import parts_in
from pyre.claims.report import REPORT
from pyre.debug import timing
from pyre.diagnostics import Error
from pyre.driver.building import build_for_call
from pyre.driver.executable import Executable
from pyre.ir import Array, Module
from pyre.passes import PassManager
from pyre.registry import registry
from pyre.target import Target
from pyre.view.graph import draw_graphs
from pyre.view.history import History


def draw_page(
    module: Module, file: str, name: str, arguments: list[Array], target: Target, seconds: float, is_random: bool
) -> str:
    """`name` is the module's only public function, which is timed for `seconds`. The module is used up."""
    page = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    title = escape(f"{_without_folders(file)}: @{name} on {target.name}")
    return page.substitute(_parts(module, name, arguments, target, seconds, is_random), title=title)


def _without_folders(place: str) -> str:
    return re.sub(r"^(<?).*/", r"\1", place)  # a converted file is called <FILE as MLIR>


def _parts(
    module: Module, name: str, arguments: list[Array], target: Target, seconds: float, is_random: bool
) -> dict[str, str]:
    with progress.step("drawing"):
        graph, history = draw_graphs(module), History(module)
    passes, parts = PassManager(target, verify_each=False), {"arena": ""}
    passes.observers.append(history.record)
    try:
        executable = build_for_call(module, name, arguments, target, passes)
    except Error as error:  # the passes up to a failure are worth seeing
        typer.echo(f"{error}\nnote: the page ends with the last pass that succeeded", err=True)
        parts["kernels"] = parts["arena"] = f"<pre>{escape(str(error))}</pre>"
    else:
        parts["kernels"] = _kernels(executable, arguments, seconds, is_random)
        parts["arena"] = _arenas(history.modules, arguments)
    if report := history.module.attrs.get(REPORT):
        graph = "<pre>{}</pre>{}".format(escape("\n".join(report)), graph)
    return parts | {"graph": graph, "passes": history.html()}


def _arenas(modules: list[Module], arguments: list[Array]) -> str:
    """A split program has an arena for each of its steps, and none of its own."""
    steps = [function for module in modules if not parts_in(module) for function in module.entry_points]
    is_split = len(modules) > 1
    inputs = [] if is_split else arguments  # a step has inputs of its own, in static shapes
    views = [registry().load("views", name) for name in registry().names("views")]
    return "".join(
        f"<h2>@{escape(step.sym_name)}</h2>" * is_split + "".join(view(step, inputs) for view in views)
        for step in steps
    )


def _kernels(executable: Executable, arguments: list[Array], seconds: float, is_random: bool) -> str:
    if not timing.can_profile(executable.target):
        return f"<p>The target {escape(executable.target.name)} does not time its kernels.</p>"
    if is_random:
        arguments = timing.suited(executable, executable.default_function, arguments)
    rows = timing.time_kernels(executable, executable.default_function, arguments, seconds)
    if not rows:
        return "<p>It launches no kernel.</p>"
    heading, *cells = timing.table(rows)
    lines = [f"<tr>{''.join(f'<th>{cell}' for cell in heading)}"]
    for row, texts in zip(rows, cells):
        texts[-1] = _without_folders(row.location)
        bar = f"--share:{row.seconds / rows[0].seconds:.0%}"
        lines.append(f'<tr style="{bar}">{"".join(f"<td>{escape(text)}" for text in texts)}')
    total = timing.duration(sum(row.seconds for row in rows))
    return f"<p>They take {total} in one call. Equal kernels share a row.</p><table>{''.join(lines)}</table>"
