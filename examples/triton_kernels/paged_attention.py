"""Attention for one new token of each sequence, over keys and values kept in scattered pages."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl

from .attention import LOG2_E, absorb


@triton.jit
def paged_attention_kernel(
    q,
    k_pages,
    v_pages,
    page_table,
    lengths,
    out,
    max_pages,
    scale,
    SHARING: tl.constexpr,  # query heads for each head of keys and values
    PAGE: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    sequence, kv_head, n_kv_heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    heads = tl.arange(0, BLOCK_H)[:, None]
    dims = tl.arange(0, WIDTH)[None, :]
    own = ((sequence * n_kv_heads + kv_head) * SHARING + heads) * WIDTH + dims
    queries = tl.load(q + own, heads < SHARING, 0.0)
    peak = tl.full((BLOCK_H,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK_H,), tl.float32)
    mixed = tl.zeros((BLOCK_H, WIDTH), tl.float32)
    length = tl.load(lengths + sequence)
    for start in range(0, length, BLOCK_K):
        positions = start + tl.arange(0, BLOCK_K)
        inside = positions < length
        pages = tl.load(page_table + sequence * max_pages + positions // PAGE, inside, 0)
        slots = pages.to(tl.int64) * PAGE + positions % PAGE
        at = (slots[:, None] * n_kv_heads + kv_head) * WIDTH + dims
        keys = tl.load(k_pages + at, inside[:, None], 0.0)
        values = tl.load(v_pages + at, inside[:, None], 0.0)
        scores = tl.dot(queries, keys.T, input_precision="ieee") * scale
        scores = tl.where(inside[None, :], scores, -float("inf"))
        peak, total, mixed = absorb(scores, values, peak, total, mixed)
    if length > 0:
        mixed /= total[:, None]
    tl.store(out + own, mixed, heads < SHARING)


def paged_attention(
    q: torch.Tensor,  # [sequences, heads, width]
    k_pages: torch.Tensor,  # [pages, positions in a page, heads of keys and values, width]
    v_pages: torch.Tensor,
    page_table: torch.Tensor,  # [sequences, most pages in a sequence]
    lengths: torch.Tensor,  # [sequences]
    block: int = 64,
) -> torch.Tensor:
    """The width is a power of two. An empty sequence gives zeros."""
    inputs = [tensor.contiguous() for tensor in (q, k_pages, v_pages, page_table, lengths)]
    n_sequences, n_heads, width = q.shape
    _, page, n_kv_heads, _ = k_pages.shape
    sharing = n_heads // n_kv_heads
    out = q.new_empty(q.shape)
    paged_attention_kernel[(n_sequences, n_kv_heads)](
        *(*inputs, out, page_table.shape[1], LOG2_E / width**0.5, sharing, page, width),
        BLOCK_H=max(16, triton.next_power_of_2(sharing)),  # the least that tl.dot takes everywhere
        BLOCK_K=block,
    )
    return out
