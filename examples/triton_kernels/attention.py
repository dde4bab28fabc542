"""Flash attention: keys stream past a block of queries, and the scores are never stored."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl

LOG2_E = 1.4426950408889634


@triton.jit
def absorb(scores, values, peak, total, mixed):
    """One step of the online softmax, with scores in powers of two.

    For each query, `peak` is the highest score so far, `total` the sum of 2^(score - peak), and
    `mixed` the sum of the values under those weights.
    """
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    weights = tl.exp2(scores - new_peak[:, None])
    fade = tl.exp2(peak - new_peak)
    mixed = tl.dot(weights.to(values.dtype), values, mixed * fade[:, None], input_precision="ieee")
    return new_peak, total * fade + tl.sum(weights, 1), mixed


@triton.jit
def attention_kernel(
    q,
    k,
    v,
    out,
    n_queries,
    n_keys,
    scale,
    CAUSAL: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    head = tl.program_id(1).to(tl.int64)
    q += head * n_queries * WIDTH
    out += head * n_queries * WIDTH
    k += head * n_keys * WIDTH
    v += head * n_keys * WIDTH
    first = tl.program_id(0) * BLOCK_Q
    rows = first + tl.arange(0, BLOCK_Q)[:, None]
    dims = tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + rows * WIDTH + dims, rows < n_queries, 0.0)
    peak = tl.full((BLOCK_Q,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK_Q,), tl.float32)
    mixed = tl.zeros((BLOCK_Q, WIDTH), tl.float32)

    # Whole blocks of keys that every query sees come first, and need no mask.
    seen_by_all = tl.minimum(first + 1, n_keys) if CAUSAL else n_keys
    seen_by_any = tl.minimum(first + BLOCK_Q, n_keys) if CAUSAL else n_keys
    edge = seen_by_all // BLOCK_K * BLOCK_K
    for start in range(0, edge, BLOCK_K):
        at = (start + tl.arange(0, BLOCK_K))[:, None] * WIDTH + dims
        scores = tl.dot(queries, tl.load(k + at).T, input_precision="ieee") * scale
        peak, total, mixed = absorb(scores, tl.load(v + at), peak, total, mixed)
    for start in range(edge, seen_by_any, BLOCK_K):
        positions = start + tl.arange(0, BLOCK_K)
        at = positions[:, None] * WIDTH + dims
        inside = positions < n_keys
        keys = tl.load(k + at, inside[:, None], 0.0)
        values = tl.load(v + at, inside[:, None], 0.0)
        visible = inside[None, :] & (positions[None, :] <= rows) if CAUSAL else inside[None, :]
        scores = tl.dot(queries, keys.T, input_precision="ieee") * scale
        scores = tl.where(visible, scores, -float("inf"))
        peak, total, mixed = absorb(scores, values, peak, total, mixed)
    tl.store(out + rows * WIDTH + dims, mixed / total[:, None], rows < n_queries)


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    causal: bool = False,
    blocks: tuple[int, int] = (128, 64),
) -> torch.Tensor:
    """softmax(q kᵀ / √width) v, for [batch, heads, positions, width] with a power of two as width.

    With `causal`, query i sees keys 0 to i. `blocks` counts the queries and the keys of a tile.
    """
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch, n_heads, n_queries, width = q.shape
    out = torch.empty_like(q)
    attention_kernel[(triton.cdiv(n_queries, blocks[0]), batch * n_heads)](
        q, k, v, out, n_queries, k.shape[2], LOG2_E / width**0.5, causal, width, *blocks
    )
    return out
