"""The back end "hccl", between two processes."""

import os
import subprocess
import sys
from pathlib import Path


def test_collectives_and_data_parallel_training(tmp_path):
    program, env = (
        Path(__file__).with_name("two_ranks.py"),
        os.environ | {"ISOTILE_NPU_TIMEOUT": "30"},
    )
    logs = [tmp_path / f"{rank}.log" for rank in range(2)]
    ranks = []
    try:
        for rank, log in enumerate(logs):
            with open(log, "w") as file:
                command = [sys.executable, program, str(rank), tmp_path / "meeting"]
                ranks.append(subprocess.Popen(command, env=env, stderr=file))
        statuses = [process.wait(120) for process in ranks]
    finally:
        for process in ranks:
            process.kill()
    assert statuses == [0, 0], "\n".join(log.read_text() for log in logs)
