"""Kernels that cannot be compiled, machines that cannot compile them, and hostile names."""

import importlib.util

import pytest
import torch
import triton
import triton.language as tl

from isotile import (
    CompilerError,
    KernelAssertionError,
    KernelFormatError,
    StorageError,
    UnsupportedError,
)
from isotile.triton import _kernel, _settings, settings


@triton.jit
def in_assembly(x):
    value = tl.load(x)
    tl.store(x, tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [value], tl.int32, True, 1))


@tl.core.extern
def unknown_symbol(x, _semantic=None):
    types = {(tl.int32,): ("__nv_absent", tl.int32)}
    return tl.core.extern_elementwise("", "", [x], types, is_pure=True, _semantic=_semantic)


@triton.jit
def calls_the_unknown(x):
    value = tl.load(x)
    tl.store(x, unknown_symbol(value))


@pytest.mark.parametrize(
    ("kernel", "name"), [(in_assembly, "inline_asm"), (calls_the_unknown, "__nv_absent")]
)
def test_unsupported_operation_names_itself_and_its_line(kernel, name):
    with pytest.raises(UnsupportedError) as caught:
        kernel.warmup(torch.int32, grid=(1,))
    assert f"test_errors.py:{kernel.def_file_line_number + 2}:" in str(caught.value)
    assert name in str(caught.value)


@triton.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)


def filled(value):
    out = torch.zeros(1, dtype=torch.int32)
    fill[(1,)](out, value)
    return out.item()


def test_unsupported_fp8_lists_the_supported_ones():
    with pytest.raises(Exception, match="fp8e4b8.*fp8e4nv.*fp8e5"):
        fill.warmup(torch.float8_e4m3fnuz, 0, grid=(1,))


def test_malformed_text_is_located_and_is_no_models_fault():
    text = fill.warmup(torch.int32, 1, grid=(1,)).asm["generic"]
    with pytest.raises(KernelFormatError, match=r"^fill\.ttir:\d+:\d+"):
        _kernel.Kernel("fill.ttir", text[: text.index(b"tt.store")], _settings.current())


def test_missing_compiler(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("ISOTILE_CC", str(tmp_path / "absent-cc"))
        with pytest.raises(CompilerError, match="absent-cc"):
            filled(2)
        with settings(target="interpreter"):
            assert filled(2) == 2
        patch.delenv("ISOTILE_CC")
        patch.setenv("PATH", str(tmp_path))
        with pytest.raises(CompilerError, match="ISOTILE_CC"):
            filled(2)
    assert filled(2) == 2


def test_no_word_of_the_compiler_is_dropped(monkeypatch):
    monkeypatch.setenv("ISOTILE_CC", "cc" + " -w" * 32)
    with pytest.raises(CompilerError, match="more than 32 words"):
        filled(31)
    monkeypatch.setenv("ISOTILE_CC", "cc" + " -w" * 31)
    assert filled(31) == 31


def test_failing_compiler_is_quoted(monkeypatch, tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text("#!/bin/sh\necho out of order >&2\nexit 1\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("ISOTILE_CC", str(compiler))
    with pytest.raises(CompilerError, match="out of order"):
        filled(3)


def test_unwritable_cache(monkeypatch, tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    monkeypatch.setenv("ISOTILE_CACHE", str(tmp_path / "file/cache"))
    with pytest.raises(StorageError, match="not writable.*ISOTILE_CACHE.*/file"):
        filled(4)


def test_machine_code_is_made_again_when_only_triton_has_the_kernel(monkeypatch, tmp_path):
    assert filled(5) == 5
    fill.device_caches.clear()
    monkeypatch.setenv("ISOTILE_CACHE", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setenv("ISOTILE_CC", str(tmp_path / "absent-cc"))
        with pytest.raises(CompilerError):
            filled(5)
    assert filled(5) == 5 and len(list(tmp_path.rglob("*.so"))) == 1


RACER = """
    import ctypes, pathlib, sys, time
    import triton, triton.language as tl

    @triton.jit
    def fill(out, VALUE: tl.constexpr):
        tl.store(out, VALUE)

    class Cell(ctypes.c_int32):
        dtype = "int32"
        def data_ptr(self):
            return ctypes.addressof(self)

    pathlib.Path(sys.argv[0]).with_suffix(".ready").touch()
    while len(list(pathlib.Path().glob("*.ready"))) < 2:
        time.sleep(0.001)
    for value in range(3):
        fill[(1,)](cell := Cell(-1), value)
        print(cell.value)
"""


def test_two_processes_compile_at_once(start_script, tmp_path):
    env = {"ISOTILE_CACHE": tmp_path / "ours", "TRITON_CACHE_DIR": tmp_path / "tritons"}
    racers = [start_script(RACER, f"racer{i}.py", **env) for i in range(2)]
    try:
        assert [racer.communicate(timeout=300) for racer in racers] == [("0\n1\n2\n", "")] * 2
    finally:
        for racer in racers:
            racer.kill()
    assert len(list((tmp_path / "ours").rglob("*.so"))) == 3


HOSTILE = "*/ \"; MARK %s%n \\ $(touch MARK) `touch MARK` ??/ '"

HOSTILE_KERNEL = """
import triton
import triton.language as tl

@triton.jit(repr=lambda _: {name!r}, debug=True)
def main(restrict, größe_MARK, NULL):
    tl.device_print({text!r}, größe_MARK)
    tl.store(restrict + NULL, größe_MARK)
    tl.device_assert(größe_MARK < 5, {text!r})
"""


@pytest.mark.parametrize("name", ["main", "MARK_größe", 'a b;$(touch MARK)"*'])
def test_hostile_names_are_only_data(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ISOTILE_CACHE", str(tmp_path / "-o $(touch MARK) 'cache'"))
    text, path = HOSTILE + "\n#error MARK\n", tmp_path / f"{HOSTILE.replace('/', '')}\nö.py"
    path.write_text(HOSTILE_KERNEL.format(name=name, text=text), encoding="utf-8")
    spec = importlib.util.spec_from_file_location("hostile", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))

    out = torch.zeros(4, dtype=torch.int32)
    with settings(check_bounds=True):
        kernel = module.main[(1,)](out, 3, 2)
        assert out.tolist() == [0, 0, 3, 0] and text in capsys.readouterr().out
        with pytest.raises(KernelAssertionError) as caught:
            module.main[(1,)](out, 7, 2)
        assert HOSTILE in str(caught.value) and "ö.py:9:" in str(caught.value)
        with pytest.raises(IndexError, match="of restrict"):
            module.main[(1,)](out, 3, 4)
    assert "MARK" not in kernel.asm["c"] and not (tmp_path / "MARK").exists()
