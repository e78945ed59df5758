"""Times TFLite models in Pyre and in LiteRT, on one thread: `python benchmarks/litert.py MODEL.tflite...`

It needs `ai-edge-litert`. A time is the median of all calls, which take numpy arrays and give numpy arrays,
in rounds that take turns.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import pyre

ROUNDS, CALLS = 40, 100


def engines(model: Path) -> dict[str, Callable[[], object]]:
    peer, executable = Interpreter(str(model), num_threads=1), pyre.compile(model, threads=1)
    peer.allocate_tensors()
    arguments, results, rng = peer.get_input_details(), peer.get_output_details(), np.random.default_rng(0)
    inputs = [rng.integers(-128, 128, argument["shape"]).astype(argument["dtype"]) for argument in arguments]

    def litert() -> list[np.ndarray]:
        for argument, array in zip(arguments, inputs):
            peer.set_tensor(argument["index"], array)
        peer.invoke()
        return [peer.get_tensor(result["index"]) for result in results]

    return {"Pyre": lambda: executable(*inputs), "LiteRT": litert}


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main() -> None:
    for model in map(Path, sys.argv[1:]):
        calls = engines(model)
        times: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(ROUNDS):
            for name, call in calls.items():
                times[name] += [seconds(call) for _ in range(CALLS)]
        print(model.stem, *(f"{name} {statistics.median(each) * 1e6:.1f} µs" for name, each in times.items()), sep="  ")


if __name__ == "__main__":
    main()
