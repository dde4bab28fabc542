"""One row for each function of isotile.ops and tcuscan_ops: its types, arguments and reference."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

import scan_references as ref
import tcuscan_ops
from isotile import ops

UPPER, LOWER = np.triu(np.ones((16, 16), "f2")), np.tril(np.ones((16, 16), "f2"), -1)


class Data:
    """Seeded arguments for n elements. Exact floats are so small and whole that no sum rounds."""

    def __init__(self, n, dtype, exact=True):
        self.n, self.dtype, self.exact = n, np.dtype(dtype), exact
        self.random = np.random.default_rng(n)

    def x(self, *shape):
        if self.dtype.kind == "f" and self.exact:
            return self.random.integers(-4, 5, shape or self.n).astype(self.dtype)
        return self.keys(*shape)

    def keys(self, *shape):
        if self.dtype.kind == "f":
            return self.random.standard_normal(shape or self.n, "f4").astype(self.dtype)
        if self.dtype.kind == "b":
            return self.random.random(shape or self.n) < 0.5
        limits = np.iinfo(self.dtype)
        return self.random.integers(limits.min, limits.max, shape or self.n, self.dtype, True)

    def mask(self, density=0.4):
        truths = self.random.choice(np.int8([1, 2, -1, -128]), self.n)
        mask = truths * (self.random.random(self.n) < density)
        return mask.astype(["i1", "?", "u1"][self.n % 3])

    def indices(self, limit):
        return self.random.integers(0, limit, self.n).astype(["i4", "u4"][self.n % 2])

    def indptr(self):
        cuts = np.sort(self.indices(self.n + 1)[: self.n // 5])
        return np.concatenate([[0], cuts, [self.n]]).astype(cuts.dtype)

    def csr(self):
        return self.x(), self.indptr(), self.indices(77), self.x(77)

    def squares(self):
        m = self.n if self.n < 20 else 31 + self.n % 3
        return self.keys(self.n // 4096 + 2, m, m) / 8

    def counted(self):
        mask = self.mask()
        return self.x(), mask, np.array(np.count_nonzero(mask)), 32


class Case(NamedTuple):
    name: str
    dtypes: str
    arguments: Callable
    reference: Callable

    @property
    def function(self):
        return getattr(tcuscan_ops if self.name.startswith("run_") else ops, self.name)


def scan(x, *_):
    return ref.cumsum(x)


def spmv(*arguments):
    return ref.spmv(*arguments[:4])


def top_k(x, k, *_):
    return ref.sort(x, True, k)


def rounded(x, pivot):
    return (
        np.float64(pivot)
        if x.dtype == np.int32
        else np.array(pivot, "f4" if x.dtype == np.int16 else x.dtype)
    )


def pivots(x, k, num_samples):
    return np.repeat(np.sort(x)[::-1][k - 1 : k], min(40, -(-len(x) // (1024 * num_samples))))


def complete_blocks(x, sums, _):
    return x + (sums.cumsum(dtype=x.dtype) - sums)[:, None]


KEYS, NUMBERS = "f4 f2 i4 i2", "f4 f2 i4 i2 i1"

# fmt: off
CASES = [Case(*row) for row in [
    ("cumsum", NUMBERS + " ?", lambda d: (d.x(),), scan),
    ("block_sum", NUMBERS + " ?", lambda d: (d.x(), 100),
     lambda x, length: ref.block_sum(x, length, -(-len(x) // length))),
    ("segmented_cumsum", NUMBERS + " ?", lambda d: (d.x(), d.mask(0.1)), ref.segmented_cumsum),
    ("segment_sum", NUMBERS + " ?", lambda d: (d.x(), d.indptr().astype("i8")), ref.segment_sum),
    ("spmv", NUMBERS, lambda d: d.csr(), spmv),
    ("take", KEYS, lambda d: (d.keys(99), d.indices(99).astype("i8")), np.take),
    ("compress", KEYS, lambda d: (d.keys(), d.mask()), lambda x, mask: x[mask != 0]),
    ("select", KEYS, lambda d: (d.keys(), "<", 0.3), lambda x, _, p: x[x < rounded(x, p)]),
    ("split", KEYS, lambda d: (d.keys(), d.mask()),
     lambda x, mask: (ref.split(x, mask), np.count_nonzero(mask))),
    ("flatnonzero", NUMBERS + " ? u1", lambda d: (d.x(),), ref.positions),
    ("count", NUMBERS + " ? u1", lambda d: (d.x(),), np.count_nonzero),
    ("sort", KEYS, lambda d: (d.keys(), d.n % 2 == 0), ref.sort),
    ("argsort", KEYS, lambda d: (d.x(), d.n % 2 == 1), lambda x, down: ref.sort(x, down)[1]),
    ("topk", KEYS, lambda d: (d.keys(), min(d.n, 50), d.n % 2 == 1),
     lambda x, k, largest: ref.sort(x, largest, k)),
    ("histogram", KEYS, lambda d: (d.keys(), 13),
     lambda x, bins: (ref.histogram(x, bins), ref.limits(x))),
    ("searchsorted", KEYS, lambda d: (np.sort(d.x(500)), d.x(), ["left", "right"][d.n % 2]),
     lambda *a: np.searchsorted(*a).astype("i4")),
    ("tri_inverse", "f4 f2", lambda d: (d.squares(), d.n % 2 == 1),
     lambda x, upper: ref.upper_inverse(x) if upper else ref.lower_inverse(x, "f4")),

    ("run_scan_single_core", "f2 f4 i1", lambda d: (d.x(), 32, 7),
     lambda x, _, start: ref.cumsum(x) + start),
    ("run_scan_multi_core", "f2 f4 i1", lambda d: (d.x(), 32), scan),
    ("run_scan_multi_core_no_l2", "f2 f4 i1", lambda d: (d.x(), 32), scan),
    ("run_scan_multi_cube", "f2", lambda d: (d.x(), UPPER, LOWER), scan),
    ("run_scan_cpu", "f2 f4 i1", lambda d: (d.x(2, d.n // 2),),
     lambda x: ref.cumsum(x.ravel()).reshape(x.shape)),
    ("run_scan_batch", "f2 f4", lambda d: (d.x(2, 2, d.n // 4), 32),
     lambda x, _: x.cumsum(-1, "f4").reshape(4, x.shape[-1])),
    ("run_row_scan", "f2", lambda d: (d.x(), 32), ref.cumsum),
    ("run_block_scan", "f2", lambda d: (d.x(), UPPER, LOWER), lambda x, *_: ref.cumsum(x, 256)),
    ("run_reduce_tiles", "f2 i1", lambda d: (d.x(), 10, 7),
     lambda x, t, b: ref.block_sum(x, ref.dealt(len(x), t, b), b)),
    ("run_cube_reduce", "f2 i1", lambda d: (d.x(), 20 if d.n % 2 else 3), ref.cube_reduce),
    ("run_complete_blocks", "f4 i4", lambda d: (d.x(5, d.n // 5), d.x(5), 32), complete_blocks),
    ("run_complete_rows", "f4 i4", lambda d: (d.x(), d.x(5), 100, 3 if d.n < 9999 else 500),
     ref.complete_rows),

    ("run_seg_scan", "f2", lambda d: (d.x(), d.mask(0.1), 32),
     lambda x, f, _: ref.segmented_cumsum(x, f)),
    ("run_seg_scan_vec", "f2", lambda d: (d.x(), d.mask(0.001), 32),
     lambda x, f, _: ref.segmented_cumsum(x, f)),
    ("run_seg_scan_mc_revert", "f4", lambda d: (d.keys(), d.indices(10), d.keys(9)),
     lambda p, g, d: p - ref.one_based(d, g)),
    ("run_seg_sum", "f2", lambda d: (d.x(), d.mask(0.1), 32),
     lambda x, f, _: ref.sum_by_ends(x, f)),
    ("run_seg_sum_single_core", "f2 i1", lambda d: (d.x(), d.indptr(), 32),
     lambda x, indptr, _: ref.segment_sum(x, indptr)),
    ("run_seg_sum_multi_core", "f2 i1", lambda d: (d.x(), d.indptr(), 32),
     lambda x, indptr, _: ref.segment_sum(x, indptr)),
    ("run_seg_sum_multi_cube", "f2", lambda d: (d.x(), UPPER, LOWER, d.indptr()),
     lambda x, *a: ref.segment_sum(x, a[2])),
    ("run_seg_sum_single_cube", "f2", lambda d: (d.x(), UPPER, LOWER, d.indptr()[:-1], 32),
     lambda x, *a: ref.segment_sum(x, [*a[2], len(x)])),

    ("run_spmv", "f2 i2", lambda d: (*d.csr(), 32), spmv),
    ("run_spmv_v2", "f2 f4", lambda d: (*d.csr(), 32), spmv),
    ("run_spmv_multi_cube", "f2", lambda d: (*d.csr(), UPPER, LOWER), spmv),
    ("run_spmv_v2_multi_cube", "f2", lambda d: (*d.csr(), UPPER, LOWER), spmv),
    ("run_csr_gather", "f2 i2 f4", lambda d: (d.keys(), d.indices(99), d.keys(99)),
     lambda vals, cols, x: vals * x[cols]),
    ("run_mc_gather", "f2 f4", lambda d: (d.keys(99), d.indices(99), 32), lambda v, i, _: v[i]),
    ("run_gather_spmv", "f4 i4", lambda d: (d.keys(99), d.indices(100), 32),
     lambda v, i, _: ref.one_based(v, i)),
    ("run_searchsorted", "i4", lambda d: (np.sort(d.x() >> 22), d.x(999) >> 22),
     lambda *a: np.searchsorted(*a).astype("i4")),

    ("run_compress", "f2 i2 f4", lambda d: (d.keys(), d.mask(0.01), 32),
     lambda x, mask, _: x[mask != 0]),
    ("run_compress_pos", "f2 i2 f4", lambda d: d.counted(), lambda x, mask, *_: x[mask != 0]),
    ("run_compress_ind", "f2 i2 f4", lambda d: (d.keys(), d.indices(999), d.mask(), 32),
     lambda x, i, mask, _: (x[mask != 0], i[mask != 0].astype("i4"))),
    ("run_compress_ind_no_arange", "f2 i2 f4", lambda d: (d.keys(), d.mask(0.99), 32),
     lambda x, mask, _: (x[mask != 0], ref.positions(mask))),
    ("run_filter_greater_eq", "f2 i2 f4", lambda d: (d.keys(), 0.1, 32),
     lambda x, p, _: x[x >= rounded(x, p)]),
    ("run_filter_less_eq", "f2 i2 f4", lambda d: (d.keys(), -0.1, 32),
     lambda x, p, _: x[x <= rounded(x, p)]),
    ("run_where", "f2", lambda d: (d.keys(), 0.1, 32),
     lambda x, p, _: ref.positions(x >= rounded(x, p))),
    ("run_count_if", "f2", lambda d: (d.x(), 1, 32, 3),
     lambda x, p, *_: np.int32([(x <= p).sum()])),
    ("run_split", "f2 i2", lambda d: (d.keys(), d.mask(), 32),
     lambda x, mask, _: ref.split(x, mask)),
    ("run_split_ind", "f2 i2", lambda d: (d.keys(), d.mask(), d.indices(999), 32),
     lambda x, mask, i, _: (ref.split(x, mask), ref.split(i, mask).astype("i4"))),
    ("run_radix_sort", "f2 i2", lambda d: (d.keys(), 32), lambda x, _: ref.sort(x)),
    ("run_topk_fp16", "f2", lambda d: (d.keys(), d.n // 2, 0.0, 0.0, 32), top_k),
    ("run_topk_int16", "i2", lambda d: (d.keys(), d.n, 0, 0, 32), top_k),
    ("run_topk_pivot_fp16", "f2", lambda d: (d.keys(), min(d.n, 9), 1), pivots),
    ("run_histogram", "f2", lambda d: (d.keys(), 64), ref.histogram),

    ("run_add", "f2", lambda d: (d.keys(1, d.n), d.keys()), np.add),
    ("run_copy", "f2 f4", lambda d: (d.keys(1, d.n), 32), lambda x, _: x.ravel()),
    ("run_diff", "f2 f4", lambda d: (d.keys(), 1024 * (d.n < 9999)),
     lambda x, limit: np.diff(np.pad(x, (1, 0)))[: limit or None]),
    ("run_simple_pad", "f2", lambda d: (d.keys(), 16),
     lambda x, a: np.pad(x[len(x) // a * a :], (0, a - len(x) % a))),
    ("run_matmul_cce", "f2", lambda d: (d.x(d.n // 999 + 3, d.n % 100), d.x(d.n % 67, d.n % 100)),
     lambda a, b: (ref.wide(a) @ ref.wide(b).T).astype("f2")),
    ("run_tri_inv_col_sweep", "f2 f4", lambda d: (d.squares(),),
     lambda x: ref.lower_inverse(x, x.dtype)),
    ("run_tri_inv_cube_col_sweep", "f2", lambda d: (d.squares(),), ref.upper_inverse),
    ("run_triu_inv_rec_unroll", "f2", lambda d: (d.squares(),), ref.upper_inverse),
]]
# fmt: on


def with_arrays(change, arguments):
    return [change(a) if isinstance(a, np.ndarray) and a.ndim else a for a in arguments]


def as_tensors(arguments):
    return [torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments]


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def assert_equal(result, expected, kind=np.ndarray):
    for found, wanted in zip(parts(result), parts(expected), strict=True):
        if isinstance(wanted, np.ndarray):
            assert type(found) is kind
            found = found.numpy() if kind is torch.Tensor else found
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            assert found.flags.c_contiguous
        else:
            assert type(found) is int
        assert np.array_equal(found, wanted), (found, wanted)


def bits(result):
    return [np.asarray(part).tobytes() for part in parts(result)]
