"""The peak memory of compiling, saving and loading a program, as a multiple of its weights.

    python benchmarks/weights.py --gigabytes 3

Each figure is the peak resident size of a new process, with the caller's own arrays and Python itself.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

import pyre
from pyre_stablehlo import tensors

WIDTH = 2048
LIMITS = {"compile": 2.2, "cold cache": 2.2, "warm cache": 2.2, "load": 1.1}
# How a layer uses its weight, and that weight's type.
LAYERS = {
    "plain": (lambda x, w: x @ w, np.float32),
    "transposed": (lambda x, w: x @ w.transposed, np.float32),
    "folded": (lambda x, w: x @ ((w + 1) * 0.5).transposed, np.float32),
    "narrow": (lambda x, w: x @ w.astype(x.element), ml_dtypes.bfloat16),
}


def model(kind, size):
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


def step(name, kind, size, file):
    if name == "load":
        executable = pyre.load(file)
    else:
        module = model(kind, size)  # it stays alive, and so do its arrays
        executable = pyre.compile(module, cache=name != "compile")
        executable.save(file)
    executable(np.ones((3, WIDTH), np.float32))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=3)
    parser.add_argument("--layers", nargs="+", choices=LAYERS, default=LAYERS)
    parser.add_argument("--step", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    size, holds = options.gigabytes * 1e9, True
    if options.step:
        return step(*options.step[:2], size, options.step[2])
    for kind in options.layers:
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"PYRE_CACHE_DIR": folder, "PYRE_CACHE_BYTES": str(int(2 * size))}
            for name, limit in LIMITS.items():
                arguments = [f"--gigabytes={options.gigabytes}", "--step", name, kind, Path(folder, "model.pyre")]
                peak = int(subprocess.check_output([sys.executable, __file__, *arguments], env=environment))
                holds &= peak <= limit * size
                print(f"{kind:12}{name:12}{peak / 1e9:6.2f} GB {peak / size:6.2f} times", flush=True)
    return not holds


if __name__ == "__main__":
    sys.exit(main())
