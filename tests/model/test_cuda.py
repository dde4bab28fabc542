"""`--device cuda` on the host harness, beside the CPU back end."""

import json
import shutil
import subprocess

import pytest

from cuda_harness import GPU, require_cuda, use_harness
from tiny_gemma4 import tiny_gemma4
from tiny_gguf import WEIGHT_TYPES, convert
from tiny_models import CLASSES, K_QUANT_SIZES, SPARSE_CLASSES, odd_model, tiny_model
from tiny_quantised import block_fp8, mxfp4
from tiny_qwen3_5 import ODD, SPARSE, tiny_qwen3_5

PROMPT = ["The harbour was", "--raw", "--ignore-eos"]


@pytest.fixture(autouse=True)
def harness(build, monkeypatch):
    use_harness(build, monkeypatch)


@pytest.fixture
def check_bits(info, score):
    def check_bits(path, *flags, **options):
        assert info(path, GPU, *flags)["cpu_fallbacks"] == []
        assert (
            score(path, GPU, *flags, **options).tobytes()
            == score(path, *flags, **options).tobytes()
        )

    return check_bits


@pytest.mark.parametrize("model_type", CLASSES)
def test_each_dense_architecture_has_the_cpus_logits(check_bits, text, write, model_type):
    window = {"sliding_window": 21} if model_type in ["mistral", "ministral"] else {}
    check_bits(write(tiny_model(model_type, **window)), "--weights=q8_0", text=text[:70])


@pytest.mark.thinned
@pytest.mark.parametrize("model_type", SPARSE_CLASSES)
@pytest.mark.parametrize(
    "flags",
    [["--weights=q8_0", "--prefill-chunk=40"], ["--weights=q4_0", "--kv-type=q8"]],
    ids=["q8_0", "q4_0"],
)
def test_each_sparse_architecture_has_the_cpus_logits(check_bits, write, model_type, flags):
    check_bits(write(odd_model(model_type)), *flags)


def test_gemma4_has_the_cpus_logits(check_bits, text, write):
    path = write(tiny_gemma4("odd", head_dim=256, global_head_dim=512))
    check_bits(path, "--weights=q8_0", "--prefill-chunk=20", text=text[:33])


def test_the_host_computes_recurrent_layers_with_the_same_bits(info, run, text, write):
    request = [write(tiny_qwen3_5(SPARSE, **ODD)), text[:70], "--raw", "-n9", "--weights=q8_0"]
    assert info(request[0], GPU)["cpu_fallbacks"] == ["delta"]
    on_gpu, on_cpu = (run(*request, "--seed=1", *flags) for flags in [[GPU], []])
    assert on_gpu["logits"].tobytes() == on_cpu["logits"].tobytes()


@pytest.mark.parametrize("kind", [kind for kind in WEIGHT_TYPES if kind != "BF16"])
def test_each_portable_type_has_the_cpus_logits(check_bits, text, write, kind):
    model = tiny_model(**(K_QUANT_SIZES if kind.endswith(("_K", "_XS")) else {}))
    check_bits(write(convert(model).encode(kind, random=True)), text=text[:50])


def test_mxfp4_experts_have_the_cpus_logits(check_bits, text, write):
    check_bits(write(mxfp4(tiny_model("gpt_oss"))[0]), "--kv-type=f32", text=text[:50])


@pytest.mark.parametrize("weights", ["bf16", "fp8"])
def test_tensor_core_types_are_near_the_cpu_and_invariant(
    assert_mostly_close, score, write, weights
):
    model = tiny_model("deepseek_v3")
    path = write(block_fp8(model)[0] if weights == "fp8" else model)
    flags = ["--weights=bf16"] * (weights == "bf16")
    logits = score(path, GPU, *flags)
    assert_mostly_close(logits, score(path, *flags), 0.01)
    assert score(path, GPU, *flags, "--prefill-chunk=7").tobytes() == logits.tobytes()


def test_the_fingerprint_is_the_cpus_only_where_the_bits_are(monkeypatch, run, write):
    path = write(tiny_model())

    def fingerprints(weights):
        request = [path, *PROMPT, "-n1", "--weights", weights]
        found = {run(*request)["fingerprint"]}
        for sm in ["80", "90"]:
            monkeypatch.setenv("HARNESS_SM", sm)
            found.add(run(*request, GPU)["fingerprint"])
        return found

    assert len(fingerprints("q8_0")) == 1 and len(fingerprints("bf16")) == 3


@pytest.mark.parametrize(
    "settings",
    [
        ["--temperature=0"],
        ["--temperature=0.7", "--top-k=40", "--top-p=0.9", "--min-p=0.02"],
        ["--repetition-penalty=1.4", "--presence-penalty=0.5", "--top-p=0.8"],
        ["--regex=[a-f]{10}[0-9]{10}"],
    ],
    ids=" ".join,
)
def test_a_reply_is_the_cpus(run, write, settings):
    request = [write(tiny_model()), *PROMPT, "-n20", "--seed=9", "--weights=q8_0", *settings]
    result, expected = run(*request, GPU), run(*request)
    for key in ["text", "token_ids", "logprobs"]:
        assert result[key] == expected[key]


@pytest.mark.parametrize("weights", [pytest.param("bf16", marks=pytest.mark.long), "q8_0"])
def test_verify_finds_one_result_on_every_axis(isotile, write, weights):
    request = ["verify", write(tiny_model(num_hidden_layers=1)), "--json", "--weights", weights]
    on_gpu, on_cpu = (json.loads(isotile(*request, *flags).stdout) for flags in [[GPU], []])
    assert on_gpu["same"] and (on_gpu["digest"] == on_cpu["digest"]) == (weights == "q8_0")


def test_a_decoding_step_is_a_replay_and_only_its_pick_comes_back(isotile, tmp_path, write):
    path, file = write(tiny_model(num_hidden_layers=3)), tmp_path / "counts"

    def count_calls(n_tokens):
        env = {"HARNESS_COUNTS": str(file)}
        isotile("run", path, *PROMPT, "-n", n_tokens, "--seed=1", GPU, env=env)
        return {name: int(n) for name, n in map(str.split, file.read_text().splitlines())}

    few, many = count_calls(10), count_calls(60)
    each = {name: (many[name] - few[name]) / 50 for name in many}
    assert each.pop("downloaded_bytes") < 200
    # The sampler is launched apart, since it alone waits for a grammar's mask.
    assert each == {"replays": 1, "launches": 1, "uploads": 2, "graphs": 0, "allocations": 0}


@pytest.mark.long
def test_a_real_model_has_the_cpus_bits(run, smollm):
    request = [smollm, "Paris is the capital of", "--raw", "-n2", "--seed=1", "--weights=q8_0"]
    result, expected = run(*request, GPU, "--context=64"), run(*request, "--context=64")
    assert result["logits"].tobytes() == expected["logits"].tobytes()
    assert result["text"] == expected["text"] and result["fingerprint"] == expected["fingerprint"]


def test_the_devices_are_listed_and_each_can_be_chosen(info, monkeypatch, refused, run, write):
    monkeypatch.setenv("HARNESS_GPUS", "2")
    assert info()["devices"][:3] == ["cpu", "cuda:0", "cuda:1"]
    assert "not yet run on a GPU" in info()["cuda"]
    path = write(tiny_model())
    assert len(run(path, *PROMPT, "-n2", "--device=cuda:1")["token_ids"]) == 2
    refused(path, "cuda:2", "only 2", flags=["--device=cuda:2"])


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("HARNESS_GPUS", "0", ["no CUDA-capable device", "CUDA_VISIBLE_DEVICES"]),
        ("HARNESS_DRIVER", "11040", ["too old", "11.4", "update the driver"]),
        ("HARNESS_SM", "75", ["7.5", "8.0 or later"]),
        ("HARNESS_MEMORY", "20", ["not enough memory"]),
        ("HARNESS_FAULT", "5", ["illegal memory access", "CUDA_ERROR_ILLEGAL_ADDRESS"]),
    ],
)
def test_what_is_wrong_with_the_machine_is_named(
    monkeypatch, refused, write, variable, value, words
):
    monkeypatch.setenv(variable, value)
    refused(write(tiny_model()), *words, flags=[GPU])


def test_without_a_driver_all_else_works(info, monkeypatch, refused, run, write):
    monkeypatch.delenv("LD_LIBRARY_PATH")
    if "cuda:0" in info()["devices"]:
        pytest.skip("this machine has a GPU")
    path = write(tiny_model())
    assert "driver" in info()["cuda"] and "not yet run on a GPU" in info()["cuda"]
    refused(path, "driver", flags=[GPU])
    assert len(run(path, *PROMPT, "-n2")["token_ids"]) == 2


def test_a_build_without_the_module_says_how_to_get_it(build, tmp_path, write):
    require_cuda(build)
    command = [shutil.copy(build / "isotile", tmp_path), "run", write(tiny_model()), "Hi", GPU]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "built without CUDA" in done.stderr and "nvcc" in done.stderr


@pytest.mark.parametrize(
    "model",
    [
        tiny_model(intermediate_size=8192, num_hidden_layers=1),
        tiny_model("qwen3_moe", num_experts=256, num_hidden_layers=1),
        tiny_model(vocab_size=40000, num_hidden_layers=1),
    ],
    ids=["wide", "experts", "vocabulary"],
)
def test_the_memory_that_info_gives_is_enough(info, monkeypatch, run, write, model):
    """An open device already holds 2 MB."""
    path, flags = write(model), [GPU, "--prefill-chunk=2048", "--weights=f32"]
    monkeypatch.setenv("HARNESS_MEMORY", str(info(path, *flags)["memory_bytes"] // 2**20 + 4))
    assert len(run(path, *PROMPT, "-n1", *flags)["token_ids"]) == 1
