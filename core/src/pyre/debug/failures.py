"""How `pyre reduce` tells whether a candidate still fails, and in the same way."""

from __future__ import annotations

import logging
import multiprocessing
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pyre import system
from pyre.api import parse
from pyre.debug.check import Miscompile, run_checked
from pyre.debug.shrink import Case
from pyre.diagnostics import Error, InternalError, reporting
from pyre.ir import Array, leaves
from pyre.runtime.arrays import conform, random_array
from pyre.target import Target, create_target


def script_failure(command: str, case: Case, timeout: float) -> str | None:
    """A script gets the candidate's path, and ends with status 0 to keep it."""
    with tempfile.TemporaryDirectory() as folder, reporting("run", command), suppress(subprocess.TimeoutExpired):
        path = Path(folder, "candidate.mlir")
        path.write_text(f"{case.module}\n", "utf-8", "surrogateescape")
        words = [*system.split_command(command), str(path)]
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, check=False)
        if done.returncode == 0:
            return f"`{command}` ends with status 0"
    return None


def arguments_of(case: Case) -> list[Array]:
    function = case.function
    types = leaves(function.function_type.inputs)
    given = [random_array(types[i], i) if array is None else array for i, array in enumerate(case.inputs)]
    return conform(function.sym_name, types, given)


@dataclass
class Judge:
    """Does what `pyre run --check-each` does, in a process that is replaced when a candidate kills it or hangs it."""

    pipeline: str
    target: Target
    rtol: float | None
    atol: float | None
    _worker: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def failure(self, case: Case, timeout: float) -> str | None:
        process, pipe = self._worker = self._worker or self._start()
        try:
            pipe.send((str(case.module), case.inputs))
            if pipe.poll(timeout):
                return pipe.recv()
            found = "it does not end"
        except (EOFError, ConnectionError):
            process.join()
            found = f"it kills the process, with status {process.exitcode}"
        self.close()
        return found

    def close(self) -> None:
        if self._worker:
            (process, pipe), self._worker = self._worker, None
            pipe.close()
            process.kill()
            process.join()

    def _start(self) -> tuple[multiprocessing.process.BaseProcess, Connection]:
        ours, theirs = multiprocessing.Pipe()
        fields = self.pipeline, self.target.name, asdict(self.target.options), self.rtol, self.atol
        context: Any = multiprocessing.get_context(system.START_METHOD)
        process = context.Process(target=self._serve, args=(theirs, ours, *fields))
        process.start()
        theirs.close()
        with suppress(EOFError, ConnectionError):
            ours.recv()  # the time that Python takes to start is no candidate's
        return process, ours

    @classmethod
    def _serve(
        cls, pipe: Connection, other_end: Connection, pipeline: str, target: str, options: Any, *tolerances: Any
    ) -> None:
        other_end.close()  # or this process would outlive its parent
        logging.disable()
        with suppress(EOFError, ConnectionError, KeyboardInterrupt):
            judge = cls(pipeline, create_target(target, **options), *tolerances)
            pipe.send("ready")
            while True:
                pipe.send(judge._judge(*pipe.recv()))

    def _judge(self, text: str, inputs: Sequence[Array | None]) -> str | None:
        try:
            case = Case(parse(text, allow_unregistered=True), list(inputs))
            name, arguments = case.function.sym_name, arguments_of(case)
            run_checked(case.module, name, arguments, self.pipeline, self.target, self.rtol, self.atol)
        except Miscompile as error:
            return f"{error.culprit} changes what it computes"
        except InternalError as error:
            return ":".join(error.message.split(":")[:2])  # the step and the kind of fault, without the numbers
        except (Error, MemoryError):
            pass
        return None
