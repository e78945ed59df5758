"""The command line. Each command imports what it needs when it runs, so that `--help` loads no numpy."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Sequence

import typer

from pyre.cli import compile, opt, plugins, run
from pyre.diagnostics import Error, InternalError, blame

app = typer.Typer(
    help="Pyre, a tensor compiler.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command(context_settings={"ignore_unknown_options": True})(opt.opt)
app.command()(compile.compile)
app.command()(plugins.plugins)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 when done, 1 for bad input, 2 for wrong usage and 70 for an internal error."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] == ["opt"]:
        arguments = [opt.with_two_dashes(argument) for argument in arguments]
    try:
        with blame("the command line"):
            app(arguments, prog_name="pyre")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except InternalError as error:
        if os.environ.get("PYRE_TRACEBACK"):
            traceback.print_exc()
        print(f"{error}\nnote: this is a bug; PYRE_TRACEBACK=1 shows where", file=sys.stderr)
        sys.exit(70)
    except Error as error:
        print(error, file=sys.stderr)
        sys.exit(1)
