"""Puts the host harness in the place of NVIDIA's driver and of NCCL."""

import pytest

GPU = "--device=cuda"


def require_cuda(build):
    if not (build / "libisotile-cuda.so").exists():
        pytest.skip("this build has no CUDA module, since nvcc was not found")


def use_harness(build, monkeypatch, library="libcuda.so.1"):
    require_cuda(build)
    if not (build / "harness" / library).exists():
        pytest.skip(f"the harness has no {library}: it needs x86-64, and for NCCL, nccl.h")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build / "harness"))
