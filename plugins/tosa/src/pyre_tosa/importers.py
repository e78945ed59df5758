"""Reads `.tosa` files through Arm's translator.

It runs as a program, so that it can live in an environment of its own: tosa-tools needs an old numpy.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pyre import Error


def from_flatbuffer(path: Path) -> str:
    name = "tosa-translate"
    program = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if not program:
        raise Error(f"reading {path} needs Arm's program {name} on the PATH: pipx install tosa-tools")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "model.mlir")
        try:
            done = subprocess.run(
                [program, "--deserialize", path.absolute(), "-o", output], stdin=subprocess.DEVNULL, capture_output=True
            )
        except OSError as error:
            raise Error(f"cannot run {program}: {error.strerror}") from None
        if done.returncode or not output.exists():
            lines = done.stderr.decode(errors="replace").splitlines()
            reason = next(
                (line for line in lines if "error:" in line.lower()), f"it ended with status {done.returncode}"
            )
            raise Error(f"{name} cannot convert {path}: {reason}")
        return output.read_text("utf-8", "surrogateescape")
