"""Every kind of state goes through the store, in bytes that depend only on its key."""

import hashlib
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import hashed
import mpi_jobs
from cuda_harness import GPU, use_harness
from environments import use_emulator
from tiny_drafter import VARIANTS, write_drafter
from tiny_folder import write_folder
from tiny_gemma4 import tiny_gemma4
from tiny_models import odd_model, tiny_model
from tiny_qwen3_5 import ODD, tiny_qwen3_5

SAMPLE = Path(__file__).parent / "kv-format-1"
TRUNK = hashed.text(300)
RUN = ["--raw", "-n20", "--ignore-eos", "--seed=1", "--json", "-t1"]


def objects(store):
    return {path.name: path.read_bytes() for path in store.glob("*/*")}


@pytest.fixture
def run(build, isotile, monkeypatch):
    """The reply, and the tokens that it did not compute."""
    use_emulator(monkeypatch, build)

    def run(folder, prompt, *flags):
        done = isotile("run", folder, *RUN, *flags, "--", prompt)
        assert "isotile-npu" not in done.stderr
        result = json.loads(done.stdout)
        return (result["token_ids"], result["logprobs"]), result["cached_tokens"]

    return run


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (odd_model("llama"), ["--kv-type=q8"]),
        (tiny_model("gpt2"), ["--weights=f32"]),
        (tiny_model("mistral", sliding_window=50), []),
        (tiny_model("gemma3_text", sliding_window=40), []),
        (odd_model("gpt_oss"), ["--kv-type=q8"]),
        (odd_model("deepseek_v32"), ["--kv-type=q8"]),
        (tiny_model("deepseek_v4"), []),
        (odd_model("deepseek_v4", compress_rate_hca=48, compress_rate_csa=3), ["--kv-type=q8"]),
        (tiny_model("gemma3_text", sliding_window=40), ["--device=ascend"]),
        (tiny_model("gpt_oss"), ["--device=ascend"]),
        (tiny_gemma4("odd"), ["--kv-type=q8"]),
        (tiny_gemma4("E4B"), ["--device=ascend"]),
        (tiny_qwen3_5(**ODD), ["--kv-type=q8"]),
        (tiny_qwen3_5(), ["--device=ascend"]),
    ],
    ids=lambda value: value.config["model_type"] if hasattr(value, "config") else "".join(value),
)
def test_a_new_process_goes_on_from_the_store(run, tmp_path, model, flags):
    folder, store = write_folder(model, tmp_path / "model"), f"--kv-store={tmp_path / 'kv'}"
    expected, n_cached = run(folder, TRUNK, *flags, store)
    assert n_cached == 0
    assert run(folder, TRUNK, *flags, store) == (expected, 288)
    run(folder, TRUNK[:200] + "x" * 50, *flags, store)
    branch = TRUNK[:200] + "x" * 90
    reply, n_cached = run(folder, branch, *flags, store)
    assert n_cached > 0 and reply == run(folder, branch, *flags)[0]


@pytest.mark.parametrize("model_type", ["gemma3_text", "deepseek_v4"])
def test_a_gpu_and_a_cpu_share_a_store(build, monkeypatch, run, tmp_path, model_type):
    use_harness(build, monkeypatch)
    folder = write_folder(tiny_model(model_type), tmp_path / "model")
    for writer, reader in [[GPU, "--device=cpu"], ["--device=cpu", GPU]]:
        flags = ["--weights=q8_0", f"--kv-store={tmp_path / writer}"]
        expected, _ = run(folder, TRUNK, *flags, writer)
        assert run(folder, TRUNK, *flags, reader) == (expected, 288)


@pytest.mark.parametrize("model_type", ["gemma3_text", "deepseek_v4"])
def test_equal_names_have_equal_bytes(isotile, tmp_path, model_type):
    """The second engine's pages have had other tokens before, and it replays windows."""
    folder, source = write_folder(odd_model(model_type), tmp_path / "model"), tmp_path / "in"
    results = []
    for prompts, flags in [
        ([TRUNK], ["--isa=scalar"]),
        ([TRUNK[::-1], TRUNK[:250] + "x" * 50, TRUNK], ["--prefill-chunk=37", "--draft-tokens=3"]),
    ]:
        store, settings = tmp_path / f"kv{len(results)}", {"seed": 1, "max_tokens": 40}
        source.write_text("".join(json.dumps({"prompt": p, **settings}) + "\n" for p in prompts))
        flags += ["--max-streams=1", "--context=352", f"--kv-store={store}"]
        isotile("batch", folder, "-i", source, "-o", f"{store}.out", *flags)
        results.append(objects(store))
    common = results[0].keys() & results[1].keys()
    assert {name.split(".")[1] for name in common} == {"kv", "window"} and len(common) >= 10
    assert all(results[0][name] == results[1][name] for name in common)


def test_a_sequence_may_start_loading_with_a_token_on_its_way(isotile, tmp_path):
    """The scored request holds copies of cached pages, so once preempted it fits again at once."""
    folder = write_folder(tiny_model("gemma3_text", sliding_window=40), tmp_path / "model")
    tokens = hashed.octets("loading", (257,)).tolist()
    requests = [
        {"prompt": tokens, "max_tokens": 1},
        {"prompt": [*tokens[:192], 7], "max_tokens": 300},
        {"prompt": tokens, "max_tokens": 240, "echo": True},
        *({"prompt": [*tokens[:n], 3, 4], "max_tokens": 5} for n in range(192, 31, -32)),
    ]
    usual, source = {"seed": 1, "ignore_eos": True, "logprobs": 0}, tmp_path / "in"
    source.write_text("".join(json.dumps(usual | request) + "\n" for request in requests))

    def choices(name, *flags):
        flags += ("-t1", "--draft=none", "--context=512", "--prefill-chunk=64", "--max-streams=2")
        isotile("batch", folder, "-i", source, "-o", tmp_path / name, *flags)
        lines = (tmp_path / name).read_text().splitlines()
        return [json.loads(line)["response"]["body"]["choices"] for line in lines]

    expected = choices("plain", "--no-prefix-cache")
    for size in ["600K", "625K", "650K"]:
        store = f"--kv-store={tmp_path / 'kv' / size}"
        assert choices(size, f"--kv-memory={size}", store) == expected


@pytest.mark.parametrize("kind", ["itself", "dspark"])
def test_a_drafter_finds_its_own_pages(isotile, run, tmp_path, kind):
    folder = drafter = write_folder(tiny_model(num_hidden_layers=3), tmp_path / "model")
    if kind == "dspark":
        layout, settings = next(iter(VARIANTS.values()))
        (drafter := tmp_path / "drafter").mkdir()
        write_drafter(folder, drafter, layout, None, **settings)
    words = ["run", folder, *RUN, f"--kv-store={tmp_path / 'kv'}", f"--draft={drafter}"]
    first, second = (
        json.loads(isotile(*words, "--draft-tokens=2", "--", TRUNK).stdout) for _ in "12"
    )
    assert sum(".draft-" in name for name in objects(tmp_path / "kv")) >= 9
    assert second["cached_tokens"] == 288 and second["speculation"] == first["speculation"]
    assert (second["token_ids"], second["logprobs"]) == run(folder, TRUNK)[0]


def test_any_number_of_ranks_shares_a_store(build, isotile, tmp_path):
    folder, source = write_folder(tiny_model("gpt_oss"), tmp_path / "model"), tmp_path / "in"
    lines = [{"prompt": letter + TRUNK[:150], "seed": 1, "logprobs": 1} for letter in "abcdef"]
    source.write_text("".join(json.dumps(line) + "\n" for line in lines))
    results = []
    for n_ranks in [3, 2, 1]:
        target = tmp_path / f"out{n_ranks}"
        words = ["batch", folder, "-i", source, "-o", target, f"--kv-store={tmp_path / 'kv'}"]
        mpi_jobs.run(build, n_ranks, [build / "isotile", *words], env={"ISOTILE_CACHE": tmp_path})
        bodies = [json.loads(line)["response"]["body"] for line in target.read_text().splitlines()]
        cached = {body["usage"]["prompt_tokens_details"]["cached_tokens"] for body in bodies}
        assert cached == {128 if results else 0}
        results.append([body["choices"] for body in bodies])
    assert results[0] == results[1] == results[2]


def test_verify_has_rows_for_a_store(isotile, model, tmp_path):
    report = json.loads(isotile("verify", model, "--json", f"--kv-store={tmp_path}").stdout)
    writing, reading = (row for row in report["axes"] if row["axis"] == "KV store")
    assert report["same"] and reading["cached_tokens"] > writing["cached_tokens"]


# ---- The format ----


def sample_model(folder):
    sizes = {"num_hidden_layers": 2, "num_key_value_heads": 1, "head_dim": 8, "sliding_window": 9}
    types = ["sliding_attention", "full_attention"]
    return write_folder(tiny_model("gemma3_text", **sizes, layer_types=types), folder)


def test_the_sample_of_format_1_is_found(run, tmp_path):
    """Never replace these files. If this fails, what users have stored is lost to them."""
    folder, store = sample_model(tmp_path / "model"), shutil.copytree(SAMPLE, tmp_path / "kv")
    expected, _ = run(folder, TRUNK[:40])
    assert run(folder, TRUNK[:40], f"--kv-store={store}") == (expected, 32)
    assert objects(store) == objects(SAMPLE)


KINDS = {
    "q8": (tiny_model(num_hidden_layers=1, num_key_value_heads=1, head_dim=8), ["--kv-type=q8"]),
    "state": (tiny_qwen3_5(**ODD), []),
    "latent": (odd_model("deepseek_v32", num_hidden_layers=2), ["--kv-type=q8"]),
    "pooled": (odd_model("deepseek_v4"), []),
    "draft": (tiny_model(num_hidden_layers=1, num_key_value_heads=1, head_dim=8), ["--draft={}"]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_samples_of_other_kinds_are_found(run, tmp_path, kind):
    """Never replace these either."""
    (model, flags), sample = KINDS[kind], SAMPLE.with_name("kv-format-1-kinds") / kind
    folder = write_folder(model, tmp_path / "model")
    flags = [flag.format(folder) for flag in flags]
    store = shutil.copytree(sample, tmp_path / "kv")
    expected, _ = run(folder, TRUNK[:40], *flags)
    assert run(folder, TRUNK[:40], *flags, f"--kv-store={store}") == (expected, 32)
    assert objects(store) == objects(sample)


def test_objects_are_as_the_manual_says(serve, tmp_path):
    import torch

    from tiny_reference import load

    def fields(*values):
        return b"".join(struct.pack("<Q", len(value)) + value for value in values)

    folder, tokens = write_folder(odd_model("llama"), tmp_path / "model"), list(range(70))
    server = serve(f"--kv-store={tmp_path / 'kv'}", "--weights=f32", folder=folder)
    plan = {"prompt": tokens, "cache_salt": "tenant"}
    plan = server.fetch("POST", "/v1/completions", json.dumps(plan), {"Isotile-Relay": "plan"})
    stored = json.loads(server.fetch("POST", "/isotile/prefill", plan.data).text)
    reference = load(folder)
    with torch.no_grad():
        cache = reference(torch.tensor([tokens]), use_cache=True).past_key_values

    key = hashlib.sha256(fields(bytes.fromhex(stored["namespace"]), b"tenant")).digest()
    for at in [0, 32]:
        key = hashlib.sha256(key + struct.pack("<32I", *tokens[at : at + 32])).digest()
        data = Path(tmp_path, "kv", key.hex()[:2], key.hex() + ".kv").read_bytes()
        header = (b"ISOTILKV", 1, 128, len(data) - 128, 0, key, b"kv".ljust(32, b"\0"))
        assert struct.unpack_from("<8sIIQQ32s32s", data) == header
        assert hashlib.blake2b(data[:96] + data[128:], digest_size=32).digest() == data[96:128]
        parts = [part for layer in cache.layers for part in [layer.keys, layer.values]]
        expected = np.stack([part[0, :, at : at + 32].transpose(0, 1).numpy() for part in parts])
        assert np.allclose(np.frombuffer(data[128:], "<f4"), expected.ravel(), atol=1e-4)
    assert (stored["blocks"], stored["last_key"]) == (2, key.hex())
