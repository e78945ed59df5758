"""Models as their users have them, on requests whose shapes vary."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.harness.workloads import Requests, Stream, normal
from benchmarks.programs.pretrained import MINILM, minilm_encoder

PYTORCH = ("eager", "inductor")


def sentences(count: int = 24, seed: int = 0) -> Requests:
    """Token ids, mask and segment ids: mostly short queries, some passages, and a few batches. No shape repeats."""
    random = np.random.default_rng(seed)
    requests = []
    for i, length in enumerate(random.permutation(np.geomspace(5, 200, count).astype(int) + np.arange(count))):
        batch = int(random.integers(2, 9)) if i % 4 == 0 and length < 100 else 1
        mask = np.arange(length) < np.r_[length, random.integers(3, length + 1, batch - 1)][:, None]
        ids = random.integers(1000, 30000, (batch, length)) * mask
        requests.append([ids, mask.astype(np.int64), np.zeros_like(ids)])
    return requests


def phonemes(count: int = 6, seed: int = 0) -> Requests:
    """Ids, their count, and the scales of the noise (none), the speed and the durations' noise (none)."""
    random = np.random.default_rng(seed)
    lengths = random.permutation(np.arange(11, 60))[:count]
    return [[random.integers(14, 39, (1, n)), np.array([n]), np.array([0, 1, 0], np.float32)] for n in lengths]


def onnx_file(repository: str, file: str, requests: Callable[[], Requests]) -> Callable[[Path], Requests]:
    def write(folder: Path) -> Requests:
        shutil.copyfile(hf_hub_download(repository, file), folder / "model.onnx")
        return requests()

    return write


def transformers_model(repository: str, requests: Callable[[], Requests]) -> Callable[[Path], Requests]:
    def write(folder: Path) -> Requests:
        import torch
        from transformers import AutoModel

        torch.save(AutoModel.from_pretrained(repository, dtype=torch.float32).eval(), folder / "model.pt")
        return requests()

    return write


minilm_onnx = onnx_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", sentences)
minilm_int8 = onnx_file("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", sentences)


def minilm_jax(folder: Path) -> Requests:
    """The same encoder from jax.export, with a symbolic batch and length. The peers run its ONNX file."""
    jax.config.update("jax_enable_x64", True)
    tokens = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, s", constraints=["s <= 512"]), np.int64)
    exported = jax.export.export(jax.jit(minilm_encoder()))(tokens, tokens, tokens)
    (folder / "program.mlir").write_text(exported.mlir_module())
    return minilm_onnx(folder)


def images() -> Requests:
    return [[normal(*shape)] for shape in ((1, 3, 224, 224), (2, 3, 160, 192), (3, 3, 131, 97), (1, 3, 250, 333))]


PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

WORKLOADS = [
    Stream("jax_minilm", minilm_jax),
    Stream("onnx_minilm", minilm_onnx),
    # It quantizes its activations as it runs, so one last bit changes much:
    # ONNX's reference is up to 0.14 from ONNX Runtime.
    Stream("onnx_minilm_int8", minilm_int8, tolerance=0.3, on_average=True),
    Stream("onnx_piper", onnx_file("rhasspy/piper-voices", PIPER, phonemes), tolerance=2e-2),
    Stream("torch_minilm", transformers_model(MINILM, sentences), PYTORCH, "eager"),
    Stream("torch_resnet50", transformers_model("microsoft/resnet-50", images), PYTORCH, "eager", tolerance=1e-3),
]
