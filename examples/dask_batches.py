"""Read digits on a Dask cluster: `python dask_batches.py [SCHEDULER]`. Without an address, it starts a local one.

The model is compiled once, here. Workers need Pyre installed, and a CPU with the features that it was compiled for.
"""

import sys
from pathlib import Path

import numpy as np
from dask.distributed import Client

import pyre


def predict(images: np.ndarray, model: pyre.Executable) -> list[int]:
    return [int(model(image).argmax()) for image in images]


if __name__ == "__main__":
    here = Path(__file__).parent
    model = pyre.compile(here / "digits.mlir", threads=1)  # Dask has a worker for each core
    images = np.loadtxt(here / "digits.txt", np.float32).reshape(10, 8, 8)

    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(sys.argv[1]) if sys.argv[1:] else Client(**local) as client:
        shared = client.scatter(model, broadcast=True)  # once to each worker, and not with each task
        batches = client.gather(client.map(predict, np.array_split(images, 5), model=shared))
    print([digit for batch in batches for digit in batch])
