"""isotile.triton.PipeProgram: programs that were written by hand, or saved."""

import pickle

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

from isotile import (
    ArgumentTypeError,
    FindingError,
    InvalidArgumentError,
    KernelFormatError,
    StorageError,
)
from isotile.triton import PipeProgram, settings, simulations

SCALE = """\
// A comment may come first.
pipe 1
chip ascend-a2
kernel "scale" (%x: ptr "x", %factor: f32 "factor") {
  %tile: f32[64] = buffer <ub, 0, 1>
  core <vector0> {
    %at: i64 = bitcast %x
    MTE2 %tile <- load_block %at, true, f32 0, i64 4, i64 0, i64 64
    set_flag <MTE2, V, 0>
    wait_flag <MTE2, V, 0>
    V %tile <- mul %tile, %factor
    set_flag <V, MTE3, 0>
    wait_flag <V, MTE3, 0>
    MTE3 store_block %at, true, %tile, i64 4, i64 0, i64 64
  }
}
"""
RACY = SCALE.replace("set_flag <MTE2, V, 0>", "").replace("wait_flag <MTE2, V, 0>", "")


@pytest.mark.parametrize("module", [np, torch])
def test_program_runs_on_arrays_and_tensors(module):
    program, x = PipeProgram(SCALE), module.arange(70, dtype=module.float32)
    assert (program.name, program.target) == ("scale", "ascend-a2")
    assert program.parameters == [("x", "ptr"), ("factor", "f32")]
    with simulations() as runs:
        simulation = program[1](x[2:], np.float32(0.5))
    assert x.tolist() == [i / 2 if 2 <= i < 66 else i for i in range(70)]
    assert runs == [simulation] and simulation.utilisation["vector.V"] > 0


def test_finding_is_an_error_that_carries_the_simulation(tmp_path):
    (tmp_path / "racy.pipe").write_text(RACY)
    with pytest.raises(FindingError, match=r"racy\.pipe:11") as caught:
        PipeProgram.open(tmp_path / "racy.pipe")[(1,)](np.ones(64, np.float32), 2)
    finding = caught.value.simulation.findings[0]
    assert (finding.fault, finding.message) == ("race", str(caught.value))
    assert {place["line"] for place in finding.places} == {8, 11}
    assert str(pickle.loads(pickle.dumps(caught.value))) == finding.message


def test_step_limit_is_a_finding():
    with pytest.raises(FindingError, match="step"), simulations(step_limit=2):
        PipeProgram(SCALE)[1](np.ones(64, np.float32), 2)


def test_checking_mode_keeps_a_program_within_its_arrays():
    program, memory = PipeProgram(SCALE), np.ones(128, np.float32)
    with settings(check_bounds=True):
        program[1](memory[64:], 2)
        with pytest.raises(FindingError, match="pipe program:8"):
            program[1](memory[:63], 2)
    assert memory.tolist() == [1] * 64 + [2] * 64


def test_compiled_program_is_saved_and_launched_on_a_grid(tmp_path):
    @triton.jit
    def number(out, base):
        x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
        tl.store(out + (x * 3 + y) * 4 + z, base + 100 * x + 10 * y + z)

    with settings(target="ascend-950"):
        text = number.warmup(torch.int32, 7, grid=(1,)).asm["pipe"]
    (tmp_path / "number.pipe").write_text(text)
    out = np.zeros((2, 3, 4), np.int32)
    PipeProgram.open(tmp_path / "number.pipe")[2, 3, 4](out, -5000)
    assert (out == np.fromfunction(lambda x, y, z: 100 * x + 10 * y + z - 5000, out.shape)).all()
    with pytest.raises(KernelFormatError, match="checksum"):
        PipeProgram(text.replace('"number"', '"other"'))


def test_bad_program_is_explained(tmp_path):
    with pytest.raises(StorageError, match="absent.pipe"):
        PipeProgram.open(tmp_path / "absent.pipe")
    with pytest.raises(KernelFormatError, match="does not begin like a pipe program"):
        PipeProgram("module {}")
    with pytest.raises(KernelFormatError, match=r"^mine:11:"):
        PipeProgram(SCALE.replace("mul %tile", "mul %tyle"), file_name="mine")
    with pytest.raises(ArgumentTypeError, match="text must be a string"):
        PipeProgram(tmp_path)


def test_bad_launch_is_explained():
    program, x = PipeProgram(SCALE), np.ones(64, np.float32)
    for error, message, grid, args in (
        (ArgumentTypeError, "takes 2 arguments, not 1", 1, [x]),
        (ArgumentTypeError, "x must be a tensor, not list", 1, [[1.0], 2]),
        (ArgumentTypeError, "factor must be a number", 1, [x, "2"]),
        (InvalidArgumentError, "x is read-only", 1, [np.broadcast_to(x, 64), 2]),
        (InvalidArgumentError, "1 to 3 sizes", (1, 1, 1, 1), [x, 2]),
        (InvalidArgumentError, "each size of the grid", -1, [x, 2]),
        (ArgumentTypeError, "grid must hold integers", 1.5, [x, 2]),
    ):
        with pytest.raises(error, match=message):
            program[grid](*args)
