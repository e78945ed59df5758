"""The suites. A module here has a list WORKLOADS, or measures for itself with `measure(settings)`."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple


class Suite(NamedTuple):
    name: str
    about: str
    threads: int = 1
    files: tuple[Path, ...] = ()  # of workloads; without any, the module of this name measures
    has_peers: bool = True  # so that leads and bars mean something


def _of_workloads(name: str, about: str, threads: int = 1) -> Suite:
    return Suite(name, about, threads, (Path(__file__).with_name(f"{name}.py"),))


SUITES = {
    suite.name: suite
    for suite in [
        _of_workloads("requests", "models from ONNX, PyTorch and JAX, on requests whose shapes vary", threads=2),
        Suite("generation", "a language model's prompt and decoding, beside llama.cpp", threads=2),
        _of_workloads("models", "pretrained models from JAX, at fixed shapes"),
        _of_workloads("kernels", "products, convolutions, reductions and elementwise work"),
        _of_workloads("irregular", "searches, scatters, transforms, factorizations and gradients"),
        _of_workloads("varied", "other architectures, prime sizes, batches and layouts"),
        Suite("shapes", "one compile for all shapes, beside a compile for each", has_peers=False),
        Suite("scaling", "the compiler's time and memory, at one size and at ten times that", 2, has_peers=False),
        Suite("weights", "the peak memory of compiling, saving and loading large weights", 2, has_peers=False),
    ]
}
WHOLE_MODELS = ["requests", "generation", "models"]


def choose(names: list[str]) -> list[Suite]:
    """The suites by these names, one for each workloads file, and `tflite` for all such files."""
    chosen, tflite = [], []
    for name in dict.fromkeys(names or WHOLE_MODELS):
        if name in SUITES:
            chosen.append(SUITES[name])
        elif (file := Path(name).resolve()).suffix not in (".py", ".tflite"):
            raise ValueError(f"there is no suite {name!r}; the suites are {', '.join(SUITES)}")
        elif not file.is_file():
            raise ValueError(f"there is no file {name}")
        elif file.suffix == ".py":
            chosen.append(Suite(file.stem, name, files=(file,)))
        else:
            tflite.append(file)
    return chosen + [Suite("tflite", "TFLite models, beside LiteRT", files=tuple(tflite))] * bool(tflite)
