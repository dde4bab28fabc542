"""The environment, isotile.triton.settings() and the checking mode."""

import json
import threading

import pytest
import torch
import triton
import triton.language as tl

from isotile import ArgumentTypeError, IndexRangeError, InvalidArgumentError, IsotileError, ops
from isotile.triton import passes, settings


@triton.jit
def halve_rows(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, 0.0)
    tl.store(out + tl.program_id(0) * n + i, (row - tl.max(row)) / 2, i < n)


def launch():
    x, out = torch.rand(3, 50), torch.zeros(3, 50)
    kernel = halve_rows[(3,)](x, out, 50, 64)
    assert torch.equal(out, (x - x.amax(1, keepdim=True)) / 2)
    return kernel


def arch():
    return triton.runtime.driver.active.get_current_target().arch


def optional_passes():
    return [name for name, is_optional in passes() if is_optional]


def test_variables_take_effect_at_the_next_launch(monkeypatch):
    first, name = launch(), optional_passes()[0]
    assert first.metadata.target.arch == f"cpu:isa={ops.get_isa()}"
    for variable, value, part in (
        ("ISOTILE_TARGET", "interpreter", "interpreter"),
        ("ISOTILE_ISA", "scalar", "isa=scalar"),
        ("ISOTILE_DISABLE", f" {name}, ", f"disable={name}"),
        ("ISOTILE_CHECK_BOUNDS", "1", "check_bounds=1"),
    ):
        with monkeypatch.context() as patch:
            patch.setenv(variable, value)
            assert part in launch().metadata.target.arch.split(":")
        assert launch() is first


def test_blocks_nest_and_override_the_environment(monkeypatch):
    monkeypatch.setenv("ISOTILE_CHECK_BOUNDS", "1")
    monkeypatch.setenv("ISOTILE_DISABLE", "b,a")
    with settings(isa="scalar", target="interpreter"):
        with settings(check_bounds=False, disable=[]):
            assert arch() == "interpreter:isa=scalar"
        assert arch() == "interpreter:isa=scalar:disable=a,b:check_bounds=1"
        seen = []
        (thread := threading.Thread(target=lambda: seen.append(arch()))).start()
        thread.join()
    assert seen == [arch()] and arch().startswith("cpu:")


def test_equal_settings_share_their_kernels():
    with settings(target="cpu", isa=ops.get_isa(), disable=""):
        kernel = launch()
    assert launch() is kernel


def test_each_instruction_set(isotile):
    try:
        for isa in json.loads(isotile("info", "--json").stdout)["isas"]:
            ops.set_isa(isa)
            assert launch().metadata.target.arch == f"cpu:isa={isa}"
    finally:
        ops.set_isa(None)


def test_all_optional_passes_can_be_off():
    with settings(disable=optional_passes()):
        plain = launch()
    assert plain.asm["c"] != launch().asm["c"]


def test_interpreter_runs_the_ir_after_any_pass():
    texts = []
    for name, _ in passes():
        with settings(target="interpreter", last_pass=name):
            texts.append(launch().asm["tile"])
    assert texts[0] != texts[-1]
    with settings(last_pass=passes()[0][0]):
        assert launch().asm["tile"] == texts[0]


def test_kernel_keeps_the_settings_of_its_compilation():
    with settings(check_bounds=True):
        kernel = halve_rows.warmup(torch.float32, torch.float32, 50, 64, num_warps=2, grid=(1,))
    with pytest.raises(IndexRangeError):
        kernel[1, 1, 1](torch.zeros(50), torch.zeros(50)[:49], 50, 64)


@pytest.mark.parametrize(
    ("chosen", "error", "message"),
    [
        ({"target": "gpu"}, IsotileError, "gpu"),
        ({"isa": "mmx"}, IsotileError, "mmx.*scalar"),
        ({"disable": "absent"}, InvalidArgumentError, "absent"),
        ({"last_pass": "absent"}, InvalidArgumentError, "absent"),
        ({"target": "cpu:isa=scalar"}, InvalidArgumentError, "target must be a name"),
        ({"disable": 3}, ArgumentTypeError, "disable must be"),
        ({"check_bounds": "no"}, ArgumentTypeError, "check_bounds must be True or False"),
    ],
)
def test_bad_setting_is_named(chosen, error, message):
    with pytest.raises(error, match=message), settings(**chosen):
        launch()
    launch()


def test_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("ISOTILE_CHECK_BOUNDS", "yes")
    with pytest.raises(InvalidArgumentError, match="ISOTILE_CHECK_BOUNDS must be 0 or 1"):
        launch()


def test_needed_pass_cannot_be_off():
    name = next(name for name, is_optional in passes() if not is_optional)
    with pytest.raises(InvalidArgumentError, match=name), settings(disable=name):
        launch()


@triton.jit(do_not_specialize=["first", "shift", "counted"])
def shifted_copy(source, target, counts, first, shift, counted):
    i = tl.arange(0, 16)
    values = tl.load(source + first + i)
    tl.store(target + shift + i, values)
    tl.atomic_add(counts + counted, 1.0)
    tl.store(target + 1000 + i, values, i < first - 100)


@pytest.fixture(params=["cpu", "interpreter"])
def checking(request):
    with settings(target=request.param, check_bounds=True):
        yield


@pytest.mark.parametrize(
    ("offsets", "line", "fault"),
    [
        ((1, 0, 0), 2, "element 16 of source, which has 16"),
        ((-2, 0, 0), 2, "element -2 of source, which has 16"),
        ((0, 5, 0), 3, "element 20 of target, which has 20"),
        ((0, -1, 0), 3, "element -1 of target, which has 20"),
        ((0, 0, 4), 4, "element 4 of counts, which has 4"),
        ((0, 2**31 - 100, 0), 3, "of target"),
    ],
)
def test_stray_access_is_reported_and_does_not_happen(checking, offsets, line, fault):
    memory = torch.zeros(128)
    target, counts = memory[32:52], memory[96:100]
    with pytest.raises(IndexRangeError) as caught:
        shifted_copy[(1,)](torch.ones(32)[8:24], target, counts, *offsets)
    place = f"test_settings.py:{shifted_copy.def_file_line_number + line}:"
    assert place in str(caught.value) and fault in str(caught.value)
    target.zero_(), counts.zero_()
    assert not memory.any()


def test_accesses_inside_and_masked_ones_pass(checking):
    target, counts = torch.zeros(20), torch.zeros(4)
    shifted_copy[(1,)](torch.ones(16), target, counts, 0, 4, 3)
    assert target.tolist() == [0] * 4 + [1] * 16 and counts.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("view", "n_spanned"),
    [
        (lambda x: x.reshape(8, 8)[:3, :2], 18),
        (lambda x: x.reshape(8, 8).T[:4, :3], 20),
        (lambda x: x[:16].expand(5, 16), 16),
        (lambda x: triton.reinterpret(x[:17].view(torch.int32), tl.float32), 17),
    ],
)
def test_extent_is_what_a_view_spans(view, n_spanned):
    tensors = view(torch.ones(64)), torch.zeros(16), torch.zeros(4)
    with settings(check_bounds=True):
        shifted_copy[(1,)](*tensors, n_spanned - 16, 0, 0)
        with pytest.raises(IndexRangeError, match=f"which has {n_spanned}"):
            shifted_copy[(1,)](*tensors, n_spanned - 15, 0, 0)


def test_empty_tensor_has_no_element(checking):
    with pytest.raises(IndexRangeError, match="source, which has 0"):
        shifted_copy[(1,)](torch.empty(0), torch.zeros(16), torch.zeros(4), 0, 0, 0)
