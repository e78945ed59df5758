"""`pyre opt`, which takes mlir-opt's command lines."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from itertools import zip_longest
from typing import Annotated

import typer

import pyre
from pyre.cli import common
from pyre.cli.expectations import Expectations, next_error
from pyre.diagnostics import Error, InternalError, Source, suggest

_MARKER = "// -----"
_ALWAYS_SO = ("--verify-each", "--mlir-disable-threading", "--mlir-print-local-scope")
_SWITCH = re.compile(r"(--(?:split|verify|allow|mlir-(?!elide))[a-z-]+)=(?i:(true|false|1|0))")


def respelled(argument: str) -> list[str]:
    """An argument as typer takes it. mlir-opt also takes `-flag`, `--flag=true`, `--flag=false` and `-o=FILE`."""
    if output := re.fullmatch(r"--?o=(.*)", argument):
        return ["-o", output[1]]
    if re.match(r"-[a-z][a-z0-9-]+(=|$)", argument):
        argument = f"-{argument}"
    if switch := _SWITCH.fullmatch(argument):
        return [switch[1]] if switch[2].lower() in ("true", "1") else []
    return [argument]


def opt(
    context: typer.Context,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE] [--PASS-NAME[=OPTIONS]]...", show_default=False)
    ] = None,
    pipelines: Annotated[
        list[str] | None, typer.Option("--pipeline", "--pass-pipeline", metavar="P", help="As in a,b{key=value}.")
    ] = None,
    output: common.Output = "-",
    check_each: common.CheckEach = False,
    rtol: common.Rtol = None,
    atol: common.Atol = None,
    target: common.TargetName = None,
    option: common.Options = None,
    split: Annotated[
        bool, typer.Option("--split-input-file", help=f"Treat the parts between '{_MARKER}' apart.")
    ] = False,
    expecting: Annotated[
        bool, typer.Option("--verify-diagnostics", help="Check errors against expected-error comments.")
    ] = False,
    unregistered: Annotated[
        bool, typer.Option("--allow-unregistered-dialect", help="Keep ops of unknown dialects.")
    ] = False,
    generic: Annotated[bool, typer.Option("--mlir-print-op-generic", help="Print the generic form.")] = False,
    locations: Annotated[bool, typer.Option("--mlir-print-debuginfo", help="Print locations.")] = False,
    before_all: Annotated[
        bool, typer.Option("--mlir-print-ir-before-all", help="Show the program before each pass.")
    ] = False,
    before: Annotated[
        list[str] | None, typer.Option("--mlir-print-ir-before", metavar="PASSES", help="Show it before these.")
    ] = None,
    after_all: Annotated[
        bool, typer.Option("--mlir-print-ir-after-all", help="Show the program after each pass.")
    ] = False,
    after: Annotated[
        list[str] | None, typer.Option("--mlir-print-ir-after", metavar="PASSES", help="Show it after these.")
    ] = None,
    round_trip: Annotated[
        bool, typer.Option("--verify-roundtrip", help="Check that the program reads back as it is printed.")
    ] = False,
    elide: Annotated[
        int | None,
        typer.Option("--mlir-elide-elementsattrs-if-larger", metavar="N", help="Leave out larger constants."),
    ] = None,
    timing: Annotated[bool, typer.Option("--mlir-timing", help="Show how long each pass takes.")] = False,
) -> None:
    """Run passes on a program, and print it. `pyre plugins` lists the passes."""
    from pyre.cli.outputs import check_not_read, check_output, files_read
    from pyre.collector import collector_paused
    from pyre.debug.check import Checker
    from pyre.passes import PassManager, Step, parse_pipeline
    from pyre.target import create_target
    from pyre.text import print_op

    file, flagged = _file_and_passes(
        words or [], [flag for parameter in context.command.params for flag in parameter.opts]
    )
    check_output(output, "mlir", files_read(file))
    if output != "-" and (elide is not None or expecting):  # these leave out weights, or the parts that fail
        check_not_read(output, "excerpt", files_read(file))
    pipeline = ",".join(filter(None, [*(pipelines or ()), *flagged]))
    steps = parse_pipeline(pipeline)  # a mistyped pass is reported before the input is waited for
    shown = {
        when: {step.name for step in (steps if every else parse_pipeline(",".join(names or ())))}
        for when, every, names in (("Before", before_all, before), ("After", after_all, after))
    }
    chosen = create_target(target or "host", **common.target_options(option)) if target or option else None

    def text_of(module: pyre.Module) -> str:
        return print_op(module, generic=generic, locations=locations, elide_above=elide) + "\n"

    def dump(when: str, step: Step | None, module: pyre.Module) -> None:
        if step and step.name in shown[when]:
            print(f"{_MARKER}// IR Dump {when} {step.name} //----- //\n{text_of(module)}", file=sys.stderr)

    def transform(module: pyre.Module) -> str:
        passes, coming = PassManager(chosen), iter(steps)

        def report(step: Step, module: pyre.Module, seconds: float) -> None:
            dump("After", step, module)
            if timing:
                print(f"{seconds:9.4f} s  {step.name}", file=sys.stderr)
            dump("Before", next(coming, None), module)

        passes.observers += [report, Checker(module, rtol, atol)] if check_each else [report]
        dump("Before", next(coming, None), module)
        passes.run(module, pipeline)
        if round_trip:
            _check_round_trip(module, unregistered)
        return text_of(module)

    texts, failures = [], []
    with common.reading(context, file) as whole, collector_paused():
        for source in _parts(whole) if split else [whole]:
            errors = []
            try:
                texts.append(transform(common.parse_for(source, pipeline, unregistered)))
            except InternalError:
                raise
            except Error as error:
                errors.append(error)
                texts.append("")
            if expecting:
                expectations = Expectations(source)
                while expectations.wait_beyond(errors) and (
                    later := next_error(source, unregistered, errors, transform)
                ):
                    errors.append(later)
                errors = expectations.unmet(errors)
            failures += errors
    if not failures or (output == "-" and split):
        common.write_output(output, f"\n{_MARKER}\n".join(texts))
    for failure in failures:
        print(failure, file=sys.stderr)
    if failures:
        raise typer.Exit(1)


def _check_round_trip(module: pyre.Module, unregistered: bool) -> None:
    from pyre.text import print_op

    expected = print_op(module, generic=True)
    for form, text in (("custom", print_op(module)), ("generic", expected)):
        again = print_op(common.parse_for(Source(text, f"<{form} form>"), "", unregistered), generic=True)
        for old, new in zip_longest(expected.splitlines(), again.splitlines(), fillvalue=""):
            if old != new:
                raise Error(f"in the {form} form, '{old.strip()}' reads back as '{new.strip()}'", module.loc)


def _file_and_passes(words: list[str], options: list[str]) -> tuple[str, list[str]]:
    from pyre.registry import registry

    flags = [word[2:].partition("=") for word in words if word.startswith("--") and word not in _ALWAYS_SO]
    passes = registry().names("passes")
    # A pass whose package is missing gets its diagnostic when the pipeline is read.
    if unknown := [name for name, _, _ in flags if name not in passes and not registry().missing_package(name)]:
        near = suggest(unknown[0], [*passes, *(option.lstrip("-") for option in options)])
        raise typer.BadParameter(f"--{unknown[0]} is neither an option nor a pass{near}")
    files = [word for word in words if not word.startswith("--")]
    if len(files) > 1:
        raise typer.BadParameter(f"opt takes one file, but got {' and '.join(files)}")
    return files[0] if files else "-", [f"{name}{{{options}}}" for name, _, options in flags]


def _parts(source: Source) -> Iterator[Source]:
    line = 1
    for text in re.split(rf"(?m)^{_MARKER}(?![-/])", source.text):
        yield Source(text, source.name, line)
        line += text.count("\n")
