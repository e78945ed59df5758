"""`pyre translate`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

import pyre
from pyre.command import File, Output, check_output, reading, write_output
from pyre.diagnostics import reporting
from pyre_spirv.binary import deserialize, serialize


def translate(
    context: typer.Context,
    file: File = "-",
    to_binary: Annotated[bool, typer.Option("--serialize-spirv", help="From a spirv.module to a binary.")] = False,
    to_text: Annotated[bool, typer.Option("--deserialize-spirv", help="From a binary to a spirv.module.")] = False,
    output: Output = "-",
) -> None:
    """Translate between SPIR-V's text and its binary."""
    if to_binary == to_text:
        raise typer.BadParameter("give either --serialize-spirv or --deserialize-spirv")
    given, written = ("mlir", "spv") if to_binary else ("spv", "mlir")
    check_output(output, written, [(file, given)])
    if to_binary:
        with reading(context, file) as source:
            write_output(output, serialize(pyre.parse(source)))
    else:
        with reporting("read", file):
            data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        write_output(output, f"{deserialize(data, '<stdin>' if file == '-' else file)}\n")
