"""gpu_check on the host harness: each kernel against its definition, and a generated model."""

import os
import re
import shutil
import subprocess

import pytest

from cuda_harness import use_harness
from extent import extent
from rebuilding import reuse_of


@pytest.fixture
def gpu_check(build, monkeypatch):
    use_harness(build, monkeypatch)

    def gpu_check(*words, status=0, **settings):
        env = {**os.environ, **{f"HARNESS_{key.upper()}": str(x) for key, x in settings.items()}}
        done = subprocess.run(
            [build / "gpu_check", *words], capture_output=True, text=True, env=env
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return gpu_check


@pytest.mark.parametrize("sm", [80, 90])
def test_every_kernel_equals_its_definition(build, gpu_check, sm):
    """The sanitized build takes a share of the trials, and another on each kind of chip."""
    share = extent({80: "0/5", 90: "0/1"}[sm], "0/1")
    if build.name == "sanitized":
        share = f"{sm % 3}/{extent(11, 5)}"
    assert gpu_check("kernels", f"--share={share}", sm=sm).count("\nok ") >= 20


@pytest.mark.parametrize("sm", [80, 90])
def test_bf16_and_fp8_products_are_batch_invariant(gpu_check, sm):
    assert gpu_check("tensor-cores", sm=sm).count("the same in any batch") == 2


def test_streams_and_events_keep_their_order(gpu_check):
    assert "events order two streams" in gpu_check("streams")


def test_a_generated_model_has_the_cpus_bits(gpu_check):
    assert "in q8_0 has the CPU's logits and tokens, bit for bit" in gpu_check("model")


def test_the_timings_run(gpu_check):
    output = gpu_check("speed", "--small")
    assert output.count("Top/s") == 8 and output.count("tokens/s") == 4


def test_a_fault_fails_the_check(gpu_check):
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in gpu_check("kernels", status=1, fault=30)


def test_it_builds_with_no_library(build, monkeypatch, pytestconfig, tmp_path):
    use_harness(build, monkeypatch)
    if not (build / "cuda/kernels.fatbin").exists():
        pytest.skip("this build has the kernels of another")
    sources, folder = tmp_path / "sources", tmp_path / "sources/build/gpu-check"
    for name in ["cmake", "emulator/include", "include", "src", "tests"]:
        shutil.copytree(pytestconfig.rootpath / name, sources / name)
    shutil.copy(pytestconfig.rootpath / "CMakeLists.txt", sources)
    variables, caching = reuse_of(build, sources)
    env = {**os.environ, **caching, "PKG_CONFIG_LIBDIR": str(tmp_path)}
    options = ["-GNinja", *(f"-D{x}" for x in [*variables, "ISOTILE_GPU_CHECK=ON"])]
    subprocess.run(["cmake", "-S", sources, "-B", folder, *options], env=env, check=True)
    subprocess.run(["cmake", "--build", folder], env=env, check=True)
    subprocess.run([folder / "gpu_check", "streams"], check=True)
    for program in ["gpu_check", "libisotile-cuda.so"]:
        headers = subprocess.check_output(["objdump", "-p", folder / program], text=True)
        assert set(re.findall(r"NEEDED +lib(\w+)", headers)) <= {"c", "m", "dl", "pthread"}
