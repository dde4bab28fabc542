"""isotile compile --emit ascend-c."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/tile/data"
DOUBLE = """tile 1
kernel "double" (%x: ptr "x") {
  %lanes: i32[64] = iota <0, 1> @"double.py"7:9
  %p: ptr[64] = addptr %x, %lanes <8>
  %on: i1 = constant <-1>
  %zero: NUMBER = constant <0>
  %old: NUMBER[64] = load %p, %on, %zero @8:11
  %new: NUMBER[64] = add %old, %old @9:5
  store %p, %on, %new @9:5
  yield
}
"""
EMIT = "--emit", "ascend-c"


@pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++")
def test_the_manuals_example_runs_without_a_warning(isotile, build, tmp_path):
    isotile("compile", DATA / "exp.pipe", *EMIT, "-o", tmp_path / "exp.cpp")
    command = ["g++", "-std=c++17", "-O2", "-Wall", "-Werror", f"-I{ROOT}/include"]
    command += [f"-I{ROOT}/include/isotile/ascend-c", ROOT / "examples/simulate_ascend_c.cpp"]
    command += ["exp.cpp", f"-L{build}", "-lisotile", f"-Wl,-rpath,{build}", "-o", "exp"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "exp"], text=True) == "exp(1) = 2.718282\n"


@pytest.mark.parametrize(
    ("target", "call"),
    [("ascend-a2", "AscendC::Add("), ("ascend-a3", "AscendC::Add("), ("ascend-950", "asc_add(")],
)
def test_the_ir_is_compiled_first_and_keeps_its_lines(isotile, target, call):
    text = DOUBLE.replace("NUMBER", "f32")
    source = isotile("compile", "-", "--target", target, *EMIT, stdin=text).stdout
    assert call in source and "// double.py:9" in source and "pipe program" not in source
    program = isotile("compile", "-", "--target", target, stdin=text).stdout
    assert isotile("compile", "-", *EMIT, stdin=program).stdout == source


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["-", "--emit", "cuda"], 2, '--emit takes ascend-c, not "cuda"'),
        (["-", *EMIT, "--target", "cpu"], 2, "needs an Ascend target"),
        (["-", *EMIT, "--dump-after", "parse"], 2, "not the IR of --dump-after"),
        (["-", *EMIT, "-o", "kernel.so"], 2, "not a .so file"),
        (["-", *EMIT], 1, "needs one of the targets ascend-a2"),
        (["-", *EMIT, "--target", "ascend-950"], 1, "double.py:8:11: cannot emit"),
        ([DATA / "product-a2.pipe", *EMIT], 1, "product-a2.pipe:32:7: cannot emit dot"),
        ([DATA / "rarities.pipe", *EMIT], 1, "rarities.pipe:"),
        ([DATA / "exp.pipe", *EMIT, "--target", "ascend-950"], 1, "and not for ascend-950"),
    ],
)
def test_what_cannot_be_emitted_is_refused(isotile, arguments, status, message):
    done = isotile("compile", *arguments, stdin=DOUBLE.replace("NUMBER", "f64"), status=status)
    assert message in done.stderr and not done.stdout
