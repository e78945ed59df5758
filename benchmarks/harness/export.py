"""Writes a workload's program, inputs and right outputs into a folder: `export FILE NAME FOLDER program|onnx`.

It runs in a process of its own, since a workload may change JAX's settings.
"""

from __future__ import annotations

import hashlib
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness.engines import ENGINES, Job
from benchmarks.harness.workloads import Stream, Workload, load


def to_mlir(workload: Workload, folder: Path) -> None:
    import jax

    function, inputs = workload.build()
    lowered = jax.jit(function).lower(*inputs)
    text = lowered.as_text().encode()
    (folder / "program.mlir").write_bytes(text)
    (folder / "program.sha256").write_text(hashlib.sha256(text).hexdigest())
    np.savez(folder / "inputs.npz", *inputs)
    np.savez(folder / "expected.npz", *jax.tree.leaves(lowered.compile()(*inputs)))


def to_onnx(workload: Workload, folder: Path) -> None:
    import onnx

    if workload.onnx:
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> main {workload.onnx}')
    else:
        import jax
        import jax2onnx

        from benchmarks.harness.tidy_onnx import tidy

        function, inputs = workload.build()
        model = jax2onnx.to_onnx(function, [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in inputs], opset=21)
        tidy(model.graph)
    onnx.save(model, folder / "model.onnx")


def write_stream(stream: Stream, folder: Path) -> None:
    requests = stream.write(folder)
    inputs = [array for request in requests for array in request]
    if len(requests) > 1:
        (folder / "arity").write_text(str(len(requests[0])))
    np.savez(folder / "inputs.npz", *inputs)
    np.savez(folder / "expected.npz", *ENGINES[stream.reference].start(Job(stream.reference, folder), inputs)())


def main(file: str, name: str, folder: str, form: str) -> None:
    workload = next(each for each in load(Path(file)) if each.name == name)
    if isinstance(workload, Stream):
        write_stream(workload, Path(folder))
    else:
        (to_onnx if form == "onnx" else to_mlir)(workload, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
