"""The request for Triton-Ascend's extensions, and what they give a kernel's host code."""

import inspect
import re

import pytest
import torch
import triton
import triton.language as tl

from isotile import ArgumentTypeError, InvalidArgumentError, UnsupportedError
from isotile.triton import enable_ascend_extensions, settings

SCRIPT = """
    {request}
    import numpy
    import triton
    import triton.language as tl
    import triton.language.extra.cann.extension as al
    from triton.language.extra.ascend.libdevice import relu

    @triton.jit
    def tail(x):
        part = al.extract_slice(tl.load(x + tl.arange(0, 5)), (2,), (3,), (1,))
        tl.store(x + tl.arange(0, 3), relu(part))

    class Pointer:
        dtype, data_ptr = "float32", lambda self: x.ctypes.data

    x = numpy.arange(-3, 2, dtype="float32")
    tail[(1,)](Pointer(), multibuffer=True)
    print(x.tolist())
"""


@pytest.mark.parametrize(
    ("call", "variable"),
    [("import isotile.triton; isotile.triton.enable_ascend_extensions()", None), ("", 1)],
)
def test_call_or_variable_gives_the_import_names(script, call, variable):
    text = SCRIPT.format(request=call)
    output = script(text, ISOTILE_TRITON_ASCEND=variable, ISOTILE_TARGET="ascend-950")
    assert output == "[0.0, 0.0, 1.0, 0.0, 1.0]\n"


@pytest.mark.parametrize(
    ("variable", "message"),
    [("0", "No module named 'triton.language.extra.cann'"), ("yes", "must be 0 or 1, not 'yes'")],
)
def test_variable_can_be_off_or_wrong(start_script, variable, message):
    with start_script(SCRIPT.format(request=""), ISOTILE_TRITON_ASCEND=variable) as process:
        assert message in process.communicate(timeout=300)[1]


@triton.jit
def double(x, out, N: tl.constexpr):
    for turn in range(4):
        i = turn * N + tl.arange(0, N)
        tl.store(out + i, tl.load(x + i) * 2)


def launch(kernel=double, n=64, **options):
    x, out = torch.rand(4 * n), torch.zeros(4 * n)
    compiled = kernel[(1,)](x, out, n, **options)
    assert torch.equal(out, x * 2)
    return compiled


def test_triton_is_stock_without_the_request():
    owners = triton, tl, tl.core, tl.math, tl.extra, tl.tensor, triton.Config
    with settings(target="interpreter"):
        launch()
        before = [dict(vars(owner)) for owner in owners]
        with enable_ascend_extensions():
            enable_ascend_extensions().close()
            launch(n=24, unit_flag=True)
        assert before == [dict(vars(owner)) for owner in owners]
        double.device_caches.clear()
        with pytest.raises(KeyError, match="unit_flag"):
            launch(unit_flag=True)
        with pytest.raises(triton.CompilationError, match="power of 2"):
            launch(n=24)
        assert "num_aicore" not in triton.runtime.driver.active.utils.get_device_properties(0)


@pytest.mark.parametrize(("target", "n_cube"), [("cpu", 20), ("ascend-a3", 24), ("ascend-950", 32)])
def test_every_target_has_core_counts(ascend_extensions, target, n_cube):
    utils = triton.runtime.driver.active.utils
    with settings(target=target):
        found = utils.get_device_properties(torch.device("cpu"))
        assert found["num_aicore"] == utils.get_aicore_num() == n_cube
        assert found["num_vectorcore"] == utils.get_aivector_core_num() == 2 * n_cube


@pytest.mark.parametrize(
    ("options", "outside", "equal_to"),
    [
        ({"multibuffer": False}, {}, {"slots": 1}),
        ({"multibuffer": True}, {"slots": 1}, {"slots": 2}),
        ({"force_simt_only": True}, {}, {"vector_mode": "simt"}),
        ({"compile_mode": "simd"}, {"vector_mode": "simt"}, {"vector_mode": "simd"}),
        ({"inject_barrier_all": True}, {}, {"disable": "flags"}),
    ],
)
def test_option_acts_as_its_setting(ascend_extensions, options, outside, equal_to):
    with settings(target="ascend-950", **outside):
        given, plain = launch(**options).asm["pipe"], launch().asm["pipe"]
        with settings(**equal_to):
            assert given == launch().asm["pipe"] != plain


def test_option_leaves_the_work_beside_a_dot_to_one_core(ascend_extensions):
    @triton.jit
    def square(x):
        at = x + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        tl.store(at, tl.exp(tl.dot(tl.load(at), tl.load(at))))

    def pipe(**options):
        return square.warmup(torch.float16, grid=(1,), **options).asm["pipe"]

    with settings(target="ascend-a2", pipeline="skew"):
        given, plain = pipe(enable_auto_bind_sub_block=False), pipe()
        with settings(disable="split"):
            assert given == pipe() != plain


def test_other_options_are_ignored_and_wrong_ones_refused(ascend_extensions):
    with settings(target="ascend-a2"):
        assert launch(unit_flag=True, tile_mix_cube_loop=2).asm["pipe"] == launch().asm["pipe"]
        with pytest.raises(KeyError, match="multi_buffer"):
            launch(multi_buffer=True)
        with pytest.raises(ArgumentTypeError, match="multibuffer must be True or False"):
            launch(multibuffer="no")
        with pytest.raises(InvalidArgumentError, match="compile_mode must be one of simd, "):
            launch(compile_mode="simt")


def test_autotuner_chooses_among_options(ascend_extensions):
    configs = [
        triton.Config({"multibuffer": False}),
        triton.Config({}, multibuffer=True, unit_flag=True),
    ]
    tuned = triton.autotune(configs, key=[])(double)
    with settings(target="ascend-a2", disjoint_tensors=True):
        launch(tuned, n=4096)
    assert tuned.best_config.kwargs == {"multibuffer": True, "unit_flag": True}
    with pytest.raises(TypeError, match="unit_flags"):
        triton.Config({}, unit_flags=True)
    with pytest.raises(UnsupportedError, match="list them in configs"):
        triton.autotune([], key=[], hints={"split_params": {}})


@triton.jit
def scoped(x):
    with tl.extra.cann.extension.scope(core_mode="vector"):
        tl.store(x, 1)


@triton.jit
def buffered(x):
    triton.extension.buffer.language.alloc(tl.float32, [8])


@pytest.mark.parametrize(("kernel", "name"), [(scoped, "scope"), (buffered, "alloc")])
def test_missing_extension_names_itself_and_its_line(ascend_extensions, kernel, name):
    line = inspect.getsourcelines(kernel.fn)[1] + 2
    message = f"{__file__}:{line}: Triton-Ascend's {name} is not supported"
    with pytest.raises(triton.CompilationError, match=re.escape(message)):
        kernel[(1,)](torch.zeros(1))
