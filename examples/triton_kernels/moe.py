"""A mixture-of-experts layer: each expert gathers its tokens' rows straight into a product."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def moe_kernel(
    x,
    weights,
    gates,
    choices,  # the numbers token * TOP_K + rank, sorted by the expert that was chosen
    bounds,  # [n_experts + 1]: where each expert's run of choices starts
    out,
    N,
    K,
    TOP_K: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    expert = tl.program_id(2)
    first = tl.load(bounds + expert) + tl.program_id(1) * BLOCK_M
    end = tl.load(bounds + expert + 1)
    if first >= end:
        return
    places = first + tl.arange(0, BLOCK_M)[:, None]
    used = places < end
    rows = tl.load(choices + places, used, 0)
    cols = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    inputs = x + rows // TOP_K * K
    weights += expert.to(tl.int64) * K * N
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, K, BLOCK_K):
        depth = k + tl.arange(0, BLOCK_K)
        left = tl.load(inputs + depth[None, :], used & (depth[None, :] < K), 0.0)
        right = tl.load(weights + depth[:, None] * N + cols, (depth[:, None] < K) & (cols < N), 0.0)
        sums = tl.dot(left, right, sums, input_precision="ieee")
    tl.store(out + rows * N + cols, sums * tl.load(gates + rows, used), used & (cols < N))


def moe(
    x: torch.Tensor,  # [tokens, K]
    weights: torch.Tensor,  # [experts, K, N]
    experts: torch.Tensor,  # [tokens, top_k], all different for one token
    gates: torch.Tensor,  # [tokens, top_k]
    blocks: tuple[int, int, int] = (32, 64, 64),
) -> torch.Tensor:
    """[tokens, top_k, N]: each token times the weights of each of its experts, times the gate."""
    inputs = [tensor.contiguous() for tensor in (x, weights, gates)]
    (n_tokens, top_k), (n_experts, k, n) = experts.shape, weights.shape
    chosen, choices = experts.flatten().sort(stable=True)
    bounds = torch.searchsorted(chosen, torch.arange(n_experts + 1, device=x.device))
    out = x.new_empty(n_tokens, top_k, n)
    grid = triton.cdiv(n, blocks[1]), triton.cdiv(n_tokens, blocks[0]), n_experts
    moe_kernel[grid](*inputs, choices, bounds, out, n, k, top_k, *blocks)
    return out
