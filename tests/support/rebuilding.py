"""Lets a test build isotile again from what `make test` has just compiled."""

import shutil


def reuse_of(build, base):
    """CMake's variables and the environment, for a build two folders below sources in `base`."""
    variables = {"CMAKE_C_COMPILER": "gcc", "ISOTILE_WERROR": "ON"}
    if (kernels := build / "cuda/kernels.fatbin").exists():
        variables["ISOTILE_CUDA_KERNELS"] = kernels
    if shutil.which("ccache"):
        variables["CMAKE_C_COMPILER_LAUNCHER"] = "ccache"
    caching = {"CCACHE_BASEDIR": str(base), "CCACHE_DEPEND": "1"}
    return [f"{name}={value}" for name, value in variables.items()], caching
