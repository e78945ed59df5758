"""Text generation by one compiled program, with its cache as state, beside llama.cpp with the same number of bits.

A time is that of one token: of a prompt of 128, or of the 64 that follow one by one. `divergence` is the mean KL
divergence of the next token's distribution from that of PyTorch in f32, and `file_mb` the size of the saved model.
"""

from __future__ import annotations

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pyre
from benchmarks.programs.llama import CONTEXT, Llama
from benchmarks.results import Result, Row, passing
from benchmarks.settings import Settings

Step = Callable[[np.ndarray, np.ndarray], np.ndarray]  # new ids and the mask so far, to the next token's logits
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, NEW = 128, 64
PHASES = ("prompt", "decode")
# Pyre's option `weights`, and llama.cpp's type.
KINDS = {"exact": "F32", "bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
# For Pyre where llama.cpp is not there to set the limit, and always for exact weights.
MOST_DIVERGENCE = {"exact": 1e-6, "bf16": 1e-3, "int8": 1e-2, "int4": 0.3}
TEXT = """The ferry left the harbour before dawn, with a cargo of flour, two bicycles and the island's post. The
captain had made the crossing every weekday for nineteen years, and knew by the colour of the water where the sand had
moved in the night. At the halfway buoy she slowed the engine and poured a cup of tea. A compiler, her nephew had told
her, is a program that translates one language into another without changing what is meant. She had answered that a
ferry does much the same for people: they get on in one country and get off in another, and are usually no different.
To find the time of the crossing, divide the distance by the speed. Twelve miles at eight knots takes an hour and a
half, unless the tide is against you, in which case it takes two. The school on the island has one teacher and eleven
children, who learn arithmetic, history and how to mend a net. In winter the boat is sometimes cancelled, and then the
shop runs out of bread, and everybody remembers how to bake."""


def generate(step: Step, ids: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    """The logits after the prompt and after each further token of the text, and each phase's seconds for a token."""
    mask = np.ones_like(ids, bool)
    start = time.perf_counter()
    logits = [step(ids[:, :PROMPT], mask[:, :PROMPT])]
    middle = time.perf_counter()
    logits += [step(ids[:, i : i + 1], mask[:, : i + 1]) for i in range(PROMPT, PROMPT + NEW)]
    return np.concatenate(logits), ((middle - start) / PROMPT, (time.perf_counter() - middle) / NEW)


def eager(model: Llama) -> Step:
    return lambda *arrays: model(*map(torch.from_numpy, arrays)).numpy()


def divergence(want: np.ndarray, got: np.ndarray) -> float:
    p, q = (torch.from_numpy(logits).double().log_softmax(-1) for logits in (want, got))
    return float((p.exp() * (p - q)).sum(-1).mean())


def start_pyre(kind: str, file: Path, settings: Settings) -> Step:
    options: dict[str, Any] = {**({} if kind == "exact" else {"weights": kind}), **settings.options}
    program = Llama(MODEL).exported()
    pyre.compile(program, threads=settings.threads, cache=False, **options).save(file)
    return pyre.load(file, threads=settings.threads)


def start_llama_cpp(kind: str, file: Path, settings: Settings) -> Step:
    import llama_cpp as c

    Llama(MODEL).write_gguf(file, KINDS[kind])
    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
    c.llama_backend_init()
    model = c.llama_model_load_from_file(bytes(file), c.llama_model_default_params())
    options = c.llama_context_default_params()
    options.n_ctx, options.n_threads, options.n_threads_batch = CONTEXT, settings.threads, settings.threads
    context, words = c.llama_init_from_model(model, options), c.llama_vocab_n_tokens(c.llama_model_get_vocab(model))

    def step(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if ids.size == mask.size:
            c.llama_memory_clear(c.llama_get_memory(context), False)
        tokens = (c.llama_token * ids.size)(*ids[0].tolist())
        if c.llama_decode(context, c.llama_batch_get_one(tokens, ids.size)):
            raise RuntimeError("llama_decode failed")
        return np.ctypeslib.as_array(c.llama_get_logits(context), (1, words)).copy()

    return step


def judge(kind: str, row: Row) -> None:
    """Pyre may not buy its speed with a larger error or a larger file than llama.cpp's."""
    if not (ours := passing(row).get("pyre")):
        return
    limits = {"divergence": MOST_DIVERGENCE[kind]}
    if theirs := passing(row).get("llama.cpp"):
        limits["file_mb"] = 1.1 * theirs.more["file_mb"] + 5
        if kind != "exact":
            limits["divergence"] = 1.2 * theirs.more["divergence"] + 1e-3
    for figure, limit in limits.items():
        if not ours.more[figure] <= limit:
            ours.status = f"wrong: {figure} is {ours.more[figure]:.3g}, allowed {limit:.3g}"


def compare(kind: str, ids: np.ndarray, want: np.ndarray, folder: Path, settings: Settings) -> list[Row]:
    """A row for each phase."""
    row, steps = {}, {}
    for engine in settings.among("pyre", "llama.cpp"):
        if engine == "llama.cpp" and not find_spec("llama_cpp"):
            row[engine] = Result("skipped: llama_cpp is not installed")
            continue
        file = folder / engine
        steps[engine] = (start_pyre if engine == "pyre" else start_llama_cpp)(kind, file, settings)
        error = divergence(want, generate(steps[engine], ids)[0])
        row[engine] = Result(more={"divergence": error, "file_mb": file.stat().st_size / 1e6})
    judge(kind, row)
    phases = [{engine: replace(result, rounds_s=[]) for engine, result in row.items()} for _ in PHASES]
    for _ in range(settings.rounds or 5):
        for engine in passing(row):
            time.sleep(0.2)  # the other engine's threads stop spinning
            for phase, seconds in zip(phases, generate(steps[engine], ids)[1]):
                phase[engine].rounds_s.append(seconds)
                phase[engine].run_s = median(phase[engine].rounds_s)
    return phases


def measure(settings: Settings) -> Iterator[tuple[str, Row]]:
    if not (kinds := [kind for kind in KINDS if any(settings.wants(f"{kind}_{phase}") for phase in PHASES)]):
        return
    torch.set_grad_enabled(False)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    ids = np.array([tokenizer.encode(TEXT.replace("\n", " ")).ids[: PROMPT + NEW]])
    want = generate(eager(Llama(MODEL)), ids)[0]
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder:
            rows = compare(kind, ids, want, Path(folder), settings)
        yield from ((f"{kind}_{phase}", row) for phase, row in zip(PHASES, rows))
