"""A set of requests whose replies any number of ranks must give, bit for bit."""

import functools
import itertools
import json

import pytest

import hashed
import mpi_jobs
from serving import Server
from tiny_folder import write_folder
from tiny_models import tiny_model

TRUNK = hashed.text(150)
REQUESTS = [
    {"prompt": TRUNK, "temperature": 0},
    {"prompt": TRUNK[:100] + "and", "n": 3, "top_k": 20, "frequency_penalty": 0.5},
    {"prompt": "a", "max_tokens": 40, "logit_bias": {"97": 9}},
    {"prompt": TRUNK[:70], "echo": True, "max_tokens": 2},
    {"prompt": "Digits:", "structured_outputs": {"regex": "[0-9]{12}"}},
    *({"prompt": hashed.text(9 * i + 1)[::-1], "max_tokens": 3 * i + 1} for i in range(6)),
]


@pytest.fixture(scope="session")
def requests():
    usual = {"max_tokens": 16, "logprobs": 2, "ignore_eos": True}
    return [{**usual, "seed": seed, **own} for seed, own in enumerate(REQUESTS)]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """The folder of a tiny model of this type."""

    @functools.cache
    def folder(model_type, **settings):
        return write_folder(tiny_model(model_type, **settings), tmp_path_factory.mktemp("model"))

    return folder


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ISOTILE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def answers(build, isotile, requests, tmp_path):
    """The fingerprint and choices of each reply, from `isotile batch` on so many ranks."""
    source, numbers = tmp_path / "in.jsonl", itertools.count()
    source.write_text("".join(json.dumps(request) + "\n" for request in requests))

    def answers(model, n_ranks, *flags):
        target = tmp_path / f"out{next(numbers)}.jsonl"
        words = ["batch", model, "-i", source, "-o", target, *flags]
        if n_ranks == 1:
            errors = [isotile(*words).stderr]
        else:
            errors = mpi_jobs.run(build, n_ranks, [build / "isotile", *words]).stderr
        assert "isotile-npu" not in errors[0] and not any(errors[1:]), errors
        bodies = [json.loads(line)["response"]["body"] for line in target.read_text().splitlines()]
        assert len(bodies) == len(requests)
        return [(body["system_fingerprint"], body["choices"]) for body in bodies]

    return answers


class RankedServer(Server):
    """The client's side of a server that a job runs."""

    def __init__(self, job):
        self.job, self.process = job, job.process
        self.wait_until_ready()

    def log(self):
        return self.job.stderr(0)


@pytest.fixture
def serve_on(build):
    """Starts a job that serves. Give it to `connect` to wait for it."""

    def serve_on(n_ranks, model, *flags, **options):
        command = [build / "isotile", "serve", model, "--port=0", *flags]
        return mpi_jobs.Job(build, n_ranks, command, **options)

    return serve_on


@pytest.fixture(scope="session")
def connect():
    return RankedServer
