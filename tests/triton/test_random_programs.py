"""Random programs give the interpreter's bits after each pass, as compiled code and on the chips.

ISOTILE_TEST_ROUNDS=N runs N times as many seeds. They run in a child process, so that a crash also
names its seed.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import random_kernels
from extent import extent
from random_kernels.compare import REFERENCE, Configuration, Trial

N_INTERPRETED, N_COMPILED, N_SIMULATED = extent((14, 7, 4), (40, 14, 10))

each_round = pytest.mark.parametrize("turn", range(int(os.environ.get("ISOTILE_TEST_ROUNDS", 1))))


def compare(folder, seeds, *options):
    support = Path(random_kernels.__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-m", "random_kernels", folder, *map(str, seeds), *options],
        cwd=support,
        capture_output=True,
        text=True,
    )
    last_step = done.stdout.strip().rpartition("\n")[2]
    if done.returncode:
        pytest.fail(f"status {done.returncode} at {last_step}\n{done.stderr}", pytrace=False)
    assert last_step.startswith(f"seed {seeds[-1]},")


def trial_of(program, folder):
    path = folder / f"seed_{program.seed}.py"
    path.write_text(program.source)
    return Trial(program, path)


@each_round
def test_no_pass_changes_the_bits_and_its_text_reads_back(tmp_path, turn):
    first = 1_000_000 + turn * N_INTERPRETED
    compare(tmp_path, range(first, first + N_INTERPRETED))


@each_round
def test_compiled_code_gives_the_same_bits(tmp_path, isotile, turn):
    isas = json.loads(isotile("info", "--json").stdout)["isas"]
    compare(tmp_path, range(turn * N_COMPILED, (turn + 1) * N_COMPILED), "--isas", *isas)


@each_round
@pytest.mark.parametrize("kind", [[], ["--mixed"]], ids=["general", "mixed"])
def test_the_chips_give_the_same_bits_and_no_finding(tmp_path, kind, turn):
    compare(tmp_path, range(turn * N_SIMULATED, (turn + 1) * N_SIMULATED), "--chips=4", *kind)


def test_a_seed_gives_the_same_program_in_every_process():
    code = "import random_kernels as r; print(*(r.generate(seed) for seed in range(20)))"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(random_kernels.__file__).parents[1],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == " ".join(str(random_kernels.generate(seed)) for seed in range(20)) + "\n"


def test_results_are_mostly_finite_and_a_wrong_bit_in_them_is_noticed(tmp_path):
    n_written = n_finite = 0
    for seed in range(10):
        trial = trial_of(random_kernels.generate(seed), tmp_path)
        for name, tensor in trial.wanted.items():
            written = tensor.differences(trial.inputs[name])
            n_written += len(written)
            n_finite += np.count_nonzero(tensor.is_finite()[written])
        tensor.bits[np.flatnonzero(tensor.is_finite())[-1]] ^= 1
        with pytest.raises(AssertionError, match="1 elements of .* differ"):
            trial.check(Configuration(REFERENCE))
    assert n_finite > 0.9 * n_written > 0
