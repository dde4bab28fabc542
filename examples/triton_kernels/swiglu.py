"""SwiGLU, the gate of a Llama feed-forward layer, in one pass over memory."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def swiglu_kernel(gate, up, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    gates = tl.load(gate + at, inside).to(tl.float32)
    tl.store(out + at, gates * tl.sigmoid(gates) * tl.load(up + at, inside), inside)


def swiglu(gate: torch.Tensor, up: torch.Tensor, block: int = 4096) -> torch.Tensor:
    """silu(gate) * up for tensors of one shape."""
    gate, up = gate.contiguous(), up.contiguous()
    out, n = torch.empty_like(gate), gate.numel()
    swiglu_kernel[(triton.cdiv(n, block),)](gate, up, out, n, BLOCK=block)
    return out
