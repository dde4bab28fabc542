"""The build for Arm, which `make test` puts beside the others, under QEMU."""

import json
import os
import platform
import re
import subprocess

import pytest

from extent import extent
from golden import CASES, digests, read_golden
from tiny_folder import write_folder
from tiny_models import tiny_model

WITH_DOTPROD, WITHOUT_DOTPROD = "neoverse-n1", "cortex-a72"

# Each operator of a model is in one of these. The C tests have each type of weights.
QUICK_CASES = [
    "folder/gpt2/f16",
    "folder/qwen3/q8_0",
    "sparse/deepseek_v4/fp8",
    "q8-cache/deepseek_v32/bf16",
    "published/gpt_oss/mxfp4",
    "gemma4/odd/F32",
    "delta/qwen3_5_moe_text/Q4_0",
]


@pytest.fixture(scope="module")
def emulate(build, tmp_path_factory):
    """Runs a program of the Arm build, which must succeed."""
    if platform.machine() == "aarch64":
        pytest.skip("this machine is an Arm, so all other tests cover it")
    folder = build.parent / "arm"
    if not (folder / "isotile").exists():
        pytest.skip("there is no Arm build; it needs the arm64 packages of Debian, and qemu-user")
    sysroot = re.search("^CMAKE_SYSROOT:.*?=(.*)", (folder / "CMakeCache.txt").read_text(), re.M)[1]
    cache = tmp_path_factory.mktemp("arm-cache")

    def run(program, *args, stdin="", cpu=WITH_DOTPROD):
        done = subprocess.run(
            ["qemu-aarch64", "-L", sysroot, "-cpu", cpu, folder / program, *map(str, args)],
            input=stdin.encode(),
            capture_output=True,
            env={**os.environ, "ISOTILE_CACHE": str(cache), "ISOTILE_CC": "aarch64-linux-gnu-gcc"},
            timeout=3000,
        )
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
        return done

    return run


@pytest.mark.parametrize(
    ("cpu", "isas"), [(WITHOUT_DOTPROD, ["neon"]), (WITH_DOTPROD, ["neon", "neon_dotprod"])]
)
def test_the_kernels_are_chosen_by_the_processor(emulate, cpu, isas):
    info = json.loads(emulate("isotile", "info", "--json", cpu=cpu).stdout)
    assert info["isas"] == ["scalar", *isas]


@pytest.mark.parametrize(
    "command",
    [
        f"backends_test_kernels {extent(23, 1)}",
        "backends_test_blocks",
        "api_test_kernels",
        "base_test_fpenv",
        "base_test_waits",
    ],
)
def test_c_tests_pass(emulate, command):
    program, *args = command.split()
    done = emulate(f"tests/{program}", *args)
    assert b"SKIP" not in done.stdout + done.stderr


@pytest.mark.parametrize("case", extent(QUICK_CASES, CASES))
def test_logits_and_tokens_are_the_pinned_ones(emulate, tmp_path, case):
    def isotile(*args, stdin):
        return emulate("isotile", *args, "--threads=1", stdin=stdin)

    assert digests(isotile, case, tmp_path) == read_golden()[case]


def test_verify_prints_the_digest_of_this_machine(isotile, emulate, tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 16}
    model = write_folder(tiny_model(**extent(sizes | heads, {})), tmp_path / "tiny")
    command = ["verify", model, "--weights=q4_0", "--threads=1", "--json"]
    here, there = (json.loads(x.stdout) for x in (isotile(*command), emulate("isotile", *command)))
    assert {"neon", "neon_dotprod"} < {row["setting"] for row in there["axes"]}
    assert (there["fingerprint"], there["digest"]) == (here["fingerprint"], here["digest"])
