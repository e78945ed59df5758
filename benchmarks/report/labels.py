"""What the chart and the tables show of a run, and how they name things and write numbers."""

from __future__ import annotations

import math
from dataclasses import replace

from benchmarks.results import Run

_ENGINES = {
    "pyre": "Pyre",
    "xla": "XLA",
    "iree": "IREE",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "eager": "PyTorch eager",
    "inductor": "Inductor",
    "numpy": "OpenBLAS",
    "litert": "LiteRT",
    "xdsl": "xDSL",
}
_MODELS = {
    "jax_minilm": "MiniLM, JAX",
    "onnx_minilm": "MiniLM, ONNX",
    "onnx_minilm_int8": "MiniLM int8, ONNX",
    "onnx_piper": "Piper speech, ONNX",
    "torch_minilm": "MiniLM, torch.compile",
    "torch_resnet50": "ResNet-50, torch.compile",
    "model_minilm": "MiniLM",
    "model_resnet50": "ResNet-50",
    "model_gpt2_prefill": "DistilGPT2, prompt",
    "model_gpt2_decode": "DistilGPT2, decoding",
    "ad-int8": "Anomaly detection",
    "ic-int8": "Image classification",
    "kws-int8": "Keyword spotting",
    "vww-int8": "Visual wake words",
    **{
        f"{kind}_{phase}": f"SmolLM2 {kind}, {words}"
        for kind in ("bf16", "int8", "int4")
        for phase, words in (("prompt", "prompt"), ("decode", "decoding"))
    },
}
SUITES = {
    "requests": "Requests whose shapes vary",
    "generation": "Text generation",
    "models": "JAX models at fixed shapes",
    "tflite": "Small int8 TFLite models",
}


def whole_models(runs: dict[str, Run]) -> list[Run]:
    """Less the language model's exact weights, of which Pyre reads half as many bytes as llama.cpp."""
    return [
        replace(run, rows={name: row for name, row in run.rows.items() if not name.startswith("exact_")})
        for run in (runs[suite] for suite in SUITES if suite in runs)
    ]


def engine(name: str) -> str:
    return _ENGINES.get(name, name)


def model(name: str) -> str:
    return _MODELS.get(name, name)


def threads(run: Run) -> str:
    return f"{run.threads} thread{'s' * (run.threads > 1)}"


def number(value: float) -> str:
    """Three digits, or all those before the point."""
    if 0 < value < 1e-4:
        return f"{value:.0e}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}"
