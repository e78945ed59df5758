"""A Llama decoder in plain PyTorch, with its key and value cache as buffers, and the same weights as a GGUF file."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

CONTEXT = 1024
# Ours, Hugging Face's and llama.cpp's name for each of a layer's weights.
NAMES = [
    ("before_attention", "input_layernorm", "attn_norm"),
    ("q", "self_attn.q_proj", "attn_q"),
    ("k", "self_attn.k_proj", "attn_k"),
    ("v", "self_attn.v_proj", "attn_v"),
    ("out", "self_attn.o_proj", "attn_output"),
    ("before_mlp", "post_attention_layernorm", "ffn_norm"),
    ("gate", "mlp.gate_proj", "ffn_gate"),
    ("up", "mlp.up_proj", "ffn_up"),
    ("down", "mlp.down_proj", "ffn_down"),
]


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], prefix: str) -> None:
        super().__init__()
        self.eps, self.head = config["rms_norm_eps"], config["hidden_size"] // config["num_attention_heads"]
        for ours, theirs, _ in NAMES:
            self.register_parameter(ours, nn.Parameter(weights[f"{prefix}.{theirs}.weight"], False))
        for cache in ("keys", "values"):
            self.register_buffer(cache, torch.zeros(1, config["num_key_value_heads"], CONTEXT, self.head))

    def forward(self, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, visible: Tensor) -> Tensor:
        y = F.rms_norm(x, x.shape[-1:], self.before_attention, self.eps)
        q, k, v = (F.linear(y, w).unflatten(-1, (-1, self.head)).transpose(1, 2) for w in (self.q, self.k, self.v))
        q, k = (t * cos + torch.cat([-t[..., self.head // 2 :], t[..., : self.head // 2]], -1) * sin for t in (q, k))
        self.keys.index_copy_(2, positions, k)
        self.values.index_copy_(2, positions, v)
        keys, values = (cache[:, :, : visible.shape[1]] for cache in (self.keys, self.values))
        y = F.scaled_dot_product_attention(q, keys, values, visible, enable_gqa=True)
        x = x + F.linear(y.transpose(1, 2).flatten(2), self.out)
        y = F.rms_norm(x, x.shape[-1:], self.before_mlp, self.eps)
        return x + F.linear(F.silu(F.linear(y, self.gate)) * F.linear(y, self.up), self.down)


class Llama(nn.Module):  # type: ignore[misc]
    def __init__(self, repository: str) -> None:
        super().__init__()
        self.config = config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
        weights = {name: w.float() for name, w in load_file(hf_hub_download(repository, "model.safetensors")).items()}
        self.table = nn.Parameter(weights["model.embed_tokens.weight"], False)  # also the output layer
        self.last = nn.Parameter(weights["model.norm.weight"], False)
        self.layers = nn.ModuleList(
            Layer(config, weights, f"model.layers.{i}") for i in range(config["num_hidden_layers"])
        )
        head = self.layers[0].head
        angles = torch.arange(CONTEXT)[:, None] * config["rope_theta"] ** -(torch.arange(0, head, 2) / head).repeat(2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """The logits of the token after `ids`, which are the last of the `mask.shape[1]` tokens so far."""
        total = mask.shape[1]
        positions = torch.arange(ids.shape[1]) + (total - ids.shape[1])
        visible = (torch.arange(total) <= positions[:, None]) & mask
        x, cos, sin = F.embedding(ids, self.table), self.cos[positions], self.sin[positions]
        for layer in self.layers:
            x = layer(x, positions, cos, sin, visible)
        return F.linear(F.rms_norm(x[:, -1], x.shape[-1:], self.last, self.config["rms_norm_eps"]), self.table)

    def exported(self) -> torch.export.ExportedProgram:
        new, total = (torch.export.Dim(name, min=1, max=CONTEXT - 1) for name in ("new", "total"))
        example = torch.ones(1, 5, dtype=torch.int64), torch.ones(1, 9, dtype=torch.bool)
        return torch.export.export(self, example, dynamic_shapes=({1: new}, {1: total}))

    def write_gguf(self, path: Path, kind: str) -> None:
        """Stored as llama-quantize would, with the table in 8 bits at least. It has no vocabulary."""
        import gguf

        config, file = self.config, gguf.GGUFWriter(path, "llama")
        file.add_tokenizer_model("no_vocab")
        file.add_vocab_size(config["vocab_size"])
        file.add_context_length(CONTEXT)
        file.add_embedding_length(config["hidden_size"])
        file.add_feed_forward_length(config["intermediate_size"])
        file.add_block_count(len(self.layers))
        file.add_head_count(config["num_attention_heads"])
        file.add_head_count_kv(config["num_key_value_heads"])
        file.add_layer_norm_rms_eps(config["rms_norm_eps"])
        file.add_rope_freq_base(config["rope_theta"])
        weights = {"token_embd": self.table, "output_norm": self.last}
        weights |= {
            f"blk.{i}.{name}": getattr(layer, ours) for i, layer in enumerate(self.layers) for ours, _, name in NAMES
        }
        for name, weight in weights.items():
            chosen = "F32" if weight.ndim == 1 else "Q8_0" if (name, kind) == ("token_embd", "Q4_0") else kind
            if name.endswith(("attn_q", "attn_k")):  # llama.cpp rotates neighbours, not halves
                weight = weight.unflatten(0, (-1, 2, self.layers[0].head // 2)).transpose(1, 2).flatten(0, 2)
            stored = gguf.quantize(weight.numpy(), gguf.GGMLQuantizationType[chosen])
            file.add_tensor(f"{name}.weight", stored, raw_dtype=gguf.GGMLQuantizationType[chosen])
        file.write_header_to_file()
        file.write_kv_data_to_file()
        file.write_tensors_to_file()
        file.close()
