"""Emitted Ascend C, compiled against our headers, gives the pipe program's bits with no finding."""

import ctypes
import re
import shutil
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl

from ascend_c import SourceKernel, emit, launching_sources, running_sources
from chips import CHIPS, launched_kernels
from isotile import FindingError, UnsupportedError
from isotile.triton import PipeProgram, settings, simulations
from isotile.triton._settings import Settings
from kernel_cases import CASES

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++")

A2, A950 = CHIPS
DATA = Path(__file__).resolve().parents[1] / "tile/data"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ascend-c")


@pytest.fixture(autouse=True)
def poisoned_results():
    torch.set_deterministic_debug_mode("error")
    yield
    torch.set_deterministic_debug_mode("default")


def bits(results):
    return [tensor.flatten().view(torch.uint8).tolist() for tensor in results]


class Comparison:
    """Runs something on the pipe simulator, and then again with its kernels as Ascend C."""

    def __init__(self, chip, run, folder, **choices):
        self.run, self.folder, self.choices = run, folder, {"target": chip, **choices}
        with settings(**self.choices), launched_kernels() as self.kernels:
            self.wanted = run()
        chosen = Settings(chip, "scalar", **choices)
        self.sources = [emit(kernel.asm["ttir"].encode(), chosen) for kernel in self.kernels]

    def agrees(self, edit=lambda source: source):
        sources = [edit(source) for source in self.sources]
        with (
            settings(**self.choices),
            running_sources(self.kernels, sources, self.folder),
            simulations(n_groups=1) as runs,
        ):
            got = self.run()
        assert any(re.search("asc_|DataCopyPad|DCache", run.render("json")) for run in runs)
        return bits(got) == bits(self.wanted)


def example(name, chip, folder):
    case = CASES[name]
    return Comparison(chip, lambda: [x for xs in case.results(case.ours) for x in xs], folder)


@pytest.mark.parametrize(
    ("name", "chip"),
    [
        *((name, chip) for name in ("swiglu", "softmax", "layer_norm") for chip in CHIPS),
        *((name, A2) for name in ("rms_norm", "cumsum", "histogram")),
        *((name, A950) for name in ("matmul_float16", "int8_matmul", "argmax", "spmv")),
        ("attention_causal_float16", A950),
    ],
)
def test_examples_keep_their_bits(name, chip, folder):
    assert example(name, chip, folder).agrees()


@triton.jit
def types_kernel(small, middle, wide, halves, brains, out, counts, n_rows, n_columns, step):
    rows, columns = tl.arange(0, 4)[:, None], tl.arange(0, 32)[None, :]
    inside, at = (rows < n_rows) & (columns < n_columns), rows * n_columns + columns
    a = tl.load(small + at, inside, other=-3)
    b = tl.load(middle + at * step, inside, other=7)
    c = tl.load(wide + at, inside, other=5)
    x, y = tl.load(halves + at, inside, other=1.5), tl.load(brains + at, inside, other=-2.0)
    whole = (a * a) // (b % 5) + (b << a) + (c * c >> 3) + (x * 900).to(tl.int32)
    tl.store(counts + rows * 32 + columns, whole + tl.sum(whole, 0)[None, :])
    number = tl.floor(x.to(tl.float32) * 9) % 2.5 + (y * y + y).to(tl.float32) + x / (x + x * x)
    tl.store(out + at, number * tl.exp(step.to(tl.float32)), inside)


@pytest.mark.parametrize("chip", CHIPS)
def test_each_type_keeps_its_bits_in_ragged_and_strided_tiles(chip, folder):
    torch.manual_seed(0)
    integers = [
        torch.randint(-(2**n), 2**n, (300,), dtype=getattr(torch, f"int{n + 1}")) for n in (7, 15)
    ]
    integers.append(torch.randint(-(2**62), 2**62, (300,)))
    floats = [torch.randn(300).to(dtype) for dtype in (torch.float16, torch.bfloat16)]

    def run():
        out, counts = torch.zeros(300, dtype=torch.bfloat16), torch.zeros(128, dtype=torch.int64)
        types_kernel[(1,)](*integers, *floats, out, counts, 3, 21, 2)
        return out, counts

    assert Comparison(chip, run, folder).agrees()


@triton.jit
def layers_kernel(x, w, bias, out, MASKED: tl.constexpr):
    n = tl.arange(0, 32)
    at = n[:, None] * 32 + n[None, :]
    hidden = tl.maximum(tl.dot(tl.load(x + at), tl.load(w + at)), 0).to(tl.float16)
    start = tl.load(bias + at)
    if MASKED:
        start = tl.where(n[:, None] < n[None, :], -float("inf"), start)
    tl.store(out + n[:, None] + n[None, :] * 32, tl.dot(hidden, tl.load(w + at), start))


def layers(is_masked):
    torch.manual_seed(0)
    x, w, bias = *torch.randn(2, 32, 32).half(), torch.randn(32, 32)
    out = torch.zeros(32, 32)
    layers_kernel[(1,)](x, w, bias, out, is_masked)
    return [out]


def test_paths_that_no_call_has_are_made_of_others(folder):
    """From L0C to L1 with a ReLU, from L1 to L0C, and from L0C to columns in GM."""
    assert Comparison(A950, lambda: layers(False), folder).agrees()


def test_an_infinite_start_of_a_product_is_refused_unless_reassociated(folder):
    with pytest.raises(UnsupportedError, match=r"test_ascend_c.py:\d+.*NaNs.*--reassociate"):
        Comparison(A950, lambda: layers(True), folder)
    assert Comparison(A950, lambda: layers(True), folder, reassociate=True).agrees()


class ByHand:
    """One of the pipe programs in tests/tile/data, perhaps with some replacements."""

    def __init__(self, name, folder, edits=()):
        text = (DATA / name).read_text()
        for old, new in edits:
            text = re.sub(old, new, text, flags=re.DOTALL)
        self.program, self.folder = PipeProgram(text), folder
        self.source = emit(text.encode(), Settings("", "scalar"), name)
        self.sizes, self.last = {
            "exp.pipe": ([1280], 5),
            "compiled.pipe": ([64], 37),
            "rarities.pipe": ([128, 64, 256], 3),
            "windows.pipe": ([200, 512], 3),
            "product-950.pipe": ([17 * 80, 80 * 32, 17 * 32], 5),
        }[name]
        self.wanted = self.run()

    def run(self):
        torch.manual_seed(0)
        tensors = [torch.randn(size) for size in self.sizes]
        with settings(check_bounds=True):
            self.program[1](*tensors, self.last)
        return bits(tensors)

    def agrees(self, source):
        self.program._kernel = SourceKernel(source, self.folder)
        with launching_sources():
            return self.run() == self.wanted


@pytest.mark.parametrize("name", ["exp.pipe", "compiled.pipe", "product-950.pipe"])
def test_a_written_program_keeps_its_bits_and_needs_each_of_its_flags(name, folder):
    """Each set and each wait is left out in turn, by a switch that spares compiling again."""
    by_hand, flags = ByHand(name, folder), []

    def switched(match):
        flags.append(match[2])
        return f"{match[1]}if (left_out != {len(flags)}) {match[2]}"

    head, kernel = by_hand.source.split('extern "C"')
    kernel = re.sub(r"(?m)^( +)((?:asc_sync_(?!pipe)|AscendC::\w+Flag).*)", switched, kernel)
    switch = '__attribute__((visibility("default"))) int left_out;\n'
    source = f'{head}{switch}extern "C"{kernel}'
    assert by_hand.agrees(source) and len(flags) >= 10
    left_out = ctypes.c_int.in_dll(by_hand.program._kernel.library, "left_out")
    for left_out.value in range(1, len(flags) + 1):  # noqa: B020
        with pytest.raises(FindingError, match=r"kernel\.cpp:\d+"):
            by_hand.agrees(source)


@pytest.mark.parametrize("chip", CHIPS)
def test_reversed_and_overlapping_windows_keep_their_bits(chip, folder):
    by_hand = ByHand("windows.pipe", folder, [("ascend-a2", chip)])
    assert by_hand.agrees(by_hand.source)


def test_the_rarer_forms_keep_their_bits_as_far_as_there_are_calls(folder):
    edits = [
        (r"while \{.*?idle\s*\}", ""),
        (r"%narrow: f16.*?%narrow, i64 32, i64 2", "store_block %out, true, %kept, i64 64, i64 4"),
        (r"if %is_number.*<compare>", "S store %y, %is_number, %total"),
        (r"S %total", "barrier <ALL>\n S %total"),
    ]
    by_hand = ByHand("rarities.pipe", folder, edits)
    assert by_hand.agrees(by_hand.source)


@pytest.mark.parametrize(
    ("name", "old", "new", "finding"),
    [
        ("exp.pipe", r".*V_MTE3.*", "", "race.*MTE3 DataCopyPad"),
        ("exp.pipe", r"\(512, 0\)", "(512, 16)", "misalignment.*byte 16 of ub"),
        ("exp.pipe", r"\* 1024", "* 1028", "out of bounds.*of x"),
        ("exp.pipe", r"AscendC::Exp\((.*), 256\)", r"AscendC::Exp(\1, 255)", None),
        ("product-950.pipe", r".*PIPE_MTE1, PIPE_M,.*", "", "(race|unwritten read).*asc_mmad"),
        ("product-950.pipe", r"(asc_mmad\(l0c_.*) 32, 16, 32,", r"\1 32, 8, 32,", None),
        ("compiled.pipe", r"asc_vf_call<(work\d+)>", r"\1", "illegal.*only asc_vf_call"),
        ("compiled.pipe", r"PIPE_MTE3", "PIPE_FIX", "illegal.*lacks that pipe"),
        ("product-950.pipe", r"PIPE_FIX, 16", "PIPE_FIX, 17", "deadlock.*vector core 1"),
        ("product-950.pipe", r"\(__cc__ float \*\)0", "(__cc__ float *)261120", "overflow"),
    ],
)
def test_an_edit_of_the_source_gives_a_finding_or_other_bits(name, old, new, finding, folder):
    by_hand = ByHand(name, folder)
    source, n_edits = re.subn(old, new, by_hand.source)
    assert n_edits
    if not finding:
        assert not by_hand.agrees(source)
        return
    with pytest.raises(FindingError, match=finding):
        by_hand.agrees(source)


def test_a_missing_barrier_on_the_vector_unit_is_a_race(folder):
    with pytest.raises(FindingError, match="one pipe needs a barrier"):
        example("softmax", A2, folder).agrees(lambda s: re.sub(r".*PipeBarrier<PIPE_V>.*", "", s))


@pytest.mark.parametrize(
    ("name", "chip", "reason"),
    [
        ("matmul_float16", A2, r"matmul.py:\d+:\d+: cannot emit dot .* need ascend-950"),
        ("great_circle", A950, r"great_circle.py:20:\d+: cannot emit asin .* no call"),
        ("layer_norm_backward", A950, r"layer_norm.py:\d+:\d+: cannot emit atomic .* compare"),
    ],
)
def test_a_refusal_names_the_operation_its_line_and_the_reason(name, chip, reason, folder):
    with pytest.raises(UnsupportedError, match=reason):
        example(name, chip, folder)


@triton.jit
def large_kernel(x, N: tl.constexpr):
    at = x + tl.arange(0, N)
    tl.store(at, tl.exp2(tl.load(at) + tl.load(at + N)))


def test_the_compiler_leaves_room_for_threads_if_they_are_needed(folder):
    def run():
        x = torch.linspace(-3, 3, 2**15)
        large_kernel[(1,)](x, 2**14)
        return [x]

    comparison = Comparison(A950, run, folder)
    assert int(re.search(r"with (\d+) bytes of UB", comparison.sources[0])[1]) <= 216 * 1024
    assert comparison.agrees()


def test_names_and_paths_stay_text(folder):
    text = (DATA / "exp.pipe").read_text().replace('kernel "exp"', 'kernel "9 */ int\\0A#"')
    text = text.replace('ptr "x"', 'ptr "for"').replace('i64 "n_tiles"', 'i64 "__for\\22"')
    by_hand = ByHand("exp.pipe", folder)
    source = emit(text.encode(), Settings("", "scalar"), "a\n#error b\\")
    assert "int_kernel(__gm__ uint8_t *for_" in source and "// a_#error b_:" in source
    assert by_hand.agrees(source)
