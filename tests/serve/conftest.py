"""Servers on tiny models, and OpenAI's schemas."""

import contextlib
import itertools
import json

import pytest

from serving import TEXT, Server, request_bytes
from tiny_folder import write_folder
from tiny_models import reciting_model, tiny_model
from tiny_tokenizer import N_TOKENS, TEMPLATE

FLAGS = ["--threads=1", "--served-model-name=tiny"]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Its context is so long that no test sees it filled."""
    long_model = tiny_model(max_position_embeddings=1 << 18)
    return write_folder(long_model, tmp_path_factory.mktemp("serve") / "tiny")


@pytest.fixture(scope="module")
def server(build, model):
    with Server(build, model, *FLAGS, "--context=1024") as running:
        yield running


@pytest.fixture
def serve(build, model, tmp_path):
    """Starts a server for one test, on `model` or on a TinyModel."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def start(*flags, tiny=None, folder=model, **options):
            if tiny:
                folder = write_folder(tiny, tmp_path / f"model{next(numbers)}")
            return stack.enter_context(Server(build, folder, *FLAGS, *flags, **options))

        yield start


@pytest.fixture
def recite(serve, tmp_path):
    """Starts a server whose every reply is `script`: token ids, and texts that become tokens."""
    numbers = itertools.count()

    def start(script, controls=(), template=TEMPLATE, flags=()):
        texts = [piece for piece in script if isinstance(piece, str)]
        ids = {text: N_TOKENS + i for i, text in enumerate(texts)}
        tiny = reciting_model(
            [ids.get(each, each) for each in script],
            vocab_size=N_TOKENS + 64,
            max_position_embeddings=8192,
        )
        tiny.template = template
        folder = write_folder(tiny, tmp_path / f"reciter{next(numbers)}")
        tokenizer = json.loads((folder / "tokenizer.json").read_text())
        added = tokenizer["added_tokens"]
        added += [{**added[0], "id": ids[t], "content": t, "special": t in controls} for t in texts]
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        return serve("--seed=1", *flags, folder=folder)

    return start


@pytest.fixture
def occupy():
    """Sends a request that runs until its socket, which it returns, is closed."""
    with contextlib.ExitStack() as stack:

        def send(server, **members):
            body = {"prompt": "On and on", "max_tokens": 1 << 30, "ignore_eos": True, **members}
            return stack.enter_context(server.send(request_bytes(TEXT, body)))

        yield send


def allow_nulls(node):
    """Rewrites OpenAPI 3.0's `nullable`, which JSON Schema does not know."""
    if isinstance(node, list):
        return [allow_nulls(item) for item in node]
    if not isinstance(node, dict):
        return node
    rest = {key: allow_nulls(value) for key, value in node.items() if key != "nullable"}
    return {"anyOf": [rest, {"type": "null"}]} if node.get("nullable") is True else rest


@pytest.fixture(scope="session")
def validate(test_data):
    """Checks a value against a schema of OpenAI's, by name."""
    import jsonschema
    import yaml

    path = test_data / "openai/openapi.yaml"
    if not path.is_file():
        pytest.skip(f"there is no {path}")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    schemas = yaml.load(path.read_bytes(), loader)["components"]["schemas"]

    # A chunk before the last has no reason, and a prompt's first token has no logprob.
    choice = schemas["CreateCompletionResponse"]["properties"]["choices"]["items"]["properties"]
    choice["finish_reason"]["nullable"] = True
    logprobs = choice["logprobs"].get("anyOf", [choice["logprobs"]])[0]["properties"]
    for name in ["token_logprobs", "top_logprobs"]:
        logprobs[name]["items"]["nullable"] = True
    components = {"schemas": allow_nulls(schemas)}

    def check(name, value):
        schema = {"$ref": f"#/components/schemas/{name}", "components": components}
        jsonschema.Draft202012Validator(schema).validate(value)

    return check
