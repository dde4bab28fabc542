"""Layer normalisation and its gradients.

Programs of the backward pass share the gradients of the weight and the bias. To show both ways of
doing so, the first is updated under a lock and the second by atomic additions. The last bits of
both depend on the order in which programs finish.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def layer_norm_kernel(x, weight, bias, out, moments, n_cols, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    inside = cols < n_cols
    values = tl.load(x + row * n_cols + cols, inside, 0.0).to(tl.float32)
    mean = tl.sum(values) / n_cols
    centred = tl.where(inside, values - mean, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / n_cols + eps)
    result = centred * scale * tl.load(weight + cols, inside) + tl.load(bias + cols, inside)
    tl.store(out + row * n_cols + cols, result, inside)
    tl.store(moments + 2 * row, mean)
    tl.store(moments + 2 * row + 1, scale)


@triton.jit
def layer_norm_backward_kernel(
    d_out,
    x,
    weight,
    moments,
    d_x,
    d_weight,
    d_bias,
    lock,
    n_rows,
    n_cols,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    cols = tl.arange(0, BLOCK)
    inside = cols < n_cols
    gain = tl.load(weight + cols, inside, 0.0).to(tl.float32)
    weight_share = tl.zeros((BLOCK,), tl.float32)
    bias_share = tl.zeros((BLOCK,), tl.float32)
    first = tl.program_id(0).to(tl.int64) * ROWS
    for row in range(first, tl.minimum(first + ROWS, n_rows)):
        at = row * n_cols + cols
        mean, scale = tl.load(moments + 2 * row), tl.load(moments + 2 * row + 1)
        normal = (tl.load(x + at, inside, 0.0) - mean) * scale
        incoming = tl.load(d_out + at, inside, 0.0).to(tl.float32)
        weight_share += incoming * normal
        bias_share += incoming
        d_normal = incoming * gain
        absorbed = (tl.sum(d_normal) + normal * tl.sum(d_normal * normal)) / n_cols
        tl.store(d_x + at, (d_normal - absorbed) * scale, inside)

    tl.atomic_add(d_bias + cols, bias_share, inside)
    while tl.atomic_cas(lock, 0, 1) != 0:
        pass
    tl.store(d_weight + cols, tl.load(d_weight + cols, inside) + weight_share, inside)
    tl.debug_barrier()  # on a GPU, every thread of the program must have stored
    tl.atomic_xchg(lock, 0)


def layer_norm(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, eps: float = 1e-5
) -> tuple[torch.Tensor, torch.Tensor]:
    """The normalised rows of x, and for the backward pass each row's mean and 1 / deviation."""
    x, weight, bias = x.contiguous(), weight.contiguous(), bias.contiguous()
    n_rows, n_cols = x.shape
    out, moments = torch.empty_like(x), x.new_empty(n_rows, 2, dtype=torch.float32)
    block = triton.next_power_of_2(n_cols)
    layer_norm_kernel[(n_rows,)](x, weight, bias, out, moments, n_cols, eps, BLOCK=block)
    return out, moments


def layer_norm_backward(
    d_out: torch.Tensor,
    x: torch.Tensor,
    weight: torch.Tensor,
    moments: torch.Tensor,
    rows_per_program: int = 32,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The gradients of x, the weight and the bias, from that of the result."""
    d_out, x, weight = d_out.contiguous(), x.contiguous(), weight.contiguous()
    n_rows, n_cols = x.shape
    d_x = torch.empty_like(x)
    d_weight, d_bias = (x.new_zeros(n_cols, dtype=torch.float32) for _ in range(2))
    lock = x.new_zeros(1, dtype=torch.int32)
    layer_norm_backward_kernel[(triton.cdiv(n_rows, rows_per_program),)](
        *(d_out, x, weight, moments, d_x, d_weight, d_bias, lock, n_rows, n_cols),
        ROWS=rows_per_program,
        BLOCK=triton.next_power_of_2(n_cols),
    )
    return d_x, d_weight.to(weight.dtype), d_bias.to(weight.dtype)
