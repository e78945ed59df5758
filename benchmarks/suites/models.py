"""Four pretrained models from JAX, at fixed shapes."""

from benchmarks.harness.workloads import Workload
from benchmarks.programs import pretrained

WORKLOADS = [
    Workload("model_minilm", "tiled", pretrained.minilm),
    Workload("model_resnet50", "im2col", pretrained.resnet50),
    Workload("model_gpt2_prefill", "early", pretrained.gpt2_prefill),
    Workload("model_gpt2_decode", "tiled", pretrained.gpt2_decode),
]
