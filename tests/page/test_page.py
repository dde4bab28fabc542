"""The chat page, in a real browser and against the real server."""

import json
import re
from dataclasses import replace

import pytest

from serving import Server
from tiny_models import tiny_model

from .browser import CONTROL, ENTER, ESCAPE, RELEASE, SHIFT
from .conftest import write_reciter
from .relay import Relay

WORDS = ["One ", "two ", "three ", "four."]
ANSWER = "".join(WORDS)
TEXT = ".answer .text"


def send(page, text="Hi"):
    page.type("#message", text + ENTER)


def ask(page, text="Hi"):
    n_before = len(page.texts(".turn"))
    send(page, text)
    page.wait(f".turn:nth-child({n_before + 1}) .actions")


def configure(page, **settings):
    if not page.get("#settings", "open"):
        page.click("#open-settings")
    for name, value in settings.items():
        page.fill(f"[name={name}]", str(value))
    page.click("#save-settings")


def replay(page, verdict):
    page.click(".replay")
    return page.wait(".verdict", verdict)


def contents(request):
    return [message["content"] for message in request["messages"]]


def error_json(message):
    return json.dumps({"error": {"message": message}})


def test_one_of_several_models_is_chosen(page, build, stack, tmp_path):
    folders = {name: write_reciter([f"I am {name}."], tmp_path / name) for name in ["one", "two"]}
    server = Server(build, *(f"{name}={folder}" for name, folder in folders.items()), "--threads=1")
    page.open(stack.enter_context(server).url)
    page.wait("#models", "two")
    ask(page)
    page.wait("#context", "1,024-token context")
    page.click("#models [value=two]")
    ask(page)
    assert page.texts(TEXT) == ["I am one.", "I am two."]


def test_a_conversation_streams_and_starts_anew(page, visit):
    relay = visit(WORDS)
    assert page.wait("#model", "tiny") == "tiny"
    assert page.texts("#context") == ["1,024-token context"]
    relay.pause(2)
    page.fill("#message", "x" * 100)
    send(page, "")
    assert page.wait(TEXT, "two") == "One two "
    assert page.texts("#composer button") == ["Stop"]
    send(page, "More")  # too early, so it stays in the box
    relay.resume()
    page.wait(".actions")
    assert page.texts(TEXT) == [ANSWER]
    assert page.texts(".ending") == []
    assert page.get("#announcement", "textContent").strip() == ANSWER

    ask(page, "")
    assert contents(relay.requests[1]) == ["x" * 100, ANSWER, "More"]
    assert set(relay.requests[1]) == {"messages", "stream", "stream_options"}
    first, reply, prompt = page.texts(".turn:last-child .figures li")
    assert re.fullmatch(r"First token in [\d.]+ m?s", first)
    assert re.fullmatch(r"5 tokens(, [\d.]+ a second)?", reply)
    assert re.fullmatch(r"116 prompt tokens, [1-9]\d* cached", prompt)

    page.click("#new-chat")
    page.wait("#welcome")
    ask(page, "Again")
    assert contents(relay.requests[2]) == ["Again"]


def test_only_a_plain_enter_sends(page, visit):
    relay = visit(WORDS)
    send(page, " ")
    page.fill("#message", "")
    page.type("#message", f"a{SHIFT}{ENTER}{RELEASE}b")
    page.devtools("Input.imeSetComposition", text="に", selectionStart=1, selectionEnd=1)
    page.devtools("Input.dispatchKeyEvent", type="rawKeyDown", key="Enter")
    page.devtools("Input.insertText", text="日")
    ask(page, "")
    assert [contents(request) for request in relay.requests] == [["a\nb日"]]


def test_stop_keeps_what_has_come(page, visit):
    relay = visit(WORDS)
    relay.pause(2)
    send(page)
    page.wait(TEXT, "two")
    page.click("#stop")
    page.wait(".ending", "Stopped")
    page.wait(".figures", "2 tokens")
    assert page.run("return document.activeElement.id") == "message"
    relay.resume()
    replay(page, "identical, as far as the answer went")
    ask(page, "Go on")
    assert page.texts(TEXT) == ["One two ", ANSWER]
    assert contents(relay.requests[-1]) == ["Hi", "One two ", "Go on"]


def test_an_answer_that_is_given_up_leaves_no_trace(page, visit):
    relay = visit(WORDS)
    relay.pause(0)
    page.type("#message", "Early" + ENTER + ESCAPE)
    page.wait("#welcome")
    assert page.get("#message", "value") == "Early"
    relay.pause(2)
    send(page, "")
    page.wait(TEXT, "two")
    page.click("#new-chat")
    page.wait("#send")
    relay.resume()
    ask(page, "Fresh")
    assert contents(relay.requests[-1]) == ["Fresh"]


def test_replay_repeats_the_request_and_notices_a_difference(page, visit, serve, stack):
    relay = visit(tiny_model(), "--ignore-eos")
    configure(page, temperature=1, max_tokens=40)
    ask(page)
    configure(page, temperature=0, system="Changed since")
    assert replay(page, "identical") == "Replay is identical"
    first, second = relay.requests
    assert second == {**first, "seed": int(page.wait(".seed"))}
    assert page.texts(".rerun .text") == []

    relay.upstream = stack.enter_context(serve(WORDS))
    assert "model has changed" in replay(page, "differs from character")
    assert page.texts(".rerun .text") == [ANSWER]

    relay.refusal = 429, ""
    replay(page, "failed")
    page.wait(".rerun .problem", "busy")


def test_settings_reach_the_request_and_last(page, visit):
    relay = visit(WORDS)
    configure(page, system="Be brief", temperature=0, top_p=0.5, max_tokens=2, seed="000")
    page.open(relay.url)
    ask(page)
    wanted = {"temperature": 0, "top_p": 0.5, "max_tokens": 2, "seed": 0}
    assert wanted.items() <= relay.requests[0].items()
    assert relay.requests[0]["messages"][0] == {"role": "system", "content": "Be brief"}
    assert page.texts(".ending") == ["Cut off at the limit of 2 tokens."]

    for bad in [{"seed": 2**64}, {"seed": "1e3"}, {"seed": "", "temperature": 3}]:
        configure(page, **bad)
        assert page.get("#settings", "open")
    configure(page, system="", temperature="", top_p="", max_tokens="")
    ask(page)
    assert set(relay.requests[1]) == {"messages", "stream", "stream_options"}
    assert page.run("return localStorage.length") == 0


@pytest.mark.parametrize("seed", [2**64 - 1, -(2**53) - 1])
def test_a_seed_keeps_every_digit(page, visit, seed):
    relay = visit(WORDS)
    configure(page, seed=seed)
    ask(page)
    assert page.texts(".seed") == [str(seed)]
    replay(page, "identical")
    assert [request["seed"] for request in relay.requests] == [seed, seed]


def test_the_key_is_asked_for_and_kept_only_for_the_tab(page, serve):
    with serve(WORDS, "--api-key=sésame") as server:
        page.open(server.url)
        page.wait("#key-problem", "needs an API key")
        page.click("#cancel-settings")
        send(page)
        page.wait("#key-problem", "needs an API key")
        assert page.run("return document.activeElement.name") == "key"
        configure(page, key="wrong")
        page.wait("#key-problem", "does not accept")
        configure(page, key="sésame")
        page.wait("#model", "tiny")
        ask(page, "")
        assert page.texts(".question") == ["Hi"]
        stored = page.run("return [localStorage, sessionStorage].map(Object.values)")
        assert stored == [[], ["sésame"]]


def assert_refused(page, text, words):
    page.wait("#problem", words)
    assert page.get("#message", "value") == text
    assert page.texts(".turn") == []


def test_a_full_context_is_explained(page, visit):
    visit(WORDS, "--context=32")
    page.wait("#model", "tiny")
    page.fill("#message", "x" * 40)
    send(page, "")
    assert_refused(page, "x" * 40, "maximum context length is 32")
    page.fill("#message", "x" * 26)
    ask(page, "")
    assert page.texts(".problem, .ending") == ["Cut off: the model's context is full."]


def test_a_model_without_a_template_is_explained(page, visit):
    visit(replace(tiny_model(), template=None))
    send(page)
    assert_refused(page, "Hi", "no chat template")


def test_a_server_that_has_gone_is_explained(page, serve):
    with serve(WORDS) as server:
        page.open(server.url)
        page.wait("#model", "tiny")
    send(page)
    assert_refused(page, "Hi", "cannot be reached")


def test_a_server_that_is_not_ready_is_waited_for(page, visit):
    relay = visit(WORDS)
    loading = 503, error_json("the server is loading its model")
    relay.refusal = loading
    page.open(relay.url)
    page.wait("#model", "Loading")
    page.type("#message", "Hi")
    for relay.refusal, words in [
        (loading, "The server is loading its model. Try again"),
        ((429, error_json("the server's queue is full")), "busy"),
        ((502, "<h1>Bad gateway</h1>"), "status 502"),
    ]:
        send(page, "")
        assert_refused(page, "Hi", words)
    relay.refusal = None
    page.wait("#model", "tiny")
    ask(page, "")
    assert page.texts("#problem") == []


@pytest.mark.parametrize(
    ("last_words", "shown"),
    [
        (f"data: {error_json('it <b>went</b> wrong')}\n\ndata: [DONE]\n\n", "It <b>went</b> wrong"),
        ('data: {"id":', "The connection broke"),
        ("data: nonsense\n\n", "could not be read"),
        ('data: {"choices":[{"delta":{},"finish_reason":"abort"}]}\n\ndata: [DONE]\n\n', "a pause"),
    ],
    ids=["error", "cut", "garbled", "aborted"],
)
def test_a_stream_that_fails_keeps_what_has_come(page, visit, last_words, shown):
    relay = visit(WORDS)
    relay.pause(2)
    send(page)
    page.wait(TEXT, "two")
    relay.resume(last_words.encode())
    page.wait(".answer .problem", shown)
    assert page.texts(TEXT) == ["One two "]


def test_events_survive_any_cutting(page, visit):
    visit(WORDS)
    stream = ": hello\n\ndata: é日😀\n\nevent: x\r\ndata:a\r\ndata:  b\r\n\r\ndata: c\r\rdata: cut"
    script = """
        const { readEvents } = await import(new URL("events.js", location));
        const bytes = new TextEncoder().encode(arguments[0]), outcomes = [];
        for (let size = 1; size <= bytes.length; size++) {
          const start = (stream) => {
            for (let at = 0; at < bytes.length; at += size)
              stream.enqueue(bytes.slice(at, at + size));
            stream.close();
          };
          outcomes.push(await Array.fromAsync(readEvents(new ReadableStream({ start }))));
        }
        return outcomes;"""
    assert page.run(script, stream) == [["é日😀", "a\n b", "c"]] * len(stream.encode())


def test_reasoning_is_folded_away(page, visit):
    relay = visit(["<think>", "Let me ", "<i>see</i>", "</think>", "Yes."])
    ask(page)
    assert page.texts(f"{TEXT}, .reasoning p") == ["Yes."]
    page.click(".reasoning summary")
    assert page.texts(".reasoning p") == ["Let me <i>see</i>"]
    ask(page)
    assert contents(relay.requests[1]) == ["Hi", "Yes.", "Hi"]


def test_text_stays_text(page, visit):
    image = "<img src=x onerror=console.error(1)>"
    rest = '<script>console.error(2)</script> ![a](x) [b](javascript:c) &lt; "seed":1 2**3**4'
    pieces = [image, rest, f"\n## Head\n**{image}** `<b>", "`\n`", f"``html\n{image}\n\n**a**\n```"]
    visit(pieces)
    configure(page, seed=5)
    ask(page, "<img src=y>")
    assert page.texts(".question") == ["<img src=y>"]
    assert page.texts(".seed") == ["5"]
    script = "return [...document.querySelectorAll('.text *')].map((e) => [e.tagName, e.innerText])"
    assert page.run(script) == [
        ["P", image + rest],
        ["H3", "Head"],
        ["P", f"{image} <b>"],
        ["STRONG", image],
        ["CODE", "<b>"],
        ["PRE", f"{image}\n\n**a**"],
        ["CODE", f"{image}\n\n**a**"],
    ]


@pytest.mark.parametrize("has_clipboard", [True, False])
def test_copy_takes_the_text_as_the_model_wrote_it(page, visit, has_clipboard):
    text = f"**Copy** {has_clipboard}"
    visit([text])
    ask(page)
    if not has_clipboard:
        page.run("delete Navigator.prototype.clipboard")
    page.click(".copy")
    page.wait("#announcement", "Copied")
    page.type("#message", CONTROL + "v")
    assert page.get("#message", "value") == text


@pytest.mark.parametrize("scrolls_up", [False, True])
def test_scrolling_follows_unless_the_user_has_left(page, visit, scrolls_up):
    relay = visit(["first\n" * 60, "second\n" * 60])
    relay.pause(1)
    send(page)
    page.wait(TEXT, "first")
    below = "return scroller.scrollHeight - scroller.clientHeight - scroller.scrollTop"
    assert page.get("#scroller", "scrollTop") > 100 and page.run(below) < 2
    if scrolls_up:
        page.run("scroller.scrollTop = 100")
    relay.resume()
    page.wait(".actions")
    assert (page.run(below) < 2) != scrolls_up
    assert (page.get("#scroller", "scrollTop") == 100) == scrolls_up


def test_nothing_spills_over_a_phone(page, visit, stack):
    page.devtools(
        "Emulation.setDeviceMetricsOverride",
        width=320,
        height=600,
        deviceScaleFactor=1,
        mobile=True,
    )
    stack.callback(page.devtools, "Emulation.clearDeviceMetricsOverride")
    visit(["w" * 200, "\n```\n" + "c" * 200], f"--served-model-name={'long' * 30}")
    page.fill("#message", "q" * 200)
    ask(page)
    for selector in ["html", "#scroller"]:
        assert page.get(selector, "scrollWidth") <= page.get(selector, "clientWidth") <= 320


@pytest.mark.parametrize("allowed", ["nobody", "another", "this"])
def test_another_origin_needs_permission(page, serve, stack, allowed):
    site = stack.enter_context(Relay(None))
    origin = {"another": "https://example.org", "this": site.origin}.get(allowed)
    flags = [f"--cors-origin={origin}"] if origin else []
    server = stack.enter_context(serve(WORDS, *flags))
    page.open(site.origin)
    script = """
        const [url, options] = arguments;
        const body = JSON.stringify({ messages: [{ role: "user", content: "Hi" }] });
        const reply = await fetch(url, { method: "POST", body, ...options }).catch(() => null);
        return reply?.ok ? (await reply.json()).choices[0].message.content : null;"""
    url = f"{server.url}/v1/chat/completions"
    with_preflight = {"headers": {"Content-Type": "application/json", "Authorization": "Bearer k"}}
    for options in [with_preflight, {}]:
        assert page.run(script, url, options) == (ANSWER if allowed == "this" else None)
    if allowed != "this":
        # A browser sends a plain POST without asking, so the server itself has to refuse it.
        server.wait_for_log("origin_not_allowed")
        assert "generated=" not in server.log()
        assert any("CORS policy" in line for line in page.console())
