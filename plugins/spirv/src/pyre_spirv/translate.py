"""`pyre translate`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

import pyre
from pyre.cli import common
from pyre.cli.outputs import check_output
from pyre.runtime.files import read_file
from pyre_spirv.binary import deserialize, serialize


def translate(
    context: typer.Context,
    file: common.File = "-",
    to_binary: Annotated[bool, typer.Option("--serialize-spirv", help="From a spirv.module to a binary.")] = False,
    to_text: Annotated[bool, typer.Option("--deserialize-spirv", help="From a binary to a spirv.module.")] = False,
    output: common.Output = "-",
) -> None:
    """Translate between SPIR-V's text and its binary."""
    if to_binary == to_text:
        raise typer.BadParameter("give either --serialize-spirv or --deserialize-spirv")
    given, written = ("mlir", "spv") if to_binary else ("spv", "mlir")
    check_output(output, written, [(file, given)])
    if to_binary:
        with common.reading(context, file) as source:
            common.write_output(output, serialize(pyre.parse(source)))
    else:
        data = sys.stdin.buffer.read() if file == "-" else bytes(read_file(Path(file)))
        common.write_text(output, f"{deserialize(data, '<stdin>' if file == '-' else file)}\n")
