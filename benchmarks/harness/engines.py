"""The engines. Each imports its library, starts the job's clock, compiles, and returns a runner.

A runner returns numpy arrays. Peers get their best case: inputs are staged once, outside the timing.
"""

from __future__ import annotations

import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Runner = Callable[[], Sequence[np.ndarray]]

_O3 = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-llvmcpu-stack-allocation-limit=1048576",  # MiniLM does not compile within the default
]
_TILED = [*_O3, "--iree-opt-data-tiling", "--iree-llvmcpu-enable-ukernels=all"]
_TILED_OPS = "--iree-dispatch-creation-experimental-set-data-tiling-ops"
# Each workload names its fastest. To compare them again: --engines iree:o3,iree:tiled,...
IREE_FLAGS = {
    "o3": _O3,
    "padfuse": [*_O3, "--iree-dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops"],
    "tiled": _TILED,
    "early": [*_TILED, "--iree-opt-experimental-early-data-tiling"],
    "im2col": [*_TILED, "--iree-global-opt-use-im2col-for-convs"],
    "convtiled": [*_TILED, f"{_TILED_OPS}=matmul", f"{_TILED_OPS}=convolution"],
}


@dataclass
class Job:
    engine: str  # a key of ENGINES, or iree:FLAGS with a key of IREE_FLAGS
    folder: Path
    iree_flags: str = ""
    tolerance: float = 0.0
    threads: int = 1
    cold: bool = False
    on_average: bool = False
    options: dict[str, str] = field(default_factory=dict)  # Pyre's
    started: float = 0.0
    compiler_rss_mb: float = 0.0  # of a compiler that ran in another process

    def start_clock(self, already_spent: float = 0.0) -> None:
        self.started = time.perf_counter() - already_spent

    def text(self) -> str:
        return (self.folder / "program.mlir").read_text()

    def source(self) -> str | Path:
        """The program as Pyre takes it."""
        if (self.folder / "program.mlir").exists():
            return self.text()
        return self.folder / ("model.tflite" if (self.folder / "model.tflite").exists() else "model.onnx")

    def each_request(self, call: Callable[[list[Any]], Sequence[np.ndarray]], inputs: list[Any]) -> Runner:
        """A stream's inputs are those of all its requests, one after the other, and so are its outputs."""
        if not (self.folder / "arity").exists():
            return lambda: call(inputs)
        arity = int((self.folder / "arity").read_text())
        requests = [inputs[i : i + arity] for i in range(0, len(inputs), arity)]
        return lambda: [output for request in requests for output in call(request)]


def pyre(job: Job, inputs: list[np.ndarray], target: str = "host") -> Runner:
    import pyre

    options: dict[str, Any] = {"threads": job.threads} if target == "host" else {}
    options |= {"cache": False, **job.options}
    if (job.folder / "model.pt").exists():
        return _torch(job, inputs, backend="pyre", options={**options, "fallback": False})
    source = job.source()
    job.start_clock()
    return job.each_request(partial(pyre.compile(source, target, **options).run, "main"), inputs)


def xla(job: Job, inputs: list[np.ndarray]) -> Runner:
    import jax
    from jax.extend.backend import get_backend
    from jaxlib.cpu import _lapack

    _lapack.initialize()  # JAX does this while tracing; without it a LAPACK custom call segfaults
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    client = get_backend("cpu")  # sizes its thread pool from the process's cores
    staged, text = [jax.device_put(a) for a in inputs], job.text()
    job.start_clock()
    executable = client.compile_and_load(text, client.devices()[:1])
    return lambda: [np.asarray(r) for r in executable.execute(staged)]


def _iree_module(job: Job) -> tuple[Path, float]:
    """The compiled module and the seconds its compilation took, from the cache where allowed."""
    choice = job.engine.partition(":")[2] or job.iree_flags
    module, record = job.folder / f"iree-{choice}.vmfb", job.folder / f"iree-{choice}-{job.threads}.json"
    cpu = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("flags")][:1]
    facts = [(job.folder / "program.sha256").read_text(), version("iree-base-compiler"), IREE_FLAGS[choice], cpu]
    key = hashlib.sha256(repr(facts).encode()).hexdigest()
    cost = json.loads(record.read_text()) if record.exists() and module.exists() else {}
    if job.cold or cost.get("key") != key:
        from iree.compiler.tools.binaries import find_tool

        command = [find_tool("iree-compile"), "program.mlir", *IREE_FLAGS[choice], "-o", "partial.vmfb"]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=job.folder, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise RuntimeError(f"iree-compile ended with status {done.returncode}: {done.stderr[:300]}")
        rss_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        cost = {"key": key, "seconds": time.perf_counter() - start, "rss_mb": rss_mb}
        (job.folder / "partial.vmfb").replace(module)
        record.write_text(json.dumps(cost))
    job.compiler_rss_mb = cost["rss_mb"]
    return module, cost["seconds"]


def iree(job: Job, inputs: list[np.ndarray]) -> Runner:
    from iree import runtime

    path, seconds = _iree_module(job)
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    # Spinning workers and the caching allocator do not make IREE faster.
    runtime.flags.parse_flags(f"--task_topology_cpu_ids={cores}", "--task_worker_stack_size=2097152")
    device = runtime.get_driver("local-sync" if job.threads == 1 else "local-task").create_default_device()
    staged = [runtime.asdevicearray(device, a) for a in inputs]
    job.start_clock(seconds)
    context = runtime.SystemContext(config=runtime.Config(device=device))
    module = runtime.VmModule.mmap(context.instance, str(path))
    context.add_vm_module(module)
    main = context.modules[module.name]["main"]

    def run() -> list[np.ndarray]:
        results = main(*staged)
        return [r.to_host() for r in (results if isinstance(results, tuple) else [results])]

    return run


def onnxruntime(job: Job, inputs: list[np.ndarray]) -> Runner:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = job.threads, 3
    job.start_clock()
    model = ort.InferenceSession(job.folder / "model.onnx", options, ["CPUExecutionProvider"])
    takes, gives = ([port.name for port in ports] for ports in (model.get_inputs(), model.get_outputs()))
    return job.each_request(lambda request: model.run(gives, dict(zip(takes, request, strict=True))), inputs)


def openvino(job: Job, inputs: list[np.ndarray]) -> Runner:
    # Its converter reports usage when it is imported.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino as ov

    # Left alone, it computes f32 models in bf16 on CPUs that have it.
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": job.threads, "INFERENCE_PRECISION_HINT": "f32"}
    job.start_clock()
    model = ov.Core().compile_model(job.folder / "model.onnx", "CPU", config).create_infer_request()
    shared = not (job.folder / "arity").exists()  # a stream's next request would overwrite them
    return job.each_request(lambda request: model.infer(request, True, shared).to_tuple(), inputs)


def _torch(job: Job, inputs: list[np.ndarray], **how: Any) -> Runner:
    import torch

    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)
    model = torch.load(job.folder / "model.pt", weights_only=False)
    job.start_clock()
    call = torch.compile(model, fullgraph=True, dynamic=True, **how) if how else model
    return job.each_request(lambda request: [call(*request)[0].numpy()], [torch.from_numpy(a) for a in inputs])


def inductor(job: Job, inputs: list[np.ndarray]) -> Runner:
    # Freezing packs the weights. Its cache is kept unless --cold, since a cold compile takes minutes.
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    if job.cold:
        shutil.rmtree(job.folder / "inductor", ignore_errors=True)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(job.folder / "inductor")
    return _torch(job, inputs, backend="inductor")


def numpy(job: Job, inputs: list[np.ndarray]) -> Runner:
    a, b = inputs
    job.start_clock()
    return lambda: [a @ b]


def litert(job: Job, inputs: list[np.ndarray]) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    job.start_clock()
    model = Interpreter(str(job.folder / "model.tflite"), num_threads=job.threads)
    model.allocate_tensors()
    takes = [port["index"] for port in model.get_input_details()]
    gives = [port["index"] for port in model.get_output_details()]

    def call(request: list[np.ndarray]) -> list[np.ndarray]:
        for index, array in zip(takes, request):
            model.set_tensor(index, array)
        model.invoke()
        return [model.get_tensor(index) for index in gives]

    return job.each_request(call, inputs)


class Engine(NamedTuple):
    start: Callable[[Job, list[np.ndarray]], Runner]
    library: str  # what it imports


ENGINES = {
    "pyre": Engine(pyre, "pyre"),
    "interpreter": Engine(partial(pyre, target="interpreter"), "pyre"),  # a reference, where no peer is one
    "xla": Engine(xla, "jax"),
    "iree": Engine(iree, "iree"),
    "onnxruntime": Engine(onnxruntime, "onnxruntime"),
    "openvino": Engine(openvino, "openvino"),
    "eager": Engine(_torch, "torch"),
    "inductor": Engine(inductor, "torch"),
    "numpy": Engine(numpy, "numpy"),
    "litert": Engine(litert, "ai_edge_litert"),
}
