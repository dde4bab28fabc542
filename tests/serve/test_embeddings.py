"""/v1/embeddings and /tokenizer_info, from a server, through a router and in a batch."""

import json
import subprocess

import numpy as np
import pytest

from serving import TEXT, Server, request_bytes, wait_until
from tiny_embedders import bare, reference_states, unit, write_embedder
from tiny_models import tiny_model
from tiny_tokenizer import TEMPLATE

EMBED = "/v1/embeddings"
TEXTS = ["a", "Crème brûlée", "A river runs down to the sea. " * 7]


def vectors(reply):
    assert [item["index"] for item in reply["data"]] == list(range(len(reply["data"])))
    return [item["embedding"] for item in reply["data"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_embedder(bare(tiny_model("mistral")), tmp_path_factory.mktemp("embedder"))


@pytest.fixture(scope="module")
def embedder(build, folder):
    with Server(build, f"e={folder}", "--threads=1", "--weights=f32", "--max-streams=2") as server:
        yield server


def test_the_openai_client_gets_the_embeddings_of_transformers(embedder, folder):
    ids, states = zip(*reference_states(folder, TEXTS), strict=True)
    create = embedder.client().embeddings.create
    reply = create(model="e", input=TEXTS)  # as base64
    found = [item.embedding for item in reply.data]
    np.testing.assert_allclose(found, [unit(each[-1]) for each in states], atol=2e-5)
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(map(len, ids))
    for inputs in [TEXTS, ids, [TEXTS[0], *ids[1:]]]:
        assert vectors(embedder.post(EMBED, {"input": inputs})) == found
    assert create(model="e", input=ids[1]).data[0].embedding == found[1]
    for n in [1, 2, 3]:  # each padding of base64
        short = create(model="e", input=TEXTS[2], dimensions=n).data[0].embedding
        np.testing.assert_allclose(short, unit(states[2][-1, :n]), atol=1e-4)


def test_the_reply_has_openais_shape(embedder, validate):
    validate("CreateEmbeddingResponse", embedder.post(EMBED, {"input": TEXTS}))
    [listed] = json.loads(embedder.fetch("GET", "/v1/models").text)["data"]
    assert (listed["pooling"], listed["dimensions"]) == ("last", 64)


def test_each_kind_of_model_refuses_the_others_job(embedder, server):
    assert "embedding model" in embedder.post(TEXT, {"prompt": "a"}, 400)["error"]["message"]
    assert "--pooling" in server.post(EMBED, {"input": "a"}, 400)["error"]["message"]


def test_a_bad_input_is_named(embedder):
    error = embedder.post(EMBED, {"input": ["a", "x" * 1023]}, 400)["error"]
    assert error["code"] == "context_length_exceeded"
    assert error["message"].startswith("input[1]: the input has 1025 tokens")
    assert (
        "dimensions"
        in embedder.post(EMBED, {"input": "a", "dimension": 2}, 400)["error"]["message"]
    )


def test_a_language_model_is_pooled_on_request(serve, server):
    pooled = serve("--pooling=mean", "--context=1024")
    by_flag = pooled.post(EMBED, {"input": TEXTS})
    by_request = server.post(EMBED, {"input": TEXTS, "pooling": "mean"})
    assert vectors(by_flag) == vectors(by_request)
    assert by_flag["system_fingerprint"] != by_request["system_fingerprint"]
    assert vectors(pooled.post(EMBED, {"input": TEXTS, "pooling": "last"})) != vectors(by_flag)


def test_the_work_ends_when_the_client_leaves(server):
    before = server.metric("prompt_tokens_total")
    body = {"input": [[1] * 1000] * 2048, "pooling": "mean"}
    with server.send(request_bytes(EMBED, body)):
        wait_until(lambda: server.metric("num_requests_running") > 0)
        server.post("/tokenize", {"prompt": " " * (1 << 20)})  # a large body need not wait for it
    server.wait_for_log("POST /v1/embeddings 499")
    server.wait_for_load(0, 0)
    assert server.metric("prompt_tokens_total") - before < 2048 * 1000


def test_a_batch_file_has_the_servers_replies(build, embedder, folder, tmp_path):
    bodies = [{"input": TEXTS}, {"input": ""}, {"input": "a", "encoding_format": "base64"}]
    lines = [json.dumps({"method": "POST", "url": EMBED, "body": body}) for body in bodies]
    (tmp_path / "in").write_text("\n".join(lines))
    flags = ["--weights=f32", "--served-model-name=e", "-i", tmp_path / "in", "-o", "-"]
    done = subprocess.run(
        [build / "isotile", "batch", folder, *flags],
        env={"ISOTILE_CACHE": str(tmp_path)},
        capture_output=True,
        check=True,
        timeout=120,
    )
    first, second, third = (json.loads(line)["response"] for line in done.stdout.splitlines())
    assert first["body"] == embedder.post(EMBED, bodies[0])
    assert second["status_code"] == 400
    assert third["body"] == embedder.post(EMBED, bodies[2])


def test_the_router_passes_both(build, embedder):
    with Server(build, None, f"--replica={embedder.url}") as router:
        assert router.post(EMBED, {"input": TEXTS}) == embedder.post(EMBED, {"input": TEXTS})
        assert router.post(EMBED, {"input": ""}, 400)["error"]["param"] == "input"
        info = json.loads(router.fetch("GET", "/tokenizer_info").text)
    assert info == {
        "bos_token": "<s>",
        "eos_token": "</s>",
        "pad_token": None,
        "unk_token": None,
        "chat_template": TEMPLATE,
        "model_max_length": 1024,
    }


def test_tokenizer_info_has_the_servers_template(serve, tmp_path):
    (tmp_path / "own.jinja").write_text("{{ messages[0].content }}")
    reply = serve(f"--template={tmp_path / 'own.jinja'}").fetch("GET", "/tokenizer_info")
    assert json.loads(reply.text)["chat_template"] == "{{ messages[0].content }}"
