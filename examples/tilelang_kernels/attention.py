"""Attention with a running softmax, so that the scores never leave the chip."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator, valid-type, no-redef"
# ruff: noqa: ANN001, ANN201, ANN202

import math

import tilelang
import tilelang.language as T
import torch


@T.macro
def weigh(scores, peaks, totals, decays, scale):
    """Turns scores into weights, and says by how much all earlier weights must shrink."""
    n_rows, n_cols = scores.shape
    sums = T.alloc_fragment((n_rows,), T.float32)
    T.copy(peaks, decays)
    T.reduce_max(scores, peaks, clear=False)
    for i in T.Parallel(n_rows):
        decays[i] = T.exp2((decays[i] - peaks[i]) * scale)
    for i, j in T.Parallel(n_rows, n_cols):
        scores[i, j] = T.exp2((scores[i, j] - peaks[i]) * scale)
    T.reduce_sum(scores, sums)
    for i in T.Parallel(n_rows):
        totals[i] = totals[i] * decays[i] + sums[i]


@tilelang.jit(out_idx=-1)
def attention_kernel(width, is_causal, tile_q=64, tile_k=64):
    n_heads, n_tokens = T.dynamic("n_heads"), T.dynamic("n_tokens")
    shape = n_heads, n_tokens, width
    scale = math.log2(math.e) / math.sqrt(width)

    @T.prim_func
    def attention(
        q: T.Tensor(shape, T.float16),
        k: T.Tensor(shape, T.float16),
        v: T.Tensor(shape, T.float16),
        out: T.Tensor(shape, T.float16),
    ):
        with T.Kernel(T.ceildiv(n_tokens, tile_q), n_heads) as (block, head):
            queries = T.alloc_shared((tile_q, width), T.float16)
            keys = T.alloc_shared((tile_k, width), T.float16)
            values = T.alloc_shared((tile_k, width), T.float16)
            scores = T.alloc_fragment((tile_q, tile_k), T.float32)
            weights = T.alloc_fragment((tile_q, tile_k), T.float16)
            mixed = T.alloc_fragment((tile_q, width), T.float32)
            peaks = T.alloc_fragment((tile_q,), T.float32)
            totals = T.alloc_fragment((tile_q,), T.float32)
            decays = T.alloc_fragment((tile_q,), T.float32)

            first = block * tile_q
            n_keys = T.min(first + tile_q, n_tokens) if is_causal else n_tokens
            T.copy(q[head, first : first + tile_q, :], queries)
            T.fill(peaks, -T.infinity(T.float32))
            T.clear(totals)
            T.clear(mixed)
            for step in T.Pipelined(T.ceildiv(n_keys, tile_k), num_stages=2):
                start = step * tile_k
                T.copy(k[head, start : start + tile_k, :], keys)
                T.gemm(queries, keys, scores, transpose_B=True, clear_accum=True)
                for i, j in T.Parallel(tile_q, tile_k):
                    if start + j > (first + i if is_causal else n_tokens - 1):
                        scores[i, j] = -T.infinity(T.float32)
                weigh(scores, peaks, totals, decays, scale)
                for i, j in T.Parallel(tile_q, width):
                    mixed[i, j] *= decays[i]
                T.copy(scores, weights)
                T.copy(v[head, start : start + tile_k, :], values)
                T.gemm(weights, values, mixed)
            for i, j in T.Parallel(tile_q, width):
                out[head, first + i, j] = mixed[i, j] / totals[i]

    return attention


def attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, is_causal: bool = False
) -> torch.Tensor:
    """All three are contiguous float16 of [heads, tokens, width]."""
    out: torch.Tensor = attention_kernel(q.shape[2], is_causal)(q, k, v)
    return out
