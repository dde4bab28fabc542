"""Stock TileLang on the library of the build under test."""

import pytest
import torch

from environments import use_library

TARGETS = "interpreter", "cpu", "ascend-a2", "ascend-950"


@pytest.fixture(scope="module", autouse=True)
def tilelang_environment(build, tmp_path_factory):
    import isotile.tilelang

    with pytest.MonkeyPatch.context() as patch:
        use_library(patch, build, tmp_path_factory.getbasetemp() / "tilelang-kernels")
        for name in "TARGET", "DISABLE", "CHECK_BOUNDS", "SLOTS":
            patch.delenv(f"ISOTILE_{name}", raising=False)
        isotile.tilelang.activate()
        yield
        isotile.tilelang.deactivate()


@pytest.fixture(autouse=True)
def poisoned_results():
    """New tensors start as NaNs, or a missing store could find the last call's answer in place."""
    torch.manual_seed(0)
    torch.set_deterministic_debug_mode("error")
    yield
    torch.set_deterministic_debug_mode("default")


@pytest.fixture
def everywhere():
    """Calls a function on each target, and gives its tensor or tensors, whose bits all share.
    Tensors among the arguments are copied first. A finding would raise."""
    from isotile.tilelang import settings, simulations

    def bits(result):
        tensors = [result] if isinstance(result, torch.Tensor) else result
        return [t.contiguous().view(torch.uint8).tolist() for t in tensors]

    def run(function, *args, targets=TARGETS):
        results = []
        for target in targets:
            copies = [a.clone() if isinstance(a, torch.Tensor) else a for a in args]
            checks = target == "interpreter"
            with settings(target=target, check_bounds=checks), simulations() as runs:
                result = function(*copies)
            results.append(copies[-1] if result is None else result)
            assert bool(runs) == target.startswith("ascend")
            assert bits(results[-1]) == bits(results[0]), target
        return results[0]

    return run
