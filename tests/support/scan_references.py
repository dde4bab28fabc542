"""What the scan operators must give, in NumPy and SciPy."""

import numpy as np
import scipy.sparse


def sum_type(x):
    return np.float32 if x.dtype.kind == "f" else np.int32


def wide(x):
    return x.astype(np.float64 if x.dtype.kind == "f" else np.int64)


def cumsum(x, row_length=None):
    row_length = row_length or max(len(x), 1)
    rows = np.pad(wide(x), (0, -len(x) % row_length)).reshape(-1, row_length)
    return rows.cumsum(axis=1).ravel()[: len(x)].astype(sum_type(x))


def ordered_cumsum(x, start=0):
    """The float32 scan in its fixed order: groups of 16 in blocks of 1,024."""
    t = np.pad(x.astype(np.float32), (0, -len(x) % 1024)).reshape(-1, 64, 16)
    for d in 1, 2, 4, 8:
        halves = t.reshape(len(t), 64, 8 // d, 2, d)
        halves[..., 1, :] += halves[..., 0, -1:]
    r = np.pad(t[:, :, -1], ((0, 0), (1, 0))).cumsum(axis=1, dtype=np.float32)
    c = np.concatenate([np.float32([start]), r[:, -1]]).cumsum(dtype=np.float32)
    return (c[:-1, None, None] + (r[:, :-1, None] + t)).ravel()[: len(x)]


def segment_sum(x, indptr):
    return np.diff(np.pad(wide(x).cumsum(), (1, 0))[indptr]).astype(sum_type(x))


def sum_by_ends(x, ends):
    return segment_sum(x, np.pad(np.flatnonzero(ends) + 1, (1, 0)))


def block_sum(x, block_length, n_blocks):
    return segment_sum(x, np.minimum(np.arange(n_blocks + 1) * block_length, len(x)))


def dealt(n, tile, n_blocks):
    n_tiles = -(-n // tile)
    return tile * -(-n_tiles // n_blocks)


def cube_reduce(x, n_blocks):
    tile = next((side**2 for side in (128, 64) if len(x) >= side**2 * n_blocks), 32**2)
    return block_sum(x, dealt(len(x), tile, n_blocks), n_blocks)


def complete_rows(x, sums, w, h):
    z, length = x.copy(), dealt(len(x), w * min(h, -(-8192 // w)), len(sums))
    for b in range(len(sums)):
        carry = sums[:b].sum(dtype=x.dtype)
        for first in range(b * length, min((b + 1) * length, len(x)), w):
            row = z[first : first + w]
            row += carry
            carry = row[-1]
    return z


def segmented_cumsum(x, starts):
    sums = np.pad(wide(x).cumsum(), (1, 0))
    first = np.maximum.accumulate(np.where(starts, np.arange(len(x)), 0))
    return (sums[1:] - sums[first]).astype(sum_type(x))


def spmv(values, indptr, columns, x):
    parts = wide(values), columns.astype(np.int64), indptr.astype(np.int64)
    matrix = scipy.sparse.csr_array(parts, shape=(len(indptr) - 1, len(x)))
    return (matrix @ wide(x)).astype(sum_type(x))


def one_based(x, indices):
    return np.pad(x, (1, 0))[indices]


def split(x, mask):
    return np.concatenate([x[mask != 0], x[mask == 0]])


def positions(mask):
    return np.flatnonzero(mask).astype(np.int32)


def sort(x, descending=False, k=None):
    """Ranks floats by sign and then by bits, which tells the zeros and the NaNs apart."""
    keys = x.view(f"i{x.itemsize}")
    if x.dtype.kind == "f":
        keys = np.where(keys < 0, keys ^ np.iinfo(keys.dtype).max, keys)
    order = np.argsort(~keys if descending else keys, kind="stable")[..., :k].astype(np.int32)
    return np.take_along_axis(x, order, -1), order


def limits(x):
    return np.array([x.min(), x.max()] if len(x) else [0, 0], x.dtype)


def histogram(x, bins):
    lowest, highest = limits(x).astype(np.float64)
    edges = lowest + np.arange(1, bins) * (highest - lowest) / bins
    return np.bincount(np.searchsorted(edges, x, "right"), minlength=bins).astype(np.int32)


def lower_inverse(x, dtype):
    """The column sweep, with every step rounded to `dtype`."""
    x, m = x.astype(dtype), x.shape[-1]
    b = np.broadcast_to(np.eye(m, dtype=dtype), x.shape).copy()
    for k in range(m - 1, 0, -1):
        b[..., :k] -= x[..., None, k, :k] * b[..., k : k + 1]
    return b


def upper_inverse(x):
    return lower_inverse(x[..., ::-1, ::-1], np.float32)[..., ::-1, ::-1]
