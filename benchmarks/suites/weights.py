"""The peak memory of compiling, saving and loading a program, as a multiple of its weights.

Each figure is the peak resident size of a new process, with the caller's own arrays and Python itself.
"""

from __future__ import annotations

import os
import resource
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import pyre
from benchmarks.results import Result, Row
from benchmarks.settings import Settings
from pyre_stablehlo import tensors

WIDTH = 2048
# They hold for weights of some gigabytes, beside which Python is small.
LIMITS = {"compile": 2.2, "cold_cache": 2.2, "warm_cache": 2.2, "load": 1.1}
# How a layer uses its weight, and that weight's type.
LAYERS: dict[str, tuple[Callable[[tensors.Tensor, tensors.Tensor], tensors.Tensor], Any]] = {
    "plain": (lambda x, w: x @ w, np.float32),
    "transposed": (lambda x, w: x @ w.transposed, np.float32),
    "folded": (lambda x, w: x @ ((w + 1) * 0.5).transposed, np.float32),
    "narrow": (lambda x, w: x @ w.astype(x.element), ml_dtypes.bfloat16),
}


def model(kind: str, size: float) -> pyre.Module:
    """Two functions use each weight: one for any number of rows, and one for 64."""
    (layer, dtype), random = LAYERS[kind], np.random.default_rng(0)
    first = (random.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH).astype(dtype)
    weights = [np.roll(first, i) for i in range(round(size / first.nbytes))]
    module = tensors.ModuleBuilder()
    for name, rows in (("main", "rows"), ("batch", 64)):
        function = module.function(name)
        x = function.argument("x", np.float32, [rows, WIDTH])
        for i, weight in enumerate(weights):
            x = layer(x, function.weight(f"layer{i}", weight)).tanh()
        function.returns([x])
    return module.finish()


def peak_bytes(step: str, kind: str, size: float, file: Path, options: dict[str, Any]) -> int:
    if step == "load":
        executable = pyre.load(file)
    else:
        module = model(kind, size)  # it stays alive, and so do its arrays
        executable = pyre.compile(module, cache=step != "compile", **options)
        executable.save(file)
    executable(np.ones((3, WIDTH), np.float32))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(settings: Settings) -> Iterator[tuple[str, Row]]:
    size = settings.gigabytes * 1e9
    for kind in filter(settings.wants, LAYERS):
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(PYRE_CACHE_DIR=folder, PYRE_CACHE_BYTES=str(int(2 * size)))
            for step, limit in LIMITS.items():
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    file = Path(folder, "model.pyre")
                    peak = process.submit(peak_bytes, step, kind, size, file, settings.options).result()
                over = f"failed: the peak is {peak / size:.2f} times the weights, allowed {limit}"
                more = {"weights_gb": settings.gigabytes, "times_weights": peak / size}
                result = Result("ok" if peak <= limit * size else over, peak_mb=peak / 2**20, more=more)
                yield f"{kind} {step}", {"pyre": result}
