"""The emulator's FusedInferAttentionScoreV2, against NumPy. Arrays here are BSND."""

import numpy as np
import pytest

import acl

NAME = "FusedInferAttentionScoreV2"
TOLERANCE = {"FLOAT16": 2e-3, "BF16": 2e-2}
SCALE = 0.25
ORDERS = {
    "BSND": lambda a: a,
    "BNSD": lambda a: a.transpose(0, 2, 1, 3),
    "BSH": lambda a: a.reshape(*a.shape[:2], a.shape[2] * a.shape[3]),
}


def operands(batch, n_queries, n_keys, heads=4, kv_heads=2, size=16, dtype="FLOAT16"):
    shapes = [(batch, n_queries, heads, size), *[(batch, n_keys, kv_heads, size)] * 2]
    return [acl.normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def reference(q, k, v, hidden=False, pse=0):
    k, v = (np.repeat(a, q.shape[2] // a.shape[2], axis=2) for a in (k, v))
    scores = np.einsum("bqnd,bknd->bnqk", q, k) * SCALE + pse
    weights = np.where(hidden, 0, np.exp(scores))
    mass = weights.sum(-1, keepdims=True)
    with np.errstate(divide="ignore"):
        return np.einsum("bnqk,bknd->bqnd", weights / np.where(mass, mass, 1), v), np.log(mass)


def arguments(npu, q, k, v, order="BSND", dtype="FLOAT16", layout="dense", **changes):
    """By their names in the prototype. Arrays among the changes are uploaded as they are."""
    inner, outer = ORDERS[order.split("_")[0]], ORDERS[order.split("_")[-1]]
    given = {
        "query": npu.tensor(inner(q), dtype, layout),
        "key": [npu.tensor(inner(k), dtype, layout)],
        "value": [npu.tensor(inner(v), dtype, layout)],
        "attentionOut": npu.empty(outer(np.empty(q.shape[:3] + v.shape[3:])).shape, dtype, layout),
        "softmaxLse": npu.empty((q.shape[0], q.shape[2], q.shape[1], 1), "FLOAT", layout),
        "softmaxLseFlag": True,
        "numHeads": q.shape[2],
        "numKeyValueHeads": k.shape[2],
        "scaleValue": SCALE,
        "preTokens": 2**63 - 1,
        "nextTokens": 2**63 - 1,
        "inputLayout": order,
    }
    for name, value in changes.items():
        is_array = isinstance(value, np.ndarray)
        given[name] = npu.tensor(value, layout=layout) if is_array else value
    return {
        name: given.get(name, 0 if kind in acl.PLAIN else None)
        for kind, name in acl.prototypes()[NAME]
    }


def check(npu, expected, given):
    npu.run(NAME, *given.values())
    out, arrange = given["attentionOut"], ORDERS[given["inputLayout"].split("_")[-1]]
    np.testing.assert_allclose(out.read(), arrange(expected[0]), atol=TOLERANCE[out.dtype])
    np.testing.assert_allclose(given["softmaxLse"].read(), expected[1], atol=1e-5)


@pytest.mark.parametrize("layout", acl.LAYOUTS)
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("order", [*ORDERS, "BNSD_BSND"])
def test_layouts_and_groups_of_heads(npu, order, dtype, layout):
    for shape in [(2, 3, 37, 6, 2, 80), (1, 1, 1, 1, 1, 5), (1, 2, 70, 11, 1, 16), (1, 2, 0)]:
        qkv = operands(*shape, dtype=dtype)
        check(npu, reference(*qkv), arguments(npu, *qkv, order, dtype, layout))


def test_values_may_have_their_own_size_and_kv_heads_default_to_heads(npu):
    q, k, v = operands(1, 2, 9, 2, 2, 40)
    v = v[..., :24]
    check(npu, reference(q, k, v), arguments(npu, q, k, v, numKeyValueHeads=0))


@pytest.mark.parametrize("layout", acl.LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 4, 5, 40), (1, 1, 8, 48)])
def test_pse_is_added_and_hides_keys_with_minus_infinity(npu, shape, layout):
    q, k, v = operands(2, 5, 40)
    pse = acl.normal(shape, "FLOAT16", 3).astype(np.float16)
    pse[pse < -0.3] = pse[:, 0, 1] = pse[..., 7] = -np.inf
    pse = np.broadcast_to(pse, (shape[0], 4, *shape[2:]))
    expected = reference(q, k, v, pse=pse[..., :5, :40])
    k[:, 7] = v[:, 7] = np.nan
    check(npu, expected, arguments(npu, q, k, v, layout=layout, pseShift=pse))


@pytest.mark.parametrize("layout", acl.LAYOUTS)
@pytest.mark.parametrize(
    ("n_queries", "shape", "as_scores"),
    [
        (3, (3, 20), (1, 1, 3, 20)),
        (1, (2, 20), (2, 1, 1, 20)),
        (3, (2, 3, 20), (2, 1, 3, 20)),
        (3, (1, 1, 4, 32), (1, 1, 4, 32)),
    ],
)
def test_mask_hides_keys(npu, n_queries, shape, as_scores, layout):
    qkv = operands(2, n_queries, 20)
    mask = (acl.normal(shape, "FLOAT16", 3) > 0).astype(np.uint8) * 5
    expected = reference(*qkv, mask.reshape(as_scores)[..., :n_queries, :20])
    check(npu, expected, arguments(npu, *qkv, layout=layout, attenMask=mask))


@pytest.mark.parametrize(
    ("mode", "before", "after", "from_end"),
    [(0, 2, -1, False), (1, 99, 99, False), (2, 99, 0, False), (3, 99, 0, True), (4, 2, -1, True)],
)
def test_sparse_modes_with_sequence_lengths(npu, mode, before, after, from_end):
    qkv = operands(3, 6, 11)
    lengths = {"actualSeqLengths": [6, 4, 5], "actualSeqLengthsKv": [11, 9, 3]}
    n_queries, n_keys = (np.reshape(n, (3, 1, 1, 1)) for n in lengths.values())
    i, j = np.arange(6)[:, None], np.arange(11)
    own = i + from_end * (n_keys - n_queries)
    hidden = (j < own - before) | (j > own + after) | (i >= n_queries) | (j >= n_keys)
    mask = np.zeros((6, 11), bool) if mode < 2 else ~np.tri(2048, dtype=bool)
    options = {"sparseMode": mode, "preTokens": 2, "nextTokens": -1, "attenMask": mask}
    check(npu, reference(*qkv, hidden), arguments(npu, *qkv, **lengths, **options))


def test_token_limits_need_a_mask_and_several_queries(npu):
    for n_queries, mask in (3, None), (1, np.zeros((1, 9), bool)):
        qkv = operands(1, n_queries, 9)
        given = arguments(npu, *qkv, preTokens=0, nextTokens=0, attenMask=mask)
        check(npu, reference(*qkv), given)


def paged(npu, q, k, v, block_size, blocks="BSH", layout="dense", **changes):
    """Returns the arguments, without a table, and the table."""
    n_blocks = k.shape[0] * k.shape[1] // block_size
    table = np.random.default_rng(0).permutation(n_blocks).astype(np.int32)
    for name, a in ("key", k), ("value", v):
        pool = a.reshape(n_blocks, block_size, *a.shape[2:])[np.argsort(table)]
        changes[name] = [npu.tensor(ORDERS[blocks](pool), "FLOAT16", layout)]
    given = arguments(npu, q, k, v, "BSH", layout=layout, blockSize=block_size, **changes)
    return given, table.reshape(len(k), -1)


@pytest.mark.parametrize("layout", acl.LAYOUTS)
@pytest.mark.parametrize("blocks", ["BSH", "BNSD"])
@pytest.mark.parametrize(("n_queries", "block_size"), [(1, 32), (3, 128)])
def test_paging(npu, n_queries, block_size, blocks, layout):
    qkv, lengths = operands(3, n_queries, 256), [256, 129, 0]
    given, table = paged(npu, *qkv, block_size, blocks, layout, actualSeqLengthsKv=lengths)
    expected = reference(*qkv, np.arange(256) >= np.reshape(lengths, (3, 1, 1, 1)))
    check(npu, expected, given | {"blockTable": npu.tensor(table, layout=layout)})


def test_masked_keys_rows_and_blocks_are_never_read(npu):
    q, k, v = operands(4, 1, 128, 9, 3, 64)
    mask = np.ones((4, 1, 1, 128), bool)
    mask[0, ..., :45] = mask[1, ..., 70:] = mask[3, ..., 33] = False
    expected = reference(q, k, v, mask)
    q[2] = k[mask[:, 0, 0]] = v[mask[:, 0, 0]] = np.nan
    given, table = paged(npu, q, k, v, 32, attenMask=mask, actualSeqLengthsKv=[128])
    table[mask.reshape(4, 4, 32).all(-1)] = -1
    check(npu, expected, given | {"blockTable": npu.tensor(table)})


@pytest.mark.parametrize("block", [-1, 4])
def test_block_out_of_range_is_a_device_fault(npu, block):
    given, table = paged(npu, *operands(2, 1, 32), 16, actualSeqLengthsKv=[32])
    table[1, 1] = block
    with pytest.raises(acl.AclError, match=f"row 1 of blockTable names block {block}") as raised:
        npu.run(NAME, *(given | {"blockTable": npu.tensor(table)}).values())
    assert raised.value.code == acl.DEVICE_FAULT


def test_output_may_be_the_values(npu):
    qkv = operands(1, 8, 8, 2, 2)
    given = arguments(npu, *qkv)
    check(npu, reference(*qkv), given | {"attentionOut": given["value"][0]})


def test_bad_arguments_are_named(npu):
    def f(*shape, dtype="FLOAT16"):
        return npu.empty(shape, dtype)

    plain = arguments(npu, *operands(2, 3, 8))
    pages, table = paged(npu, *operands(2, 1, 32), 16, actualSeqLengthsKv=[32])
    pages["blockTable"] = npu.tensor(table)
    for good, changes, message in [
        (plain, {"inputLayout": "TND"}, '"TND" is not emulated'),
        (plain, {"keyAntiquantScale": f(1)}, "keyAntiquantScale is not emulated"),
        (plain, {"actualSharedPrefixLen": [1]}, "actualSharedPrefixLen is not emulated"),
        (plain, {"key": plain["key"] * 2}, "key is a list of 2"),
        (plain, {"query": f(2, 3, 4, 16, dtype="FLOAT")}, "query is FLOAT "),
        (plain, {"value": [f(2, 8, 2, 16, dtype="BF16")]}, "value is BF16"),
        (plain, {"numHeads": 0}, "numHeads is 0"),
        (plain, {"numKeyValueHeads": 3}, "multiple of numKeyValueHeads"),
        (plain, {"numHeads": 2}, "must hold 2 heads"),
        (plain, {"key": [f(2, 8, 2, 32)]}, "key, as BSND"),
        (plain, {"value": [f(2, 7, 2, 16)]}, "value, as BSND"),
        (plain, {"attentionOut": f(1, 3, 4, 16)}, "attentionOut, as BSND"),
        (plain, {"softmaxLse": f(1, dtype="FLOAT")}, "softmaxLse has shape"),
        (plain, {"pseShift": f(2, 4, 3, 7)}, "pseShift has shape"),
        (plain, {"attenMask": f(2, 8, dtype="BOOL")}, "attenMask has shape"),
        (plain, {"attenMask": f(3, 8)}, "attenMask is FLOAT16"),
        (plain, {"sparseMode": 1}, "needs an attenMask"),
        (plain, {"sparseMode": 3, "attenMask": f(3, 8, dtype="BOOL")}, "2048"),
        (plain, {"sparseMode": 5}, "sparseMode 5 is not emulated"),
        (plain, {"innerPrecise": 4}, "innerPrecise is 4"),
        (plain, {"actualSeqLengths": [3, 4]}, r"actualSeqLengths\[1\] is 4"),
        (plain, {"actualSeqLengthsKv": [-1]}, r"actualSeqLengthsKv\[0\] is -1"),
        (pages, {"actualSeqLengthsKv": None}, "needs actualSeqLengthsKv"),
        (pages, {"actualSeqLengthsKv": [33]}, "from 0 to 32"),
        (pages, {"blockSize": 8}, "multiple of 16"),
        (pages, {"blockSize": 32}, "blocks of key hold 16"),
        (pages, {"blockTable": f(1, 2, dtype="INT32")}, "blockTable has shape"),
        (pages, {"attenMask": f(2, 31, dtype="BOOL")}, "at least 32"),
    ]:
        with pytest.raises(acl.AclError, match=message) as raised:
            npu.run(NAME, *(good | changes).values())
        assert raised.value.code == acl.INVALID
