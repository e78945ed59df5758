"""JAX ports of pretrained models. The weights are closed over, so they are exported as constants."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax import Array, lax
from safetensors.numpy import load_file

from benchmarks.harness.workloads import Program, normal
from benchmarks.programs.layers import attention, conv, layer_norm, max_pool, merge_heads, split_heads

Weights = dict[str, np.ndarray]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS = 128
CACHE_LENGTH = 256


def pretrained(repository: str) -> Weights:
    return load_file(hf_hub_download(repository, "model.safetensors"))


def token_ids(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1000, 30000, (1, count), np.int32)


def _norm(w: Weights, name: str, x: Array, eps: float = 1e-5) -> Array:
    return layer_norm(x, w[f"{name}.weight"], w[f"{name}.bias"], eps)


def _linear(w: Weights, name: str, x: Array) -> Array:
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def _bert_layer(w: Weights, layer: str, x: Array, visible: Array) -> Array:
    q, k, v = (split_heads(_linear(w, f"{layer}.attention.self.{n}", x), 12) for n in ("query", "key", "value"))
    x += _linear(w, f"{layer}.attention.output.dense", merge_heads(attention(q, k, v, visible)))
    x = _norm(w, f"{layer}.attention.output.LayerNorm", x, 1e-12)
    wide = jax.nn.gelu(_linear(w, f"{layer}.intermediate.dense", x), approximate=False)
    return _norm(w, f"{layer}.output.LayerNorm", x + _linear(w, f"{layer}.output.dense", wide), 1e-12)


def minilm_encoder() -> Callable[[Array, Array, Array], Array]:
    """Token ids, attention mask and segment ids, of any batch and length, to each token's embedding."""
    w = pretrained(MINILM)

    def table(kind: str) -> Array:
        return jnp.asarray(w[f"embeddings.{kind}_embeddings.weight"])

    def encode(ids: Array, mask: Array, segments: Array) -> Array:
        x = table("word")[ids] + table("token_type")[segments] + table("position")[: ids.shape[1]]
        x = _norm(w, "embeddings.LayerNorm", x, 1e-12)
        for i in range(6):
            x = _bert_layer(w, f"encoder.layer.{i}", x, mask[:, None, None, :] > 0)
        return x

    return encode


def minilm() -> Program:
    """Token ids and attention mask to the normalised sentence embedding."""
    w = pretrained(MINILM)

    def embed(ids: Array, mask: Array) -> Array:
        x = jnp.asarray(w["embeddings.word_embeddings.weight"])[ids]
        x += w["embeddings.position_embeddings.weight"][:TOKENS] + w["embeddings.token_type_embeddings.weight"][0]
        x = _norm(w, "embeddings.LayerNorm", x, 1e-12)
        visible = mask[:, None, None, :] > 0
        for i in range(6):
            x = _bert_layer(w, f"encoder.layer.{i}", x, visible)
        pooled = jnp.sum(x * mask[..., None].astype(x.dtype), 1)
        return pooled / jnp.sqrt(jnp.sum(pooled**2, -1, keepdims=True))

    return embed, [token_ids(TOKENS), (np.arange(TOKENS)[None] < 120).astype(np.int32)]


def resnet50() -> Program:
    """An NHWC image to ImageNet logits. Batch norm stays a scale and a shift for the compiler to fold."""
    w = pretrained("microsoft/resnet-50")

    def conv_norm(name: str, x: Array, stride: int = 1) -> Array:
        gain, bias, mean, var = (
            w[f"{name}.normalization.{n}"] for n in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(var + 1e-5)
        return conv(x, w[f"{name}.convolution.weight"].transpose(2, 3, 1, 0), stride) * scale + (bias - mean * scale)

    def classify(image: Array) -> Array:
        x = max_pool(jax.nn.relu(conv_norm("resnet.embedder.embedder", image, 2)))
        for stage, depth in enumerate((3, 4, 6, 3)):
            for i in range(depth):
                block, stride = f"resnet.encoder.stages.{stage}.layers.{i}", 2 if stage and not i else 1
                y = jax.nn.relu(conv_norm(f"{block}.layer.0", x))
                y = jax.nn.relu(conv_norm(f"{block}.layer.1", y, stride))
                y = conv_norm(f"{block}.layer.2", y)
                x = jax.nn.relu(y + (x if i else conv_norm(f"{block}.shortcut", x, stride)))
        return jnp.mean(x, (1, 2)) @ w["classifier.1.weight"].T + w["classifier.1.bias"]

    return classify, [normal(1, 224, 224, 3)]


def _gpt2(w: Weights, ids: Array, position: Array | None = None, *cache: Array) -> list[Array]:
    """The last position's logits, then each layer's keys and values: a prompt's, or the updated cache."""

    def dense(name: str, x: Array) -> Array:
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    table, positions = jnp.asarray(w["transformer.wte.weight"]), w["transformer.wpe.weight"]
    if position is None:
        x, visible = table[ids] + positions[:TOKENS], jnp.arange(TOKENS)[:, None] >= jnp.arange(TOKENS)
    else:
        x, visible = table[ids] + jnp.asarray(positions)[position], jnp.arange(CACHE_LENGTH) <= position
    new_cache = []
    for i in range(6):
        layer = f"transformer.h.{i}"
        qkv = dense(f"{layer}.attn.c_attn", _norm(w, f"{layer}.ln_1", x))
        q, k, v = (split_heads(part, 12) for part in jnp.split(qkv, 3, -1))
        if position is not None:
            k = lax.dynamic_update_slice(cache[2 * i], k, (0, 0, position, 0))
            v = lax.dynamic_update_slice(cache[2 * i + 1], v, (0, 0, position, 0))
        new_cache += [k, v]
        x += dense(f"{layer}.attn.c_proj", merge_heads(attention(q, k, v, visible)))
        x += dense(f"{layer}.mlp.c_proj", jax.nn.gelu(dense(f"{layer}.mlp.c_fc", _norm(w, f"{layer}.ln_2", x))))
    return [jnp.einsum("bd,vd->bv", _norm(w, "transformer.ln_f", x[:, -1]), table), *new_cache]


def gpt2_prefill() -> Program:
    w = pretrained("distilbert/distilgpt2")
    return lambda ids: _gpt2(w, ids)[0], [token_ids(TOKENS)]


def gpt2_decode() -> Program:
    """The token after the prefill's prompt: (id, position, 12 cache arrays) to (logits, 12 cache arrays)."""
    w, ids = pretrained("distilbert/distilgpt2"), token_ids(TOKENS + 1)
    room = ((0, 0), (0, 0), (0, CACHE_LENGTH - TOKENS), (0, 0))
    cache = [np.pad(a, room) for a in _gpt2(w, jnp.asarray(ids[:, :TOKENS]))[1:]]
    return partial(_gpt2, w), [ids[:, TOKENS:], np.array(TOKENS, np.int32), *cache]
