"""Answers a question with a language model: `python examples/chat.py [QUESTION] [--weights int4]`.

It needs `pip install torch transformers`, and downloads SmolLM2-135M-Instruct (270 MB) once.
A `--model` that has no chat template, such as distilbert/distilgpt2, continues the text.
"""

import argparse
import inspect
from itertools import islice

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
        # Past a sliding window, the mask below would be wrong.
        limits = (getattr(config, name, None) for name in ("max_position_embeddings", "sliding_window"))
        self.context = min(filter(None, (CONTEXT, *limits)))
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = 1, heads, self.context, width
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

        keyword = "cache" if "cache" in inspect.signature(self.model.forward).parameters else "past_key_values"
        inputs = {"attention_mask": visible[None, None], "position_ids": positions[None], keyword: Cache()}
        return self.model(ids, **inputs, logits_to_keep=1).logits[0, -1]

    def exported(self):
        example = torch.ones(1, 5, dtype=torch.int64), torch.ones(1, 9, dtype=torch.bool)
        shapes = [{1: torch.export.Dim(name, min=1, max=self.context - 1)} for name in ("new", "total")]
        return torch.export.export(self, example, dynamic_shapes=shapes)


def generate(step, ids, context=CONTEXT):
    """The likeliest token each time. The first call takes the whole prompt, and each later one a single token."""
    for total in range(len(ids), context):
        ids = [int(step(np.array([ids]), np.ones((1, total), bool)).argmax())]
        yield ids[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--weights", choices=["bf16", "int8", "int4"], help="round the weights, for speed")
    parser.add_argument("--tokens", type=int, default=CONTEXT, help="the most that the answer may have")
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template([{"role": "user", "content": args.question}], add_generation_prompt=True)
    else:
        prompt = tokenizer(args.question)
    ids = prompt["input_ids"]

    decoder = Decoder(AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32, attn_implementation="sdpa"))
    if not 0 < len(ids) < decoder.context:
        parser.error(f"the question has {len(ids)} tokens, and needs 1 to {decoder.context - 1}")
    step = pyre.compile(decoder.exported(), **({"weights": args.weights} if args.weights else {}))

    printer = TextStreamer(tokenizer, skip_special_tokens=True)
    for token in islice(generate(step, ids, decoder.context), max(args.tokens, 0)):
        printer.put(np.array([token]))
        if token == tokenizer.eos_token_id:
            break
    printer.end()


if __name__ == "__main__":
    main()
