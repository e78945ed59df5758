"""The command line. Each command imports what it needs when it runs, so that `--help` loads no numpy."""

from __future__ import annotations

import atexit
import copy
import gc
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

import pyre
from pyre import progress
from pyre.cli import bench, compile, opt, plugins, reduce, run
from pyre.diagnostics import Error, InternalError, blame

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.command()(run.run)
app.command(context_settings={"ignore_unknown_options": True})(opt.opt)
app.command()(compile.compile)
app.command()(bench.bench)
app.command()(reduce.reduce)
app.command()(plugins.plugins)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pyre {pyre.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Pyre, a tensor compiler."""


def _with_plugins(arguments: Sequence[str]) -> typer.Typer:
    """`app` and the commands of plugins. Only the one that is asked for is imported; the others are just listed."""
    from pyre.registry import registry

    own = {command.callback.__name__ for command in app.registered_commands if command.callback}
    asked = next(iter(arguments), "")
    if asked in (*own, "--version"):
        return app
    extended = copy.copy(app)
    extended.registered_commands = list(app.registered_commands)
    if asked in registry().names("commands") or registry().missing_package(asked):
        extended.command(asked)(registry().load("commands", asked))
    for entry in registry().records("commands"):
        if entry.name not in (*own, asked):
            extended.command(entry.name, help=entry.summary)(lambda: None)
    return extended


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 when done, 1 for bad input, 2 for wrong usage and 70 for an internal error."""
    if arguments is None:  # the process is ours, and need not take its program apart before it ends
        atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] == ["opt"]:
        arguments = [word for argument in arguments for word in opt.respelled(argument)]
    # `reduce` forks, which no other thread should live to see.
    watched = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and arguments[:1] != ["reduce"]
    try:
        with progress.shown() if watched else nullcontext(), blame("the command line"):
            _with_plugins(arguments)(arguments, prog_name="pyre", obj=arguments)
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
