"""`isotile compile`. It needs no Triton, so it also runs on the sanitized build."""

import ctypes
import os
import re
import shutil

import pytest

PASSES = "parse check blockify carry access decompose legalise hoist simplify fuse group borrow"

BIAS_GELU = """\
#loc = loc("gelu.py":3:1)
module {
  tt.func public @gelu(%x: !tt.ptr<f32> loc("data"(#loc)), %bias: !tt.ptr<f32>, %n: i32) {
    %size = arith.constant 256 : i32
    %half = arith.constant dense<5.000000e-01> : tensor<256xf32>
    %one = arith.constant dense<1.000000e+00> : tensor<256xf32>
    %root = arith.constant dense<0.707106769> : tensor<256xf32>
    %id = tt.get_program_id x : i32
    %first = arith.muli %id, %size : i32
    %range = tt.make_range {end = 256 : i32, start = 0 : i32} : tensor<256xi32>
    %firsts = tt.splat %first : i32 -> tensor<256xi32>
    %i = arith.addi %firsts, %range : tensor<256xi32>
    %ns = tt.splat %n : i32 -> tensor<256xi32>
    %inside = arith.cmpi slt, %i, %ns : tensor<256xi32>
    %xs = tt.splat %x : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
    %at_x = tt.addptr %xs, %i : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
    %biases = tt.splat %bias : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
    %at_bias = tt.addptr %biases, %i : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
    %0 = tt.load %at_x, %inside : tensor<256x!tt.ptr<f32>> loc(#loc)
    %1 = tt.load %at_bias, %inside : tensor<256x!tt.ptr<f32>>
    %2 = arith.addf %0, %1 : tensor<256xf32>
    %3 = arith.mulf %2, %root : tensor<256xf32>
    %4 = math.erf %3 : tensor<256xf32> loc("gelu.py":8:20)
    %5 = arith.addf %4, %one : tensor<256xf32>
    %6 = arith.mulf %2, %half : tensor<256xf32>
    %7 = arith.mulf %6, %5 : tensor<256xf32>
    tt.store %at_x, %7, %inside : tensor<256x!tt.ptr<f32>>
    tt.return
  }
}
"""

EMPTY = "tt.func public @empty() {\n  tt.return\n}\n"


@pytest.fixture
def translate(isotile):
    def run(text, *flags):
        return isotile("compile", "-", *flags, stdin=text).stdout

    return run


@pytest.fixture
def refusal(isotile):
    def run(text, *flags, status=1, **env):
        done = isotile("compile", "-", *flags, stdin=text, status=status, env=env)
        assert done.stdout == ""
        return done.stderr

    return run


def operations(ir, depth):
    """The names of the operations that are so many blocks deep. The loop over programs is one."""
    return re.findall(rf"^ {{{2 * depth}}}(?:%.* = )?([a-z_]+)", ir, re.MULTILINE)


def without_places(ir):
    """On reading, an operation that has no place gets the one in that text."""
    return re.sub(r' @("[^"]*")?\d+:\d+', "", ir)


def test_equal_input_gives_equal_c_wherever_it_comes_from_or_goes(isotile, translate, tmp_path):
    (tmp_path / "k.ttir").write_text(BIAS_GELU)
    source = translate(BIAS_GELU)
    assert "void tile_kernel(" in source and translate(BIAS_GELU, "-o", "-") == source
    done = isotile("compile", tmp_path / "k.ttir", "--target", "cpu", "-o", tmp_path / "k.c")
    assert (done.stdout, done.stderr) == ("", "") and (tmp_path / "k.c").read_text() == source


@pytest.mark.parametrize("compiler", ["gcc", "clang -g0"])
def test_a_so_file_gets_the_machine_code(isotile, tmp_path, compiler):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"{compiler} is not installed")
    env = {"ISOTILE_CC": compiler, "ISOTILE_CACHE": str(tmp_path / "a b; $(c)")}
    for name in "built.so", "cached.so":
        isotile("compile", "-", "-o", tmp_path / name, stdin=BIAS_GELU, env=env)
    code = (tmp_path / "built.so").read_bytes()
    assert code == (tmp_path / "cached.so").read_bytes()
    assert (b"clang version" in code) == compiler.startswith("clang")
    assert ctypes.CDLL(tmp_path / "built.so").tile_kernel
    assert sorted(path.suffix for path in tmp_path.glob("a b*/kernels/*")) == [".c", ".so"]


def test_a_pipe_or_link_is_written_to_and_not_replaced(translate, tmp_path):
    pipe, link = tmp_path / "pipe", tmp_path / "link"
    os.mkfifo(pipe)
    link.symlink_to("target")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for output in pipe, link:
            translate(EMPTY, "--dump-after", "parse", "-o", output)
        assert pipe.is_fifo() and link.is_symlink()
        assert reader.read() == (tmp_path / "target").read_text() != ""


def test_the_ir_after_each_pass_reads_back(translate, refusal):
    listed = refusal("", "--dump-after", "melt", status=2)
    assert f'no pass "melt"; choose from: {", ".join(PASSES.split())}' in listed
    for name in PASSES.split():
        ir = translate(BIAS_GELU, "--dump-after", name)
        assert without_places(translate(ir, "--dump-after", "parse")) == without_places(ir)
    assert "erf_f32" in translate(ir).split("void tile_kernel(")[1]


def test_bias_and_gelu_are_one_group_without_a_temporary(translate):
    ir = translate(BIAS_GELU, "--dump-after", "fuse")
    assert operations(ir, 2).count("group") == 1
    makers = re.findall(r"^    %\d+: \w+\[256\] = (\w+)", ir, re.MULTILINE)
    assert makers == ["load_block", "load_block", "group"]


def test_a_contiguous_masked_access_is_no_gather(translate):
    """Gathers remain within the block accesses, for indices that wrap around."""
    names = operations(translate(BIAS_GELU, "--dump-after", "access"), 2)
    accesses = [name for name in names if name.startswith(("load", "store"))]
    assert accesses == ["load_block", "load_block", "store_block"]


def test_disabled_passes_are_left_out(translate, refusal):
    ir = translate(BIAS_GELU, "--dump-after", "group", "--disable", "fuse")
    assert operations(ir, 2).count("group") == 6
    ir = translate(BIAS_GELU, "--dump-after", "fuse", "--disable", "access", "--disable", "fuse")
    assert "_block" not in ir and "group" not in ir
    assert "cannot be disabled" in refusal(BIAS_GELU, "--disable", "legalise", status=2)


def test_bounds_are_checked_or_that_is_refused(translate, refusal):
    checking = ["--check-bounds", "--dump-after", "borrow"]
    for text in BIAS_GELU, translate(BIAS_GELU, "--dump-after", "carry"):
        assert operations(translate(text, *checking), 2).count("check") == 3
    for flags in ["access"], ["legalise", "--disable", "access"]:
        late = translate(BIAS_GELU, "--dump-after", *flags)
        assert "bounds cannot be checked" in refusal(late, *checking)


def test_no_name_reaches_the_c_source(isotile, translate, tmp_path):
    def kernel(name):
        speakers = (
            f'tt.print "{name}" {{hex = false, isSigned = array<i32: 1>}} : %n : i32\n'
            f'tt.assert %inside, "{name}" : tensor<256xi1>\n'
        )
        text = BIAS_GELU.replace("@gelu", f'@"{name}"').replace("tt.return", speakers + "tt.return")
        return text.replace('"gelu.py"', f'"{name}"').replace('"data"', f'"{name}"')

    hostile = kernel(r"*/ \22); abort(); \0A#include <x> %s%n \\ \1B[2J \FF $(x) ??/")
    path = tmp_path / '*\n#error "%n.ttir'
    path.write_text(hostile)
    source = isotile("compile", path, "--check-bounds").stdout
    assert source == translate(kernel("plain"), "--check-bounds")
    ir = isotile("compile", path, "--dump-after", "parse").stdout
    assert ir.replace("\n", "").isprintable()
    assert without_places(translate(ir, "--dump-after", "parse")) == without_places(ir)


def test_a_missing_or_failing_compiler_says_so(refusal, tmp_path):
    output = ["-o", tmp_path / "k.so"]
    said = refusal(EMPTY, *output, ISOTILE_CC="no-such-cc")
    assert "no-such-cc was not found" in said and "ISOTILE_CC" in said
    said = refusal(EMPTY, *output, ISOTILE_CC="", CC="", PATH=str(tmp_path))
    assert "cc, gcc or clang was not found" in said
    assert re.search("false failed on .*: no message", refusal(EMPTY, *output, ISOTILE_CC="false"))
    assert "true wrote nothing" in refusal(EMPTY, *output, ISOTILE_CC="true")
    assert not list(tmp_path.iterdir())


def test_an_unwritable_cache_says_so(refusal, tmp_path):
    (tmp_path / "file").touch()
    said = refusal(EMPTY, "-o", tmp_path / "k.so", ISOTILE_CACHE=str(tmp_path / "file"))
    assert "cache is not writable" in said and "ISOTILE_CACHE" in said and str(tmp_path) in said


def test_outputs_that_make_no_sense_are_refused(isotile, refusal, tmp_path):
    assert "gives text" in refusal(EMPTY, "--dump-after", "fuse", "-o", tmp_path / "k.so", status=2)
    assert "cannot write" in refusal(EMPTY, "-o", tmp_path / "absent" / "k.c")
    path = tmp_path / "k.ttir"
    path.write_text(EMPTY)
    assert "would replace" in isotile("compile", path, "-o", path, status=2).stderr


def test_files_are_read_as_people_save_them(translate, refusal):
    source = translate(BIAS_GELU)
    for text in BIAS_GELU, translate(BIAS_GELU, "--dump-after", "parse"):
        assert translate("\ufeff" + text.replace("\n", "\r\n").rstrip()) == source
        assert translate("\n// é\n" + text.replace("\n", " \n\n").replace("  ", "\t")) == source
        assert translate(text.replace("\n", " // old Mac\r")) == source
    assert "UTF-16" in refusal(BIAS_GELU.encode("utf-16"))


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("%0, %1 :", "%0, %9 :", "standard input:21:5: %9 is not defined"),
        ("%0, %1 :", "%0, %i :", "standard input:21:5: add: the types"),
        ("%4 = math", "%4 math", "standard input:23:8: expected `=`, but found `math.erf`"),
        ("math.erf", "math.cbrt", "gelu.py:8:20: math.cbrt is not supported"),
        ("%n: i32", "%n: i128", "standard input:3:3: the type i128 is not supported"),
        ("%n: i32", "%n: i32, %t: tensor<4xi32>", "standard input:3:3: a kernel takes only"),
        ('loc("gelu.py":3:1)', "#ttg.blocked<{}>", "standard input:1:8: #loc is no location"),
        (BIAS_GELU, "", "standard input is empty"),
    ],
    ids=["value", "types", "syntax", "operation", "type", "parameter", "ttgir", "empty"],
)
def test_an_error_names_its_place(refusal, old, new, message):
    said = refusal(BIAS_GELU.replace(old, new).replace("\n", "\r\n"))
    assert message in said and said.count("\n") == 1
