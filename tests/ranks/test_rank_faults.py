"""Ranks that do not match refuse to start, and one that dies ends the job with errors."""

import json
import shutil
import signal
import subprocess

import pytest

import mpi_jobs
from serving import TEXT, read_reply, request_bytes
from tiny_folder import write_folder
from tiny_models import tiny_model

ENDLESS = {"prompt": "a", "ignore_eos": True, "stream": True, "max_tokens": 60000}
ON_RANK_1 = '[ "$OMPI_COMM_WORLD_RANK" = 1 ] && shift; words=$1; eval "exec $words"'


def refusal(build, usual, other):
    """What rank 0 says if rank 1 has the other words."""
    lines = [f"{build / 'isotile'} run {words} Hello -n2" for words in [usual, other]]
    done = mpi_jobs.run(build, 3, ["sh", "-c", ON_RANK_1, "sh", *lines], status=1)
    assert done.stdout == [""] * 3 and done.stderr[0].count("\n") == 1, done
    return done.stderr[0]


def test_another_option_is_named(build, folder):
    model = folder("qwen3_moe")
    message = refusal(build, model, f"{model} --kv-type=q8")
    assert "ranks 0 and 1 differ in their --kv-type" in message


def test_one_other_weight_is_noticed(build, folder, tmp_path):
    model = tiny_model("qwen3_moe")
    model.tensors["model.layers.1.mlp.experts.0.up_proj.weight"][3, 5] += 1
    message = refusal(build, folder("qwen3_moe"), write_folder(model, tmp_path / "other"))
    assert "ranks 0 and 1 differ in their model" in message


def test_a_rank_that_cannot_load_tells_rank_0(build, folder, tmp_path):
    message = refusal(build, folder("qwen3_moe"), tmp_path / "absent")
    assert "rank 1" in message and "absent" in message


def test_a_draft_model_is_refused(build, folder):
    words = f"{folder('qwen3_moe')} --draft {folder('qwen3')}"
    assert "--draft ngram" in refusal(build, words, words)


def test_ranks_share_the_memory_of_their_machine(build, folder, isotile):
    n_free = json.loads(isotile("info", "--json").stdout)["available_memory_bytes"]
    words = f"{folder('qwen3_moe')} --kv-memory={n_free // 2}"
    assert "is available to each rank" in refusal(build, words, words)


def test_a_build_without_mpi_says_how_to_get_it(build, folder, tmp_path):
    """Only the variables that mpirun sets are here, and no module is beside the command."""
    command = [shutil.copy(build / "isotile", tmp_path), "run", folder("qwen3_moe"), "Hello"]
    launched = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}
    done = subprocess.run(command, env=launched, capture_output=True, text=True)
    assert done.returncode == 1 and "libopenmpi-dev" in done.stderr


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_clients_get_errors_and_the_job_ends(connect, folder, serve_on, fate):
    model = folder("qwen3_moe", max_position_embeddings=1 << 16)
    with serve_on(3, model, "--rank-timeout=2", outlive=fate == signal.SIGKILL) as job:
        server = connect(job)
        sockets = [server.send(request_bytes(TEXT, ENDLESS)) for _ in range(3)]
        replies = [read_reply(connection) for connection in sockets]
        assert all(reply.readline().startswith(b"data: ") for reply in replies)
        job.signal(2, fate)
        for reply, connection in zip(replies, sockets, strict=True):
            events = [line[6:] for line in reply if line.startswith(b"data: {")]
            assert "rank 2" in json.loads(events[-1])["error"]["message"]
            connection.close()
        assert job.wait() != 0 or fate == signal.SIGKILL
        assert "rank 2" in job.stderr(0).splitlines()[-1]


def test_an_idle_server_notices_too(connect, folder, serve_on):
    with serve_on(2, folder("qwen3_moe")) as job:
        connect(job)
        job.signal(1, signal.SIGKILL)
        assert job.wait() != 0 and "rank 1" in job.stderr(0)


def test_a_signal_to_rank_0_ends_all_ranks_cleanly(connect, folder, serve_on):
    with serve_on(2, folder("qwen3_moe")) as job:
        connect(job).post(TEXT, {"prompt": "a", "max_tokens": 2})
        job.signal(0, signal.SIGTERM)
        assert job.wait() == 0 and job.stderr(1) == "", job.log()
