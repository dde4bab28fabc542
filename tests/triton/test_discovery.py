"""How Triton finds the back end, and what that costs a program that does not use it."""

import types

import pytest
import torch
import triton
from triton.backends import backends
from triton.runtime.driver import _create_driver

import isotile.triton
from isotile import UnsupportedError
from isotile.triton import _stages
from isotile.triton.compiler import Backend
from isotile.triton.driver import Driver


def test_import_of_triton_loads_little(script):
    code = """
        import sys, triton
        assert "isotile" in triton.backends.backends and "torch" not in sys.modules
        print(*sorted(name for name in sys.modules if name.startswith("isotile.")))
    """
    loaded = script(code, ISOTILE_LIBRARY="absent.so").split()
    ours = ["isotile.triton", "isotile.triton.compiler", "isotile.triton.driver"]
    assert loaded == ["isotile._errors", *ours]


@pytest.mark.parametrize("first", ["isotile.triton.driver", "isotile.triton.compiler"])
def test_back_end_may_be_imported_before_triton(script, first):
    script(f"import {first}, triton; assert 'isotile' in triton.backends.backends")


def test_triton_with_more_abstract_methods_still_imports(script):
    script("""
        import abc, builtins
        build = builtins.__build_class__

        def build_stricter(body, name, *bases, **options):
            made = build(body, name, *bases, **options)
            if name in ("BaseBackend", "DriverBase"):
                made.added = abc.abstractmethod(lambda self: None)
                abc.update_abstractmethods(made)
            elif made.__module__.startswith("triton.") and hasattr(made, "added"):
                if name != "GPUDriver":
                    made.added = None
                    abc.update_abstractmethods(made)
            return made

        builtins.__build_class__ = build_stricter
        import triton
        assert "added" in triton.backends.DriverBase.__abstractmethods__
        assert "isotile" in triton.backends.backends
    """)


def test_missing_triton_is_explained(script):
    code = """
        import sys
        sys.modules["triton"] = None
        import isotile.triton
        with isotile.triton.settings(target="ascend-a2"), isotile.triton.simulations():
            assert isotile.triton.PipeProgram
        try:
            isotile.triton.activate()
        except ImportError as error:
            print(error)
    """
    assert "pip install 'isotile[triton]'" in script(code)


def test_other_version_gets_a_warning(monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.90.0")
    with pytest.warns(UserWarning, match="made for Triton 3.9, and this is 3.90.0"):
        _stages.Pipeline("cpu", None)


def test_gluon_is_refused():
    with pytest.raises(UnsupportedError, match="Gluon"):
        _stages.Pipeline("cpu", triton.backends.compiler.Language.GLUON)


class Gpu:
    is_there = False

    @classmethod
    def is_active(cls):
        return cls.is_there


@pytest.fixture
def machine(monkeypatch):
    """One without a GPU, until Gpu.is_there is set."""
    monkeypatch.delenv("TRITON_DEFAULT_BACKEND")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name in set(backends) - {"isotile"}:
        monkeypatch.delitem(backends, name)
    monkeypatch.setitem(backends, "gpu", types.SimpleNamespace(driver=Gpu))
    monkeypatch.setattr(triton.runtime.driver, "_active", None)
    monkeypatch.setattr(triton.runtime.driver, "_default", None)


def test_it_is_the_default_without_a_gpu(machine):
    assert isinstance(_create_driver(), Driver)


def test_it_leaves_a_gpu_alone_until_asked(machine, monkeypatch):
    monkeypatch.setattr(Gpu, "is_there", True)
    assert isinstance(triton.runtime.driver.active, Gpu)
    isotile.triton.activate()
    assert triton.runtime.driver.active.get_current_target().backend == "isotile"
    assert triton.runtime.driver.active.get_current_device() < 0  # not the GPU's cache of kernels
    triton.runtime.driver.reset_active()
    assert isinstance(triton.runtime.driver.active, Gpu)
    monkeypatch.setenv("TRITON_DEFAULT_BACKEND", "isotile")
    assert isinstance(_create_driver(), Driver)


def test_it_leaves_alone_a_gpu_that_only_torch_sees(machine, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert not Driver.is_active()


def test_it_is_off_when_another_is_chosen(machine, monkeypatch):
    monkeypatch.setenv("TRITON_DEFAULT_BACKEND", "gpu")
    assert not Driver.is_active()


def test_activate_needs_the_entry_point(monkeypatch):
    monkeypatch.delitem(backends, "isotile")
    with pytest.raises(UnsupportedError, match="install isotile with pip"):
        isotile.triton.activate()


def test_torch_does_not_take_it_for_its_own_cpu_back_end():
    from torch.utils import _triton

    assert not _triton.has_triton_cpu_backend()
    assert torch.cuda.is_available() or not _triton.has_triton()


def test_cache_key_follows_the_settings():
    def key(arch):
        return Backend(triton.backends.compiler.GPUTarget("isotile", arch, 32)).hash()

    assert key("cpu") == key(f"cpu:isa={isotile.ops.get_isa()}")
    assert len({key("cpu"), key("interpreter"), key("cpu:check_bounds=1")}) == 3
