"""Inputs for the example Triton kernels, and what torch makes of them.

Sizes are ragged, and loops make up to five trips. So that the calls of a case share one compiled
kernel, integer arguments mostly avoid 1 and multiples of 16, on which Triton specialises.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))
import triton_kernels as kernels


@dataclass
class Case:
    ours: Callable
    reference: Callable
    make_inputs: Callable  # from the elements of a size, the arguments of both
    sizes: list[tuple]
    tolerance: float = 1e-5
    unordered: tuple[int, ...] = ()  # the results whose bits depend on the order of atomics

    def results(self, function):
        """For each size, the list of tensors that the function gives."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            results = [function(*self.make_inputs(*size)) for size in self.sizes]
        return [[one] if isinstance(one, torch.Tensor) else list(one) for one in results]


def normal(*shapes, dtype=torch.float32):
    return [torch.randn(shape).to(dtype) for shape in shapes]


def matrix(*shape):
    return normal(shape)


def two_vectors(n):
    return normal(n, n)


def factors(m, n, k, dtype=torch.float32):
    return normal((m, k), (k, n), dtype=dtype)


def transposed_half_factors(m, n, k):
    a, b = normal((m, k), (n, k), dtype=torch.float16)
    return a, b.T


def product(a, b):
    return (a.double() @ b.double()).to(a.dtype)


def philox_dropout(x, rate, seed):
    """tl.rand is the first word of Philox4x32-10, counted by position and keyed by the seed."""
    words = [np.arange(len(x), dtype=np.uint64), *np.zeros((3, len(x)), np.uint64)]
    low = 0xFFFFFFFF
    for step in range(10):
        keys = (seed + step * 0x9E3779B9) & low, ((seed >> 32) + step * 0xBB67AE85) & low
        p, q = words[2] * 0xCD9E8D57, words[0] * 0xD2511F53
        words = [p >> 32 ^ words[1] ^ keys[0], p & low, q >> 32 ^ words[3] ^ keys[1], q & low]
    signed = words[0].astype(np.int32)
    uniform = torch.from_numpy(np.maximum(signed, ~signed) / 2**31)
    return torch.where(uniform < rate, 0, x / (1 - rate))


def norm_inputs(n_rows, n_cols):
    x, weight, bias = normal((n_rows, n_cols), n_cols, n_cols)
    return x + 3, weight, bias


def torch_layer_norm(x, weight, bias):
    out, mean, scale = torch.native_layer_norm(x, weight.shape, weight, bias, 1e-5)
    return out, torch.cat([mean, scale], 1)


def gradient_inputs(n_rows, n_cols):
    x, weight, bias = norm_inputs(n_rows, n_cols)
    return torch.randn_like(x), x, weight, torch_layer_norm(x, weight, bias)[1]


def torch_gradients(d_out, x, weight, _):
    leaves = [tensor.requires_grad_() for tensor in (x, weight, torch.zeros_like(weight))]
    return torch.autograd.grad(torch_layer_norm(*leaves)[0], leaves, d_out)


def attention_inputs(n_queries, n_keys, width=16, dtype=torch.float32):
    return normal(*((1, 2, n, width) for n in (n_queries, n_keys, n_keys)), dtype=dtype)


def paged_inputs(*lengths):
    q, k_pages, v_pages = normal((len(lengths), 6, 16), (80, 8, 2, 16), (80, 8, 2, 16))
    page_table = torch.randperm(80)[: len(lengths) * 11].reshape(-1, 11).int()
    return q, k_pages, v_pages, page_table, torch.tensor(lengths).int()


def torch_paged_attention(q, k_pages, v_pages, page_table, lengths):
    out = torch.zeros_like(q)
    for i in lengths.nonzero().flatten():
        k, v = (
            pages[page_table[i]].flatten(0, 1)[: lengths[i]].transpose(0, 1)
            for pages in (k_pages, v_pages)
        )
        mixed = functional.scaled_dot_product_attention(q[i][:, None], k, v, enable_gqa=True)
        out[i] = mixed[:, 0]
    return out


def places(n):
    return torch.rand(n) * 2 - 1, torch.rand(n) * 4 - 2, (0.8, 0.1)


def torch_great_circle(latitudes, longitudes, origin):
    """By the spherical law of cosines."""
    a, b = latitudes.double(), torch.tensor(origin[0], dtype=torch.float64)
    apart = longitudes.double() - origin[1]
    return torch.acos(a.sin() * b.sin() + a.cos() * b.cos() * apart.cos()).float()


def rope_inputs(n_tokens, n_heads, width):
    angles = torch.arange(50)[:, None] * 1e4 ** (torch.arange(0, width, 2) / -width)
    x = torch.randn(n_tokens, n_heads, width)
    return x, torch.randint(50, (n_tokens,)), angles.cos(), angles.sin()


def torch_rope(x, positions, cosines, sines, interleaved):
    halves = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = torch.complex(*halves) * torch.complex(cosines, sines)[positions, None]
    return torch.stack([turned.real, turned.imag], -1 if interleaved else -2).flatten(-2)


def moe_inputs(n_tokens, n, k):
    """Of five experts, the first is always chosen and the last never."""
    experts = torch.randint(1, 4, (n_tokens, 2))
    experts[:, 0] = 0
    return *normal((n_tokens, k), (5, k, n)), experts, torch.rand(n_tokens, 2)


def torch_moe(x, weights, experts, gates):
    return torch.einsum("tk,tekn,te->ten", x, weights[experts], gates)


def quantised_factors(m, n, k):
    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((m, k), (k, n)))
    return a, torch.rand(m, -(-k // 32)) / 64, b, torch.rand(-(-k // 32), -(-n // 32)) / 64


def torch_int8_matmul(a, a_scales, b, b_scales):
    (k, n), block = b.shape, torch.ones(32, 32)
    return product(a * a_scales.kron(block[:1])[:, :k], b * b_scales.kron(block)[:k, :n])


def matrix_with_ties(*shape):
    x = (torch.randn(shape) * 2).round() + 0.5
    x[0] = -torch.inf
    return [x]


def sparse_inputs(n_rows, longest):
    lengths = torch.randint(longest + 1, (n_rows,))
    lengths[:9] = 0
    row_starts = functional.pad(lengths.cumsum(0), (1, 0)).int()
    n_entries = int(row_starts[-1])
    return row_starts, torch.randint(99, (n_entries,)).int(), *normal(n_entries, 99)


def torch_spmv(row_starts, columns, entries, x):
    terms = entries * x[columns]
    return torch.stack([terms[start:end].sum() for start, end in pairwise(row_starts)])


SMALL_TILES = (16, 32, 16)
PRODUCTS = [(3, 5, 2), (17, 33, 5), (83, 70, 37), (15, 31, 75)]
SEQUENCES = [(2, 3), (33, 17), (45, 75), (70, 70)]
ROWS = [(3, 2), (9, 63), (2, 65), (5, 300)]

CASES = {
    "add": Case(kernels.add, torch.add, two_vectors, [(3,), (4095,), (4097,), (33333,), (0,)], 0),
    "softmax": Case(
        kernels.softmax, partial(torch.softmax, dim=1), matrix, [(1, 129), (23, 200), (9, 255)]
    ),
    "matmul": Case(
        kernels.matmul, product, factors, [(3, 5, 2), (150, 131, 70), (256, 128, 128)], 1e-4
    ),
    "matmul_float16": Case(
        partial(kernels.matmul, blocks=SMALL_TILES),
        product,
        transposed_half_factors,
        PRODUCTS,
        1e-3,
    ),
    "persistent_matmul": Case(
        partial(kernels.persistent_matmul, n_programs=5, blocks=SMALL_TILES),
        product,
        factors,
        [*PRODUCTS, (3, 5, 0)],
    ),
    "grouped_gemm": Case(
        partial(kernels.grouped_gemm, blocks=SMALL_TILES),
        lambda pairs: [product(*pair) for pair in pairs],
        lambda *sizes: [[factors(*size) for size in sizes]],
        [((1, 1, 1),), ((0, 4, 4), *PRODUCTS, (5, 0, 3), (9, 9, 0), (32, 64, 16))],
    ),
    "dropout": Case(
        kernels.dropout,
        philox_dropout,
        lambda n, rate, seed: (torch.randn(n), rate, seed),
        [(7, 0.0, 0), (1025, 0.5, 1), (7777, 0.1, 2**31 - 1)],
    ),
    "layer_norm": Case(
        kernels.layer_norm, torch_layer_norm, norm_inputs, [(1, 129), (23, 200), (9, 255)]
    ),
    "layer_norm_backward": Case(
        partial(kernels.layer_norm_backward, rows_per_program=5),
        torch_gradients,
        gradient_inputs,
        [(2, 65), (103, 100)],
        1e-4,
        unordered=(1, 2),
    ),
    "attention": Case(
        partial(kernels.attention, blocks=(32, 16)),
        functional.scaled_dot_product_attention,
        attention_inputs,
        SEQUENCES,
    ),
    "attention_causal": Case(
        partial(kernels.attention, causal=True),
        partial(functional.scaled_dot_product_attention, is_causal=True),
        attention_inputs,
        [(3, 3, 64), (201, 201, 64)],
    ),
    "attention_causal_float16": Case(
        partial(kernels.attention, causal=True, blocks=(32, 16)),
        partial(functional.scaled_dot_product_attention, is_causal=True),
        partial(attention_inputs, dtype=torch.float16),
        SEQUENCES,
        2e-3,
    ),
    "paged_attention": Case(
        partial(kernels.paged_attention, block=16),
        torch_paged_attention,
        paged_inputs,
        [(0, 1, 16, 17, 41, 63, 77)],
    ),
    "great_circle": Case(kernels.great_circle, torch_great_circle, places, [(3,), (2500,)]),
    "rms_norm": Case(
        partial(kernels.rms_norm, block=64),
        lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-6),
        lambda n_rows, n_cols: normal((n_rows, n_cols), n_cols, dtype=torch.bfloat16),
        ROWS,
        1e-2,
    ),
    **{
        name: Case(
            partial(kernels.rope, interleaved=interleaved),
            partial(torch_rope, interleaved=interleaved),
            rope_inputs,
            [(1, 3, 34), (19, 4, 62)],
        )
        for name, interleaved in (("rope", False), ("rope_interleaved", True))
    },
    "swiglu": Case(
        kernels.swiglu,
        lambda gate, up: functional.silu(gate) * up,
        lambda n: (torch.linspace(-120, 120, n), torch.randn(n)),
        [(3,), (4097,), (33333,)],
    ),
    "moe": Case(partial(kernels.moe, blocks=SMALL_TILES), torch_moe, moe_inputs, PRODUCTS),
    "int8_matmul": Case(
        partial(kernels.int8_matmul, block=32, block_m=16),
        torch_int8_matmul,
        quantised_factors,
        [(3, 5, 2), (41, 70, 37), (15, 31, 150)],
    ),
    "argmax": Case(
        partial(kernels.argmax, block=64), partial(torch.argmax, dim=1), matrix_with_ties, ROWS, 0
    ),
    "cumsum": Case(
        partial(kernels.cumsum, block=256),
        partial(torch.cumsum, dim=1),
        matrix,
        [(3, 2), (9, 255), (2, 257), (5, 1100)],
        1e-4,
    ),
    "cumsum_int8": Case(
        partial(kernels.cumsum, block=64),
        partial(torch.cumsum, dim=1),
        lambda *shape: [torch.randint(-128, 128, shape, dtype=torch.int8)],
        ROWS,
        0,
    ),
    "sort": Case(kernels.sort, lambda x: x.sort().values, matrix_with_ties, [(2, 17), (11, 31)], 0),
    "sort_descending": Case(
        partial(kernels.sort, descending=True),
        lambda x: x.sort(descending=True).values,
        matrix,
        [(3, 200)],
        0,
    ),
    "histogram": Case(
        partial(kernels.histogram, n_bins=50, block=256),
        lambda x: x[(x >= 0) & (x < 50)].bincount(minlength=50).int(),
        lambda n: [torch.randint(-5, 70, (n,))],
        [(3,), (257,), (5001,)],
        0,
    ),
    "spmv": Case(kernels.spmv, torch_spmv, sparse_inputs, [(10, 3), (75, 70)]),
}
