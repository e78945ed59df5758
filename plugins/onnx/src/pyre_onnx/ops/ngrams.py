"""Counts of n-grams."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from pyre import Error
from pyre.ir.sizes import smallest
from pyre_onnx.rules import rule
from pyre_onnx.values import described
from pyre_stablehlo.tensors import Tensor, arange, constant, scatter, take


@rule("TfIdfVectorizer")
def tf_idf_vectorizer(
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    if pool_strings or x.ndim not in (1, 2):
        raise Error(f"needs a pool of integers and an input of rank 1 or 2, not {described(x)}")
    if mode not in ("TF", "IDF", "TFIDF"):
        raise Error(f"its mode must be TF, IDF or TFIDF, not '{mode}'")
    pools = np.split(np.array(pool_int64s, np.int64), ngram_counts)[1:]
    counts = [len(pool) / n for n, pool in enumerate(pools, 1)]
    if any(count % 1 for count in counts) or sum(counts) != len(ngram_indexes) or min(ngram_indexes, default=-1) < 0:
        raise Error("its ngram_counts and ngram_indexes do not fit its pool")
    if not 0 < min_gram_length <= max_gram_length or max_skip_count < 0:
        raise Error("its lengths of n-grams or its max_skip_count are out of range")
    places, length = np.split(np.array(ngram_indexes), np.cumsum(counts, dtype=int)), x.shape[-1]
    found = constant(x.build, 0, np.float32, [*x.shape[:-1], width := max(ngram_indexes) + 1])
    for n, (pool, place) in enumerate(zip(pools, places), 1):
        if min_gram_length <= n <= max_gram_length and len(pool) and length != 0:
            gaps = arange(1 if n == 1 else smallest(max_skip_count + 1, length), like=x) + 1
            at = arange(length, like=x)[:, None, None, None] + gaps[:, None, None] * arange(n, like=x)
            matches = ((take(x.astype(np.int64), at, -1) == pool.reshape(-1, n)) & (at < length)).all(-1)
            hits, columns = matches.astype(np.float32).sum([-3, -2]), constant(x.build, place, np.int64)
            found = scatter(found, [columns], [-1], hits, x.ndim - 1, combine=operator.add)
    found = found.minimum(1) if mode == "IDF" else found
    if mode == "TF" or not weights:
        return found
    if len(weights) < width:
        raise Error(f"needs a weight for each of its {width} results, and has {len(weights)}")
    return found * np.array(weights[:width], np.float32)
