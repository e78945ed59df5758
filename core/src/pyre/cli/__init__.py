"""The command line. Each command imports what it needs when it runs, so that `--help` loads no numpy."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

import pyre
from pyre import progress, system
from pyre.cli import bench, compile, opt, plugins, reduce, run, view
from pyre.diagnostics import Error, InternalError, blame

_OWN: dict[str, Callable[..., None]] = {
    "run": run.run,
    "opt": opt.opt,
    "compile": compile.compile,
    "bench": bench.bench,
    "view": view.view,
    "reduce": reduce.reduce,
    "plugins": plugins.plugins,
}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pyre {pyre.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Pyre, a tensor compiler."""


def _app(arguments: Sequence[str]) -> typer.Typer:
    """Only the command that is asked for is imported and built, to start quickly. The others are just listed."""
    from pyre.registry import registry

    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_options)
    asked = next((word for word in arguments if not word.startswith("-")), "")
    summaries = {name: command.__doc__ for name, command in _OWN.items()}
    if asked not in _OWN:
        summaries |= {entry.name: entry.summary for entry in registry().records("commands") if entry.name not in _OWN}
    for name, summary in summaries.items():
        if name != asked:
            app.command(name, help=summary)(lambda: None)
    if asked in summaries or registry().missing_package(asked):
        command = _OWN.get(asked) or registry().load("commands", asked)
        app.command(asked, context_settings={"ignore_unknown_options": asked == "opt"})(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 when done, 1 for bad input, 2 for wrong usage and 70 for an internal error."""
    if arguments is None:  # the process is ours, and need not take its program apart before it ends
        atexit.register(gc.freeze)
        system.prepare_console()
        if sys.argv[1:2] in (["opt"], ["compile"]):  # all that they make lives until then
            gc.disable()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] == ["opt"]:
        arguments = [word for argument in arguments for word in opt.respelled(argument)]
    # `reduce` forks, which no other thread should live to see.
    watched = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and arguments[:1] != ["reduce"]
    try:
        with progress.shown() if watched else nullcontext(), blame("the command line"):
            _app(arguments)(arguments, prog_name="pyre", obj=arguments)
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
