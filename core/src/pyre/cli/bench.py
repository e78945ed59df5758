"""`pyre bench`"""

from __future__ import annotations

import dataclasses
import sys
from typing import TYPE_CHECKING, Annotated

import typer

import pyre
from pyre.cli import common
from pyre.diagnostics import Error, plural

if TYPE_CHECKING:
    from pyre.debug.timing import Row, Spread

_NUMBERS = 6  # the first columns of the table, which are aligned to the right


def bench(
    context: typer.Context,
    file: common.File = "-",
    target: common.TargetName = None,
    function: common.Function = None,
    inputs: common.Inputs = None,
    seconds: common.Seconds = 1.0,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Kernels to list; 0 times none of them.")] = 20,
    cpu: common.Cpu = None,
    features: common.Features = None,
    triple: common.Triple = None,
    abi: common.Abi = None,
    threads: common.Threads = None,
    option: common.Options = None,
    json: common.Json = False,
) -> None:
    """Time a program or a .pyre file, and each of its kernels."""
    from pyre.cli import values
    from pyre.debug import timing
    from pyre.passes.shapes import isolate

    options = common.target_options(option, cpu=cpu, features=features, triple=triple, abi=abi, threads=threads)
    if common.is_compiled(file):
        if target or cpu or features or triple or abi:
            raise Error(f"{file} is compiled already, so its target and CPU cannot be chosen")
        plain = counting = pyre.load(file, **options)
        name, arguments = values.read_call(plain, function, inputs)
    else:
        with common.reading(context, file) as source:
            module = pyre.parse(source)
            name, arguments = values.read_call(module, function, inputs)
            isolate(module, name)
            options |= {"cache": False}  # an entry does not know where in which file its kernels came from
            plain = counting = pyre.compile(module, target or "host", **options)
            if top and timing.can_profile(plain.target):
                options["profile"] = True
                counting = pyre.compile(module, plain.target.name, **options)
    arguments = arguments if inputs else timing.suited(plain, name, arguments)
    spread = timing.time_calls(plain, name, arguments, seconds)
    rows = timing.time_kernels(counting, name, arguments, seconds) if top else []
    if top and not rows and common.is_compiled(file) and timing.can_profile(plain.target):
        print("note: for its kernels' times, compile it with --option profile=true", file=sys.stderr)
    peak = counting.target.measure_peak() if rows else None
    if json:
        report = {"function": name, "target": plain.target.name, **dataclasses.asdict(spread)}
        kernels = [dataclasses.asdict(row) for row in rows]
        common.write_json(report | {"peak_gflops": peak and peak / 1e9, "kernels": kernels})
    else:
        lines = [f"@{name} on {plain.target.name}: {_summary(spread)}", *_table(rows, top)]
        lines += [f"The machine's peak is {peak / 1e9:.0f} GFLOP/s in f32."] if peak else []
        common.write_output("-", "\n".join([*lines, ""]))


def _summary(spread: Spread) -> str:
    from pyre.debug.timing import duration

    return (
        f"median {duration(spread.median)} of {spread.calls} calls\n"
        f"The middle half took {duration(spread.lower_quartile)} to {duration(spread.upper_quartile)},"
        f" the fastest {duration(spread.least)} and the slowest {duration(spread.most)}."
    )


def _table(rows: list[Row], top: int) -> list[str]:
    from pyre.debug.timing import duration, table

    lines = common.columns(table(rows)[: 1 + top], _NUMBERS)
    if rest := rows[top:]:
        lines.append(f"{duration(sum(row.seconds for row in rest))}  in {plural(len(rest), 'more kernel')}")
    return ["", *lines, ""] if rows else []
