"""`--device ascend` on the emulator, beside the CPU back end.

The checker is strict throughout, and the operators choose the order of their sums by shape.
"""

import collections
import json

import numpy as np
import pytest

from environments import use_emulator
from tiny_gemma4 import tiny_gemma4
from tiny_gguf import WEIGHT_TYPES, convert
from tiny_models import CLASSES, K_QUANT_SIZES, ODD_SIZES, tiny_model
from tiny_qwen3_5 import tiny_qwen3_5

NPU = "--device=ascend"
PROMPT = ["The harbour was", "--raw", "--ignore-eos"]
# Attention is in F16 on the device, and so are the products of quantised weights.
TOLERANCE = 5e-3


@pytest.fixture(autouse=True)
def emulator(build, monkeypatch):
    use_emulator(monkeypatch, build, sum_order="shape")


@pytest.fixture
def isotile(isotile):
    def without_findings(*args, **options):
        done = isotile(*args, **options)
        assert "isotile-npu" not in done.stderr
        return done

    return without_findings


@pytest.fixture
def check(assert_close, info, score):
    def check(path, *flags, tolerance=TOLERANCE, fallbacks=()):
        assert info(path, NPU, *flags)["cpu_fallbacks"] == list(fallbacks)
        logits = score(path, NPU, *flags)
        assert_close(logits, score(path, *flags), tolerance)
        assert score(path, NPU, *flags, "--prefill-chunk=23").tobytes() == logits.tobytes()

    return check


@pytest.mark.parametrize("model_type", CLASSES)
def test_each_architecture_agrees_with_the_cpu(check, write, model_type):
    window = {"sliding_window": 21} if model_type in ["mistral", "ministral"] else {}
    check(write(tiny_model(model_type, **window)))


@pytest.mark.parametrize(
    ("shape", "settings", "fallbacks"),
    [
        ("E2B", {}, "norm scale"),
        (
            "26B",
            {"top_k_experts": 12, "global_head_dim": 24},
            "norm kv_append attention scale route",
        ),
    ],
    ids=["E2B", "26B"],
)
def test_gemma4_agrees_with_the_cpu(check, write, shape, settings, fallbacks):
    """If the device cannot attend to one kind of layer, the whole cache is the host's."""
    check(write(tiny_gemma4(shape, **settings)), fallbacks=fallbacks.split())


@pytest.mark.parametrize("kind", WEIGHT_TYPES)
def test_each_weight_type_agrees_with_the_cpu(check, write, kind):
    """The CPU rounds activations to 8 bits for quantised weights, which is most of the error."""
    model = tiny_model(**(K_QUANT_SIZES if kind.endswith(("_K", "_XS")) else {}))
    check(write(convert(model).encode(kind, random=True)), tolerance=0.06)


@pytest.mark.parametrize("weights", ["q8_0", "q4_0"])
def test_a_row_may_be_a_single_block(check, write, weights):
    model = tiny_model(hidden_size=32, num_attention_heads=2)
    check(write(model), "--weights", weights, tolerance=0.06)


@pytest.mark.parametrize("scales", ["co-located", "separate"])
def test_fp8_weights_agree_with_the_cpu(check, write, scales):
    check(write(tiny_model(intermediate_size=200)), "--weights", "fp8", "--fp8-scales", scales)


def test_recurrent_layers_and_partial_rope_fall_back(check, write):
    check(write(tiny_qwen3_5()), fallbacks=["rope", "delta"])


def test_attention_falls_back_for_a_cache_in_f32(check, write):
    check(
        write(tiny_model()), "--kv-type=f32", tolerance=1e-4, fallbacks=["kv_append", "attention"]
    )


def test_attention_falls_back_for_an_odd_head_size(check, write):
    model = tiny_model("qwen3", **ODD_SIZES, attention_bias=True)
    check(write(model), fallbacks=["kv_append", "attention"])


@pytest.mark.parametrize(
    ("missing", "fallbacks"),
    [
        ("aclnnRmsNorm", ["norm"]),
        ("aclnnRotaryPositionEmbedding", ["rope"]),
        ("aclnnTopk", ["sample"]),
        ("aclnnCos,aclnnClampMin", ["rope_table", "feed"]),
        ("aclmdlRICaptureBegin", []),
    ],
)
def test_an_older_release_gives_the_same_reply(info, monkeypatch, run, write, missing, fallbacks):
    path, request = write(tiny_model()), [*PROMPT, "-n12", "--seed=3"]
    expected = run(path, *request, NPU)
    monkeypatch.setenv("ISOTILE_ASCEND_WITHOUT", missing)
    assert sorted(info(path, NPU)["cpu_fallbacks"]) == sorted(fallbacks)
    result = run(path, *request, NPU)
    assert result["token_ids"] == expected["token_ids"]
    assert (result["fingerprint"] == expected["fingerprint"]) == (not fallbacks)


@pytest.mark.parametrize(
    "settings",
    [
        ["--temperature=0"],
        ["--temperature=1.5"],
        ["--top-k=7"],
        ["--top-p=0.6"],
        ["--min-p=0.2"],
        ["--temperature=0.7", "--top-k=40", "--top-p=0.9", "--min-p=0.02"],
        ["--repetition-penalty=1.4", "--presence-penalty=0.5", "--frequency-penalty=0.3"],
        ["--regex=[a-f]{30}[0-9]{30}"],
    ],
    ids=" ".join,
)
def test_the_sampler_picks_what_the_cpu_picks_from_its_logits(monkeypatch, run, write, settings):
    path, request = write(tiny_model()), [*PROMPT, "-n40", f"--seed={2**52 + 9}", *settings, NPU]
    result = run(path, *request)
    monkeypatch.setenv("ISOTILE_ASCEND_WITHOUT", "aclnnTopk")
    expected = run(path, *request)
    assert result["token_ids"] == expected["token_ids"]
    assert result["logits"].tobytes() == expected["logits"].tobytes()
    np.testing.assert_allclose(result["logprobs"], expected["logprobs"], atol=1e-5)


@pytest.mark.parametrize("weights", ["bf16", "q4_0"])
def test_bits_do_not_depend_on_batches_chunks_or_the_cache(isotile, write, weights):
    isotile("verify", write(tiny_model()), NPU, "--weights", weights)


def test_decoding_gives_the_bits_of_prefill(run, score, text, write):
    """Across position 128, where a row's attention becomes longer."""
    model = tiny_model(vocab_size=127)
    model.adds_bos = False
    path = write(model)
    result = run(path, text[:120], "--raw", "-n20", "--seed=1", NPU)
    whole = text[:120] + bytes(result["token_ids"][:-1]).decode()
    assert score(path, NPU, text=whole)[119:].tobytes() == result["logits"].tobytes()


def test_a_decoding_step_is_a_replay_and_one_wait(isotile, tmp_path, write):
    path, trace = write(tiny_model()), tmp_path / "timeline.json"

    def count_calls(n_tokens):
        env = {"ISOTILE_NPU_TRACE": str(trace)}
        isotile("run", path, *PROMPT, "-n", n_tokens, "--seed=1", NPU, env=env)
        events = json.loads(trace.read_text())
        events = events["traceEvents"] if isinstance(events, dict) else events
        return collections.Counter(event["name"] for event in events)

    further = count_calls(50) - count_calls(20)
    assert sum(n for name, n in further.items() if "Synchronize" in name) == 30
    assert further["aclmdlRIExecuteAsync"] >= 30


def test_a_real_model_chats_and_keeps_its_perplexity(info, isotile, smollm):
    assert info(smollm, NPU)["cpu_fallbacks"] == []
    flags = [NPU, "--temperature=0", "-n12"]
    assert (
        "Paris" in isotile("chat", smollm, *flags, stdin="What is the capital of France?\n").stdout
    )
    text = (
        "The river rises in the hills to the north of the town, and for most of the year it is "
        "shallow enough to cross on foot. In spring the melting snow fills it to the top of its "
        "banks, and the farmers move their sheep to the higher fields until the water has fallen."
    )
    on_npu, on_cpu = [
        json.loads(isotile("score", smollm, "-", "--json", *device, stdin=text).stdout)[
            "perplexity"
        ]
        for device in [[NPU], []]
    ]
    assert on_npu == pytest.approx(on_cpu, rel=0.01)


def test_the_devices_are_listed_and_each_can_be_chosen(info, monkeypatch, refused, run, write):
    monkeypatch.setenv("ISOTILE_NPU_COUNT", "3")
    assert info()["devices"] == ["cpu", "ascend:0", "ascend:1", "ascend:2"]
    path, request = write(tiny_model()), [*PROMPT, "-n4", "--seed=1"]
    first, last, cpu = [
        run(path, *request, "--device", name) for name in ["ascend", "ascend:2", "cpu"]
    ]
    assert first["logits"].tobytes() == last["logits"].tobytes()
    assert first["fingerprint"] == last["fingerprint"] != cpu["fingerprint"]
    refused(path, "ascend:3", "only 3", flags=["--device=ascend:3"])


def test_without_the_libraries_the_error_says_what_was_tried(
    info, monkeypatch, refused, tmp_path, write
):
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(tmp_path))
    for name in ["ASCEND_HOME_PATH", "LD_LIBRARY_PATH"]:
        monkeypatch.delenv(name, raising=False)
    if len(info()["devices"]) > 1:
        pytest.skip("CANN is installed on this machine")
    words = ["set_env.sh", tmp_path / "lib64/libascendcl.so", "library path", "/usr/local/Ascend"]
    refused(write(tiny_model()), *words, flags=[NPU])


def test_a_missing_product_is_refused(monkeypatch, refused, write):
    monkeypatch.setenv("ISOTILE_ASCEND_WITHOUT", "aclnnMm")
    refused(write(tiny_model()), "matmul", "aclnnMm", flags=[NPU])


def test_a_device_that_is_too_small_is_an_error(monkeypatch, refused, smollm):
    monkeypatch.setenv("ISOTILE_NPU_MEMORY", "64M")
    refused(smollm, "memory", flags=[NPU])


@pytest.mark.parametrize(
    ("sizes", "n_tokens"),
    [({"intermediate_size": 8192}, 2048), ({"max_position_embeddings": 9000}, 8500)],
    ids=["wide", "long"],
)
def test_the_memory_that_info_gives_is_enough(info, isotile, monkeypatch, write, sizes, n_tokens):
    settings = {"max_position_embeddings": 2100, "num_hidden_layers": 1, **sizes}
    path, flags = write(tiny_model(**settings)), [NPU, "--prefill-chunk=4096", "--weights=bf16"]
    monkeypatch.setenv("ISOTILE_NPU_MEMORY", str(info(path, *flags)["memory_bytes"] + (8 << 20)))
    isotile("bench", path, *flags, "--prefill", n_tokens, "--decode=2", "--repeat=1")


def test_a_cache_on_the_host_takes_none_of_the_device_s_memory(monkeypatch, run, write):
    monkeypatch.setenv("ISOTILE_NPU_MEMORY", "100M")
    result = run(write(tiny_model()), *PROMPT, "-n2", NPU, "--kv-type=f32", "--kv-memory=200M")
    assert len(result["token_ids"]) == 2
