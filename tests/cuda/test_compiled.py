"""What nvcc has made of the kernels, which the harness cannot see."""

import re

import pytest

from cuda_harness import require_cuda

REPORT = re.compile(
    r"entry function 'kernel_(\w+)' for '(sm_\d+)'.*?(\d+) bytes stack frame, "
    r"(\d+) bytes spill stores, (\d+) bytes spill loads.*?Used \d+ registers([^\n]*)",
    re.DOTALL,
)
INTEGER_TYPES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "MXFP4"]
INTEGER_TYPES += ["Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS"]


@pytest.fixture(scope="module")
def folder(build):
    require_cuda(build)
    if not (build / "cuda/kernels.log").exists():
        pytest.skip("this build has the kernels of another")
    return build / "cuda"


@pytest.fixture(scope="module", params=[80, 90])
def ptx(folder, request):
    """The architecture, and each kernel's text."""
    text = (folder / f"kernels.compute_{request.param}.ptx").read_text()
    parts = re.split(r"\.entry kernel_(\w+)", text)
    return request.param, dict(zip(parts[1::2], parts[2::2], strict=True))


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90", "sm_100", "sm_120"])
def test_each_kernel_is_compiled_without_a_spill(build, folder, architecture):
    reports = REPORT.findall((folder / "kernels.log").read_text())
    reports = {name: rest for name, own, *rest in reports if own == architecture}
    module = (build / "libisotile-cuda.so").read_bytes()
    wanted = {name.decode() for name in re.findall(rb"(?<=\0)kernel_([a-z]\w*)\0", module)}
    assert len(reports) > 40 and set(reports) == {x for x in wanted if "_param_" not in x}
    for name, (stack, stores, loads, rest) in reports.items():
        assert (stores, loads) == ("0", "0"), name
        assert stack == "0" or not name.startswith(("few_", "many_", "attend_heads")), name
        assert "smem" not in rest, f"{name} leaves less than the limit for dynamic shared memory"


def test_the_module_holds_ptx_for_later_chips(folder):
    """A fatbin is a header, then entries with a kind, their sizes and an architecture."""
    data, at, entries = (folder / "kernels.fatbin").read_bytes(), 16, set()
    while at < len(data):
        kind, header, size, architecture = (
            int.from_bytes(data[at + first : at + first + n], "little")
            for first, n in [(0, 2), (4, 4), (8, 8), (28, 4)]
        )
        entries.add(({1: "ptx", 2: "code"}[kind], architecture))
        at += header + size
    assert entries == {*(("code", number) for number in [80, 90, 100, 120]), ("ptx", 90)}
    assert b"__cuda_syscall" not in data


def test_no_instruction_rounds_as_it_likes(ptx):
    """A sum or product without a rounding mode may be fused, also later by a driver."""
    loose = [
        r"\b(?:add|sub|mul|mad)\.f(?:32|64)\s",
        r"\.(?:approx|ftz|full)\b",
        r"\b(?:atom|red)\S*\.b?f\d+",
    ]
    for name, text in ptx[1].items():
        assert not re.findall("|".join(loose), text), name


def test_kernels_fuse_only_where_their_definitions_do(ptx):
    for name in ["embed", "rope_table", "kv_append", "latent_append", "pack_rows", "scan"]:
        assert "fma.rn" not in ptx[1][name], name


def test_products_use_the_tensor_cores_and_asynchronous_copies(ptx):
    architecture, kernels = ptx
    for kind in [*INTEGER_TYPES, "BF16", "FP8"]:
        shape = "m16n8k16" if kind in ["Q2_K", "Q3_K", "Q6_K", "BF16", "FP8"] else "m16n8k32"
        for size in ["few", "many"]:
            assert set(re.findall(r"mma\.sync\.aligned\.(\w+)", kernels[f"{size}_{kind}"])) == {
                shape
            }
        copies = set(re.findall(r"cp\.async\.(bulk|cg)", kernels[f"many_{kind}"]))
        assert copies == {"bulk" if architecture >= 90 else "cg"}
        n_fences = kernels[f"many_{kind}"].count("fence.proxy.async")
        assert architecture < 90 or n_fences >= 2, "one for the barriers, and one for each refill"
