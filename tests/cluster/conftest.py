"""Replicas of a tiny model, routers and stores, which end with their test."""

import contextlib
import json

import pytest

from redis_server import Redis
from serving import Server, wait_until
from tiny_folder import write_folder
from tiny_models import tiny_model

FLAGS = ["--threads=1", "--served-model-name=tiny"]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    long_model = tiny_model(max_position_embeddings=1 << 15)
    return write_folder(long_model, tmp_path_factory.mktemp("cluster") / "tiny")


@pytest.fixture(scope="session")
def alone(build, model):
    """A server that nothing disturbs."""
    with Server(build, model, *FLAGS, "--no-prefix-cache", "--draft=none") as server:
        yield server


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(build, model, stack):
    def start(*flags, folder=model, **options):
        return stack.enter_context(Server(build, folder, *FLAGS, *flags, **options))

    return start


@pytest.fixture
def redis(stack):
    return lambda *settings, **options: stack.enter_context(Redis(*settings, **options))


class Router(Server):
    def members(self, key="none"):
        reply = self.fetch("GET", "/replicas", headers={"Authorization": f"Bearer {key}"})
        return {member["url"]: member for member in json.loads(reply.text)["replicas"]}

    def wait_for_state(self, server, state):
        """None waits until it is gone."""
        wait_until(lambda: self.members().get(server.url, {}).get("state") == state)


@pytest.fixture
def route(build, stack):
    def start(replicas, *flags, prefillers=(), **options):
        flags = ["--health-interval=0.2", *flags, *(f"--replica={each.url}" for each in replicas)]
        flags += [f"--prefill={each.url}" for each in prefillers]
        return stack.enter_context(Router(build, None, *flags, **options))

    return start
