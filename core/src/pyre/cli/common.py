"""What several commands share: their arguments, reading a program, and writing results and tables."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pyre import system
from pyre.diagnostics import Source, blame, reporting

if TYPE_CHECKING:
    from pyre.ir import Module

File = Annotated[str, typer.Argument(help="The program; - or nothing for standard input.", show_default=False)]
PipelineText = Annotated[str | None, typer.Option("--pipeline", metavar="P", help="Passes, as in a,b{key=value}.")]
TargetName = Annotated[str | None, typer.Option("--target", metavar="T", help="See `pyre plugins`. [default: host]")]
Cpu = Annotated[str | None, typer.Option(metavar="NAME", help="The CPU to compile for. [default: this one]")]
Features = Annotated[str | None, typer.Option(metavar="LIST", help="CPU features to add or drop: +NAME,-NAME.")]
Triple = Annotated[str | None, typer.Option(metavar="NAME", help="The LLVM target triple.")]
Abi = Annotated[str | None, typer.Option(metavar="NAME", help="The ABI, for targets that have several.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="Threads to run on. [default: all cores]")]
Options = Annotated[list[str] | None, typer.Option("--option", metavar="KEY=VALUE", help="Any option of the target.")]
Function = Annotated[str | None, typer.Option(metavar="F", help="[default: the only public one, or main]")]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="[NAME=]X",
        help="An .npy or .npz file, a literal such as '2x2xf32=1 2 3 4' or 2x2xf32=random, or random.",
    ),
]
Output = Annotated[str, typer.Option("-o", metavar="OUT", help="Where to write the program.")]
CheckEach = Annotated[bool, typer.Option("--check-each", help="Run the program after each step, and compare.")]
Seconds = Annotated[float, typer.Option(min=0, max=3600, metavar="S", help="How long to keep calling it.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for another program to read.")]
Rtol = Annotated[float | None, typer.Option(metavar="X", help="Relative tolerance for floats.")]
Atol = Annotated[float | None, typer.Option(metavar="X", help="Absolute tolerance for floats.")]


def read_source(file: str) -> Source:
    from pyre.driver.importing import read_bytes, read_program

    return read_bytes(sys.stdin.buffer.read(), "<stdin>") if file == "-" else read_program(Path(file))


def is_compiled(file: str) -> bool:
    from pyre.storage.artifact import MAGIC
    from pyre.storage.files import first_bytes

    return file.lower().endswith(".pyre") or (os.path.isfile(file) and first_bytes(Path(file), len(MAGIC)) == MAGIC)


@contextmanager
def reading(context: typer.Context, file: str) -> Iterator[Source]:
    """The text of `file`, which is saved with this command line if the block meets an internal error."""
    from pyre.driver.reproducer import reproducing
    from pyre.storage.cache import is_declined

    source, (command, *arguments) = read_source(file), context.obj
    arguments = [word for before, word in pairwise(["", *arguments]) if word != file or before == "-o"]
    save = not is_declined(target_options(context.params.get("option")))
    with reproducing(source, command, arguments, save=save, file=None if file == "-" else file):
        yield source


def parse_for(source: Source, pipeline: str | None, allow_unregistered: bool = False) -> Module:
    """`pyre.parse`, except that a pass of the pipeline first gets to repair the program, if that is its purpose."""
    from pyre.api import parse
    from pyre.ir import verify
    from pyre.passes import parse_pipeline
    from pyre.text import parse_module

    first = next((step for step in parse_pipeline(pipeline or "") if hasattr(step.function, "repairs")), None)
    if first is None:
        return parse(source, allow_unregistered=allow_unregistered)
    with blame(str(first)):
        module = parse_module(source, allow_unregistered)
        first.function(module, **first.options)
        verify(module)
    return module


def write_output(output: str, data: bytes | str) -> None:
    from pyre.storage.files import replacing

    data = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    if output == "-":
        with reporting("write", "the standard output"):
            try:
                sys.stdout.flush()
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            except OSError as error:
                raise BrokenPipeError if error.errno == system.CLOSED_PIPE else error from None
    else:
        with replacing(Path(output)) as file:
            file.write(data)


def write_json(data: object) -> None:
    import json

    write_output("-", json.dumps(data, allow_nan=False) + "\n")


def columns(rows: Iterable[Sequence[str]], numbers: int = 0) -> list[str]:
    """The lines of a table, whose first `numbers` columns are aligned to the right. No cell is cut or wrapped."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table.grid(*(Column(justify="right") for _ in range(numbers)), padding=(0, 2))
    for row in rows:
        table.add_row(*map(Text, row))
    lines = Console(width=1 << 20).render_lines(table, pad=False)
    return ["".join(piece.text for piece in line).rstrip() for line in lines]


def key_values(flag: str, pairs: list[str] | None, *, odd_keys: bool = False) -> dict[str, str]:
    """Only the values may hold a `=`, or with `odd_keys` only the keys."""
    if wrong := next((pair for pair in pairs or () if "=" not in pair), None):
        raise typer.BadParameter(f"'{wrong}' has no '='", param_hint=flag)
    return dict(pair.rsplit("=", 1) if odd_keys else pair.split("=", 1) for pair in pairs or ())


def target_options(pairs: list[str] | None, **flags: object) -> dict[str, Any]:
    options: dict[str, object] = {name: value for name, value in flags.items() if value is not None}
    return options | key_values("--option", pairs)
