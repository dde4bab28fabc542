"""Rotary position embedding, with each token's angles looked up by its position."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def rope_kernel(
    x,
    positions,
    cosines,
    sines,
    out,
    n_heads,
    n_pairs,
    INTERLEAVED: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_P: tl.constexpr,
):
    token = tl.program_id(0).to(tl.int64)
    heads = tl.arange(0, BLOCK_H)[:, None]
    pairs = tl.arange(0, BLOCK_P)[None, :]
    angles = tl.load(positions + token) * n_pairs + pairs
    cos, sin = tl.load(cosines + angles, pairs < n_pairs), tl.load(sines + angles, pairs < n_pairs)
    starts = (token * n_heads + heads) * 2 * n_pairs
    if INTERLEAVED:
        dims = tl.arange(0, 2 * BLOCK_P)[None, :]
        inside = (heads < n_heads) & (dims < 2 * n_pairs)
        real, imag = tl.load(x + starts + dims, inside).reshape(BLOCK_H, BLOCK_P, 2).split()
        turned = tl.join(real * cos - imag * sin, real * sin + imag * cos)
        tl.store(out + starts + dims, turned.reshape(BLOCK_H, 2 * BLOCK_P), inside)
    else:
        at = starts + pairs
        inside = (heads < n_heads) & (pairs < n_pairs)
        real, imag = tl.load(x + at, inside), tl.load(x + at + n_pairs, inside)
        tl.store(out + at, real * cos - imag * sin, inside)
        tl.store(out + at + n_pairs, real * sin + imag * cos, inside)


def rope(
    x: torch.Tensor,  # [tokens, heads, width]
    positions: torch.Tensor,  # [tokens]
    cosines: torch.Tensor,  # [positions, width / 2]
    sines: torch.Tensor,
    interleaved: bool = False,
) -> torch.Tensor:
    """Turns element i with element i + width / 2, or if `interleaved`, 2i with 2i + 1."""
    inputs = [tensor.contiguous() for tensor in (x, positions, cosines, sines)]
    n_tokens, n_heads, width = x.shape
    out = x.new_empty(x.shape)
    blocks = triton.next_power_of_2(n_heads), triton.next_power_of_2(width // 2)
    rope_kernel[(n_tokens,)](*inputs, out, n_heads, width // 2, interleaved, *blocks)
    return out
