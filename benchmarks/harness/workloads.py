"""What a workload is. A workloads file is a Python file with a list named WORKLOADS, or a `.tflite` model."""

from __future__ import annotations

import runpy
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Program = tuple[Callable[..., Any], list[np.ndarray]]  # a JAX function and its arguments
Requests = list[list[np.ndarray]]  # the arguments of each call


@dataclass(frozen=True)
class Workload:
    """A JAX function at fixed shapes. XLA gives the right outputs."""

    name: str
    iree_flags: str  # the key of engines.IREE_FLAGS that runs it fastest
    build: Callable[[], Program]
    tolerance: float = 1e-4  # an element may be off by this times (its size + the output's RMS)
    blas: bool = False  # the program is `a @ b`, so numpy takes part
    onnx: str | None = None  # a graph in ONNX's text syntax, where it beats the converter's
    converts: bool = True  # to ONNX, for ONNX Runtime and OpenVINO
    on_average: bool = False  # the tolerance is for the error's RMS over the output's

    @property
    def peers(self) -> tuple[str, ...]:
        return ("xla", "iree", *["onnxruntime", "openvino"] * self.converts, *["numpy"] * self.blas)


@dataclass(frozen=True)
class Stream:
    """A model as its users have it, and requests of many shapes. One timed call answers them all."""

    name: str
    # Writes the model into a folder. Pyre takes the first of model.pt, program.mlir, model.tflite and model.onnx.
    write: Callable[[Path], Requests]
    peers: tuple[str, ...] = ("onnxruntime", "openvino")
    reference: str = "onnxruntime"  # the engine that gives the right outputs
    tolerance: float = 1e-4
    on_average: bool = False
    iree_flags: str = ""


def _write_tflite(file: Path, folder: Path) -> Requests:
    import pyre

    shutil.copyfile(file, folder / "model.tflite")
    random, inputs = np.random.default_rng(0), pyre.compile(file, "interpreter", cache=False).inputs()
    shapes = [[size or 1 for size in each.shape or ()] for each in inputs]
    return [[random.integers(-128, 128, shape).astype(each.dtype) for each, shape in zip(inputs, shapes)]]


def load(file: Path) -> list[Workload | Stream]:
    if file.suffix == ".tflite":
        # LiteRT's kernels do not round as TFLite Micro's do, so its outputs may be a few steps from Pyre's.
        write = partial(_write_tflite, file)
        return [Stream(file.stem, write, ("litert",), "interpreter", tolerance=0.05, on_average=True)]
    return runpy.run_path(str(file))["WORKLOADS"]


def normal(*shape: int, seed: int = 0, scale: float = 1.0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32) * np.float32(scale)


def kernel(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Callable[[], Program]:
    """`function` on seeded normal f32 arguments of the given shapes."""
    return lambda: (function, [normal(*shape, seed=i) for i, shape in enumerate(shapes)])
