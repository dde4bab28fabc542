"""Many threads make the kernels cut their work in other ways, which must give the same bits."""

import pytest

from tiny_models import tiny_model
from tiny_qwen3_5 import tiny_qwen3_5

CASES = {
    "dense": (lambda: tiny_model(num_attention_heads=8, num_key_value_heads=4), ["--kv-type=q8"]),
    "experts": (lambda: tiny_model("qwen3_moe"), ["--weights=q4_0"]),
    "latent": (lambda: tiny_model("deepseek_v32"), []),
    "recurrent": (tiny_qwen3_5, []),
}


@pytest.mark.parametrize("name", CASES)
def test_64_threads_have_the_bits_of_one_that_takes_token_after_token(run, text, write, name):
    make, flags = CASES[name]
    request = [write(make()), text, "--raw", "--ignore-eos", "-n3", "--seed=7", *flags]
    expected = run(*request, "--threads=1", "--prefill-chunk=1")
    result = run(*request, "--threads=64", "--prefill-chunk=137")
    assert result["logits"].tobytes() == expected["logits"].tobytes()
    assert result["token_ids"] == expected["token_ids"]
