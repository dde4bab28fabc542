"""The official client, and the official schemas."""

import json

import openai
import pytest

from serving import CHAT, TEXT, Server

# The client says this of /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

MESSAGES = [{"role": "user", "content": "Name a river."}]
SEEDED = {"model": "tiny", "seed": 5, "max_tokens": 12}


@pytest.fixture(scope="module")
def client(server):
    with server.client() as opened:
        yield opened


def test_the_client_chats(client):
    request = {**SEEDED, "messages": MESSAGES, "logprobs": True, "top_logprobs": 2}
    whole = client.chat.completions.create(**request)
    choice = whole.choices[0]
    assert (choice.message.role, choice.finish_reason) == ("assistant", "length")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (17, 12)
    assert whole.usage.prompt_tokens_details.cached_tokens == 0
    assert (whole.model, whole.seed) == ("tiny", 5)

    *chunks, last = client.chat.completions.create(
        **request, stream=True, stream_options={"include_usage": True}
    )
    pieces = [chunk.choices[0] for chunk in chunks]
    assert "".join(piece.delta.content or "" for piece in pieces) == choice.message.content
    assert [piece.logprobs.content[0] for piece in pieces[1:]] == choice.logprobs.content
    assert last.usage == whole.usage
    assert {chunk.id for chunk in chunks} == {last.id} != {whole.id}

    with client.chat.completions.stream(**request) as stream:
        stream.until_done()
    joined = stream.current_completion_snapshot.choices[0]
    assert joined.message.content == choice.message.content


def test_the_clients_own_message_can_go_back_into_the_chat(client):
    message = client.chat.completions.create(**SEEDED, messages=MESSAGES).choices[0].message
    for turn in [message, message.model_dump()]:
        assert client.chat.completions.create(**SEEDED, messages=[*MESSAGES, turn, *MESSAGES])


def test_the_client_completes_text(client):
    request = {**SEEDED, "prompt": "Once", "logprobs": 1, "extra_body": {"ignore_eos": True}}
    choice = client.completions.create(**request).choices[0]
    pieces = [chunk.choices[0] for chunk in client.completions.create(**request, stream=True)]
    assert "".join(piece.text for piece in pieces) == choice.text
    assert [piece.logprobs.token_logprobs[0] for piece in pieces] == choice.logprobs.token_logprobs
    assert [piece.finish_reason for piece in pieces] == [None] * 11 + ["length"]


def test_the_client_lists_models(client):
    (listed,) = client.models.list()
    assert (listed.id, listed.max_model_len) == ("tiny", 1024)
    assert client.models.retrieve("tiny") == listed


def test_a_model_whose_name_is_a_path_can_be_retrieved(build, model):
    with Server(build, model) as server, server.client() as client:
        assert client.models.retrieve(str(model)).id == str(model)


def test_the_client_raises_its_own_exceptions(serve):
    server = serve("--api-key=sesame", "--context=64")
    with server.client("barley") as client, pytest.raises(openai.AuthenticationError):
        client.models.list()
    with server.client("sesame") as client:
        with pytest.raises(openai.NotFoundError) as caught:
            client.completions.create(model="huge", prompt="Hi")
        assert caught.value.code == "model_not_found"
        with pytest.raises(openai.NotFoundError):
            client.models.retrieve("huge")
        with pytest.raises(openai.BadRequestError) as caught:
            client.completions.create(model="tiny", prompt="x" * 99, stream=True)
        assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "prompt")

    server = serve("--max-streams=1", "--max-queue=0", "--drain-timeout=0")
    with server.client() as client:
        endless = {"max_tokens": 1 << 30, "extra_body": {"ignore_eos": True}}
        stream = client.completions.create(model="tiny", prompt="Hi", stream=True, **endless)
        with pytest.raises(openai.RateLimitError):
            client.completions.create(model="tiny", prompt="Hi")
        server.process.terminate()
        with pytest.raises(openai.APIError, match="stopped before"):
            list(stream)


EXTRAS = [{}, {"n": 2, "return_token_ids": True, "stream_options": {"include_usage": True}}]


@pytest.mark.parametrize("extras", [*EXTRAS, {"logprobs": True, "top_logprobs": 3}])
def test_chats_fit_the_schema(server, validate, extras):
    request = {**SEEDED, "messages": MESSAGES, **extras}
    validate("CreateChatCompletionResponse", server.post(CHAT, request))
    for chunk in server.stream(CHAT, request):
        validate("CreateChatCompletionStreamResponse", chunk)


@pytest.mark.parametrize(
    "extras", [*EXTRAS, {"logprobs": 3}, {"logprobs": 0, "echo": True, "max_tokens": 0}]
)
def test_texts_fit_the_schema(server, validate, extras):
    request = {**SEEDED, "prompt": ["One", "Two"], **extras}
    for value in [server.post(TEXT, request), *server.stream(TEXT, request)]:
        validate("CreateCompletionResponse", value)


def test_models_and_errors_fit_the_schema(server, validate):
    validate("ListModelsResponse", json.loads(server.fetch("GET", "/v1/models").text))
    for method, path, data in [
        ("POST", CHAT, "{"),
        ("POST", CHAT, '{"n": 0}'),
        ("POST", TEXT, '{"model": "huge"}'),
        ("GET", CHAT, None),
        ("GET", "/chat/completions", None),
    ]:
        validate("ErrorResponse", json.loads(server.fetch(method, path, data).text))


def test_the_schema_can_fail(server, validate):
    reply = server.post(CHAT, {**SEEDED, "messages": MESSAGES})
    del reply["choices"][0]["message"]["refusal"]
    with pytest.raises(Exception, match="refusal"):
        validate("CreateChatCompletionResponse", reply)
