"""Finds the sentence that is nearest in meaning to a question: `python examples/sentence_search.py [QUESTION]`.

It needs `pip install huggingface_hub "tokenizers<1"`, and downloads all-MiniLM-L6-v2 (90 MB) once.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pyre

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Knead the dough, let it rise overnight, and put it in a hot oven.",
    "The night train to Vienna leaves from platform four.",
    "A compiler turns source code into machine instructions.",
    "Tomatoes need six hours of sun, and water at the roots.",
    "The goalkeeper saved two penalties in the final.",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("question", nargs="?", default="How do I make bread?")
question = parser.parse_args().question

tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.enable_padding()  # to the longest text of a batch
model = pyre.compile(Path(hf_hub_download(MODEL, "onnx/model.onnx")))  # once, for any batch and any length


def embed(texts):
    """For each text, the direction of the mean of its tokens' vectors."""
    tokens = tokenizer.encode_batch(texts)
    ids, mask = np.array([each.ids for each in tokens]), np.array([each.attention_mask for each in tokens])
    vectors = model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
    sums = (vectors * mask[..., None]).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


scores = embed(SENTENCES) @ embed([question])[0]
for i in np.argsort(-scores):
    print(f"{scores[i]:5.2f}  {SENTENCES[i]}")
