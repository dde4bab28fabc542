"""What the bits of the emulator's heavy operators may depend on.

The emulator reads its settings once, so this file is also a program. It runs each operator on the
same first row in batches of several kinds, and saves the results for that row.
"""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest

import acl

N_ROWS = 16
OTHER_SIZES = (1, 7, 35)


@functools.cache
def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float16).astype(np.float32)


def cancelling(w):
    """A 16-bit output hides the order of a sum, unless most of that sum cancels."""
    return np.concatenate([w, -w])


def mm(npu, x, dtype, layout="reversed"):
    out = npu.empty((len(x), 53))
    npu.run("Mm", npu.tensor(x, dtype), npu.tensor(normal(256, 53), dtype, layout), out, 0)
    return out


def quantised(npu, x, codes, layout="reversed"):
    w = npu.tensor(cancelling((normal(256, 53) * 3).clip(-7, 7).round()), codes, layout)
    scale = npu.tensor(np.tile(normal(8, 53), (2, 1)), "FLOAT16", layout)
    rows, y = npu.tensor(np.tile(x, 2), "FLOAT16"), npu.empty((len(x), 53), "FLOAT16")
    npu.run("WeightQuantBatchMatmulV2", rows, w, scale, *[None] * 4, 32, y)
    return y


def attention(npu, x, n_keys=128):
    def for_all(a):
        padded = np.pad(a, [(0, n_keys - len(a)), (0, 0)], constant_values=np.nan)
        return [npu.tensor(np.broadcast_to(padded, (len(x), *padded.shape)), "FLOAT16")]

    given = {
        "query": npu.tensor(x[:, None], "FLOAT16"),
        "key": for_all(np.tile(normal(60, 64), (2, 1))),
        "value": for_all(cancelling(1024 * normal(61, 64)[1:])),
        "attenMask": npu.tensor(np.arange(n_keys)[None] >= 120),
        "attentionOut": npu.empty((len(x), 1, 256), "FLOAT16"),
        "numHeads": 4,
        "numKeyValueHeads": 1,
        "scaleValue": 0.1,
    }
    name = "FusedInferAttentionScoreV2"
    npu.run(name, *(given.get(n, 0 if t in acl.PLAIN else None) for t, n in acl.prototypes()[name]))
    return given["attentionOut"]


def convolution(npu, x):
    out, w = npu.empty((len(x), 3, 13)), npu.tensor(normal(3, 16, 4))
    npu.run(
        "Convolution", npu.tensor(x.reshape(-1, 16, 16)), w, None, [1], [0], [1], 0, [0], 1, out, 0
    )
    return out


def average(npu, x):
    out, images = npu.empty((len(x), 1, 5, 5)), npu.tensor(x.reshape(-1, 1, 16, 16) / 3)
    npu.run("AvgPool2d", images, [12], [1], [0], False, True, 0, 0, out)
    return out


def solve(npu, x):
    out, a = npu.empty((len(x), 128, 2)), npu.tensor(normal(128, 128) / 16)
    copy = npu.empty((len(x), 128, 128))
    npu.run("TriangularSolve", npu.tensor(x.reshape(out.shape)), a, False, False, True, out, copy)
    return out


def cross_entropy(npu, x):
    out, labels = npu.empty(x.shape), npu.tensor(np.zeros(256), "FLOAT")
    npu.run("SoftmaxCrossEntropyWithLogits", npu.tensor(x), labels, npu.empty((len(x),)), out)
    return out


def group_norm(npu, x):
    out, mean, rstd = npu.empty(x.shape), npu.empty((len(x), 2)), npu.empty((len(x), 2))
    npu.run("GroupNorm", npu.tensor(x / 3), None, None, len(x), 256, 1, 2, 0.0, out, mean, rstd)
    return out


PRODUCTS = {t: functools.partial(mm, dtype=t) for t in ("FLOAT", "FLOAT16", "BF16")}
PRODUCTS |= {t: functools.partial(quantised, codes=t) for t in ("INT8", "INT4")}
CASES = PRODUCTS | {
    f.__name__: f for f in (attention, convolution, average, solve, cross_entropy, group_norm)
}


def measure(npu):
    rows, results = normal(max(OTHER_SIZES), 256), {}
    among_garbage = np.full((N_ROWS, 256), np.nan, np.float32)
    among_garbage[::2], among_garbage[1], among_garbage[11] = 1e-41, np.inf, rows[0]
    for name, case in CASES.items():
        for n in N_ROWS, *OTHER_SIZES:
            results[f"{name} {n}"] = case(npu, rows[:n]).read()[0]
        results[f"{name} moved"] = case(npu, among_garbage).read()[11]
        if name in PRODUCTS:
            results[f"{name} strided"] = case(npu, rows[:N_ROWS], layout="gaps").read()[0]
        npu.free_all()
    for n in N_ROWS, *OTHER_SIZES:
        out = npu.empty((n, 53))
        npu.run("Mm", npu.tensor(rows[:n], "FLOAT"), npu.tensor(normal(256, 53), "FLOAT"), out, 0)
        results[f"by strips {n}"] = out.read()[0]
    results["attention longer"] = attention(npu, rows[:N_ROWS], n_keys=256).read()[0]
    return results


@pytest.fixture(scope="module")
def results(build, tmp_path_factory):
    @functools.cache
    def run(order, **settings):
        path = tmp_path_factory.mktemp("bits") / "results.npz"
        env = {f"ISOTILE_NPU_{k.upper()}": v for k, v in {"sum_order": order, **settings}.items()}
        env = os.environ | env | {"PYTHONPATH": os.path.dirname(acl.__file__)}
        subprocess.run([sys.executable, __file__, build, path], env=env, check=True)
        with np.load(path) as saved:
            return dict(saved)

    return run


def differs(results, name, other):
    return results[f"{name} {N_ROWS}"].tobytes() != results[f"{name} {other}"].tobytes()


@pytest.mark.parametrize("name", CASES)
def test_batch_size_matters_only_when_sums_go_by_shape(results, name):
    assert not any(differs(results("ascending"), name, n) for n in OTHER_SIZES)
    assert any(differs(results("shape"), name, n) for n in OTHER_SIZES)


def test_masked_length_matters_only_when_sums_go_by_shape(results):
    assert not differs(results("ascending"), "attention", "longer")
    assert differs(results("shape"), "attention", "longer")


@pytest.mark.parametrize("order", ["ascending", "shape"])
def test_place_other_rows_and_strides_never_matter(results, order):
    assert not [name for name in CASES if differs(results(order), name, "moved")]
    assert not [name for name in PRODUCTS if differs(results(order), name, "strided")]
    for n in N_ROWS, *OTHER_SIZES:
        assert results(order)[f"by strips {n}"].tobytes() == results(order)[f"FLOAT {n}"].tobytes()


@pytest.mark.parametrize("order", ["ascending", "shape"])
def test_threads_and_instruction_set_never_matter(results, order):
    for key, values in results(order, threads="3", isa="scalar").items():
        assert values.tobytes() == results(order)[key].tobytes(), key


def test_orders_differ_only_by_rounding(results):
    for key, values in results("shape").items():
        np.testing.assert_allclose(values, results("ascending")[key], atol=2e-4, err_msg=key)


def test_product_is_one_ascending_chain(results):
    x, w = normal(max(OTHER_SIZES), 256)[0], normal(256, 53)  # their products are exact
    expected = np.cumsum(x[:, None] * w, axis=0, dtype=np.float32)[-1]
    assert results("ascending")["FLOAT16 1"].tobytes() == expected.tobytes()


if __name__ == "__main__":
    np.savez(sys.argv[2], **measure(acl.load(sys.argv[1])))
