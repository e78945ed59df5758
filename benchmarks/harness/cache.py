"""Keeps each workload's exports until the code that wrote them changes."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness.worker import Failure
from benchmarks.results import versions

PACKAGE = Path(__file__).parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "pyre-benchmarks"
_SOURCES = ["harness/workloads", "harness/export", "harness/tidy_onnx", "programs/layers", "programs/pretrained"]
_LIBRARIES = ["jax", "jax2onnx", "torch", "transformers"]


def exported(file: Path, name: str, form: str) -> Path:
    """The workload's folder, with its `program`, or its conversion to `onnx`, brought up to date."""
    folder = CACHE / file.stem / name
    sources = b"".join(path.read_bytes() for path in [file, *(PACKAGE / f"{each}.py" for each in _SOURCES)])
    key = hashlib.sha256(sources + repr(versions(_LIBRARIES)).encode()).hexdigest()
    stamp = folder / f"{form}.stamp"
    if not stamp.exists() or stamp.read_text() != key:
        if form == "program":  # the engines go by which files are there
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "benchmarks.harness.export", str(file), name, str(folder), form]
        done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True, check=False)
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
            raise Failure(f"failed: export of its {form}: {reason}")
        stamp.write_text(key)
    return folder
