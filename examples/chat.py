"""Answers a question with a language model: `python examples/chat.py [QUESTION] [--weights int4]`.

It needs `pip install torch transformers`, and downloads SmolLM2-135M-Instruct (270 MB) once.
"""

import argparse

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import pyre

CONTEXT = 1024  # tokens


class Decoder(torch.nn.Module):
    """A model with its cache of keys and values as buffers, which Pyre keeps as state."""

    def __init__(self, model):
        super().__init__()
        self.model, config = model, model.config
        shape = 1, config.num_key_value_heads, CONTEXT, config.head_dim
        for i in range(2 * config.num_hidden_layers):
            self.register_buffer(f"cache{i}", torch.zeros(shape))

    def forward(self, ids, mask):
        """The logits of the token after `ids`, which are the last of the `mask.shape[1]` tokens so far."""
        total = mask.shape[1]
        positions = torch.arange(ids.shape[1]) + (total - ids.shape[1])
        visible = (torch.arange(total) <= positions[:, None]) & mask
        caches = list(self.buffers(recurse=False))

        class Cache:
            def update(self, keys, values, layer, **_):
                pairs = zip(caches[2 * layer :], (keys, values))
                return [cache.index_copy_(2, positions, new)[:, :, :total] for cache, new in pairs]

        return self.model(ids, visible[None, None], positions[None], Cache(), logits_to_keep=1).logits[0, 0]

    def exported(self):
        example = torch.ones(1, 5, dtype=torch.int64), torch.ones(1, 9, dtype=torch.bool)
        shapes = [{1: torch.export.Dim(name, min=1, max=CONTEXT - 1)} for name in ("new", "total")]
        return torch.export.export(self, example, dynamic_shapes=shapes)


def generate(step, ids):
    """The likeliest token each time. The first call takes the whole prompt, and each later one a single token."""
    for total in range(len(ids), CONTEXT):
        ids = [int(step(np.array([ids]), np.ones((1, total), bool)).argmax())]
        yield ids[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--weights", choices=["bf16", "int8", "int4"], help="round the weights, for speed")
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    step = pyre.compile(Decoder(model).exported(), **({"weights": args.weights} if args.weights else {}))

    prompt = tokenizer.apply_chat_template([{"role": "user", "content": args.question}], add_generation_prompt=True)
    printer = TextStreamer(tokenizer, skip_special_tokens=True)
    for token in generate(step, prompt["input_ids"]):
        printer.put(np.array([token]))
        if token == tokenizer.eos_token_id:
            break
    printer.end()


if __name__ == "__main__":
    main()
