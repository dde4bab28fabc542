"""The server as an operator sees it: its start, log, metrics, timeline and stop."""

import contextlib
import json
import os
import re
import signal
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from serving import (
    CHAT,
    TEXT,
    Server,
    join_choices,
    read_events,
    read_reply,
    request_bytes,
    wait_until,
)
from tiny_models import tiny_model
from tiny_tokenizer import EOS, TEMPLATE

BODY = {"prompt": "x" * 39, "seed": 1, "max_tokens": 10, "ignore_eos": True}


def test_a_port_in_use_is_known_before_the_model(isotile, server):
    done = isotile("serve", "./no-such-model", f"--port={server.port}", status=1)
    assert done.stderr.count("\n") == 1 and f"port {server.port}" in done.stderr
    assert "another --port" in done.stderr


def test_a_server_that_is_loading_answers_503(serve, tmp_path):
    os.mkfifo(tmp_path / "template")  # which it reads first, and so waits for
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = serve("--template", tmp_path / "template", port=port, waits=False)

    def open_pipe():
        assert server.process.poll() is None, server.log()
        with contextlib.suppress(OSError):
            return os.open(tmp_path / "template", os.O_WRONLY | os.O_NONBLOCK)

    with open(wait_until(open_pipe), "w") as pipe:
        reply = server.fetch("GET", "/health")
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        assert "loading" in server.post(TEXT, BODY, 503)["error"]["message"]
        pipe.write(TEMPLATE)
    server.wait_until_ready()
    assert server.fetch("GET", "/health").status == 200


def test_a_request_has_one_clean_line_in_the_log(serve):
    server = serve()
    server.post(TEXT, BODY)
    server.stream(TEXT, BODY)
    server.post(CHAT, {"messages": "private"}, 400)
    server.fetch("GET", "/a%0A%1B%5B2J%ff%c2%9b" + "%c3%a9" * 500)
    server.fetch("GET", "/health?key=private")
    server.process.terminate()
    server.process.wait(60)
    lines = [line for line in server.log().split("\n")[1:-1] if not line.startswith("Stopping")]
    assert all(line.isprintable() and len(line) < 400 for line in lines)
    stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ 127\.0\.0\.1:\d+ "
    for pattern in [
        rf"POST {TEXT} 200 [\d.]+s prompt=40 cached=0 generated=10",
        rf"POST {TEXT} 200 [\d.]+s prompt=40 cached=32 generated=10",
        rf"POST {CHAT} 400 [\d.]+s invalid_value",
        r"GET /a.* 404 [\d.]+s unknown_url",
        r"GET /health 200 [\d.]+s",
    ]:
        assert sum(bool(re.fullmatch(stamp + pattern, line)) for line in lines) == 1, pattern
    assert len(lines) == 5


def test_metrics_have_vllms_names_and_add_up(build, model):
    name = 'a"} 1\n\\n{é'
    with Server(build, model, "--served-model-name", name + os.fsdecode(b"\xff")) as server:
        server.post(TEXT, BODY)
        server.stream(TEXT, {**BODY, "n": 2})
        server.post(TEXT, {**BODY, "ignore_eos": False, "logit_bias": {EOS: 100}})
        server.wait_for_load(0, 0)
        reply = server.fetch("GET", "/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    values = {}
    for family in text_string_to_metric_families(reply.text):
        assert family.type != "unknown" and family.documentation
        for sample in family.samples:
            assert sample.labels.pop("model_name") == name + "\ufffd"
            values[" ".join([sample.name, *sample.labels.values()])] = sample.value
        if family.type == "histogram":
            counts = [sample.value for sample in family.samples if "le" in sample.labels]
            assert counts == sorted(counts)
            assert values[f"{family.name}_bucket +Inf"] == values[f"{family.name}_count"]
            assert values[f"{family.name}_sum"] > 0
    expected = {
        "num_requests_running": 0,
        "num_requests_waiting": 0,
        "kv_cache_usage_perc": 0,
        "gpu_cache_usage_perc": 0,
        "num_preemptions_total": 0,
        "prompt_tokens_total": 120,
        "generation_tokens_total": 31,
        "prefix_cache_queries_total": 120,
        "gpu_prefix_cache_queries_total": 120,
        "prefix_cache_hits_total": 64,
        "gpu_prefix_cache_hits_total": 64,
        "request_success_total length": 3,
        "request_success_total stop": 1,
        "request_success_total abort": 0,
        "time_to_first_token_seconds_count": 4,
        "inter_token_latency_seconds_count": 27,
        "time_per_output_token_seconds_count": 27,
        "request_time_per_output_token_seconds_count": 3,
        "e2e_request_latency_seconds_count": 4,
        "request_queue_time_seconds_count": 4,
        "request_prefill_time_seconds_count": 4,
        "request_decode_time_seconds_count": 4,
        "request_prompt_tokens_sum": 160,
        "request_generation_tokens_sum": 31,
        "request_generation_tokens_bucket 10": 4,
        "request_max_num_generation_tokens_sum": 21,
    }
    assert {key: values[f"vllm:{key}"] for key in expected} == expected


def test_damaged_weights_are_the_servers_fault(serve):
    tiny = tiny_model()
    tiny.tensors["model.embed_tokens.weight"][ord("!")] = float("nan")
    server = serve(tiny=tiny)
    body = {**BODY, "logit_bias": {ord("!"): 100}}
    assert server.post(TEXT, body, 500)["error"]["type"] == "server_error"
    assert "NaN" in server.fetch("POST", TEXT, json.dumps({**body, "stream": True})).text
    server.wait_for_log(" 500 .* NaN")
    assert server.post(TEXT, {**BODY, "max_tokens": 1})


def test_the_timeline_shows_the_host_at_work_beside_the_device(serve, tmp_path):
    flags = "--trace", tmp_path / "trace.json", "--draft=none"  # steps with drafts do not overlap
    server = serve(*flags, tiny=tiny_model(intermediate_size=4096))
    server.stream(TEXT, {**BODY, "n": 4, "max_tokens": 300})
    server.process.terminate()
    server.process.wait(60)
    spans = {}
    for event in json.loads((tmp_path / "trace.json").read_text()):
        if event["ph"] == "X":
            spans.setdefault(event["name"], []).append((event["ts"], event["ts"] + event["dur"]))
    assert set(spans) == {"tokenize", "schedule", "forward", "sample", "detokenize", "respond"}
    # Whether spans overlap is up to the system's scheduler. That a step is queued before the one
    # before it is delivered is not.
    pairs = zip(sorted(spans["schedule"])[1:], sorted(spans["detokenize"]), strict=False)
    assert sum(queued[1] <= delivered[0] + 1 for queued, delivered in pairs) > 250


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_replies_finish_and_takes_no_new_ones(serve, occupy, stop):
    server = serve("--max-streams=1", "--drain-timeout=600")
    # Its second prompt waits behind the request that comes next, so the stream cannot end early.
    body = {**BODY, "prompt": ["One", "Two"], "max_tokens": 200}
    expected = server.post(TEXT, body)["choices"]
    first = occupy(server)
    server.wait_for_load(1, 0)
    with server.send(request_bytes(TEXT, {**body, "stream": True})) as connection, server.send(b""):
        server.wait_for_load(1, 1)
        second = occupy(server)
        server.wait_for_load(1, 2)
        first.close()
        events = read_events(read_reply(connection))
        chunks = [next(events)]
        server.process.send_signal(stop)
        server.wait_for_log("Stopping")
        assert server.fetch("GET", "/health").status == 503
        assert "shutting down" in server.post(TEXT, BODY, 503)["error"]["message"]
        second.close()
        assert join_choices([*chunks, *events]) == expected
        assert server.process.wait(120) == 0


@pytest.mark.parametrize("seconds", [1, 600])
def test_a_second_signal_or_the_timeout_ends_replies_with_an_error(serve, occupy, seconds):
    server = serve(f"--drain-timeout={seconds}")
    whole, streamed = occupy(server), occupy(server, stream=True)
    server.wait_for_load(2, 0)
    with server.send(request_bytes(TEXT, BODY)[:-5]):
        server.process.terminate()
        server.wait_for_log("Stopping")
        if seconds > 1:
            server.process.terminate()
        *chunks, last = read_events(read_reply(streamed))
        assert last["error"]["code"] == "shutting_down"
        assert not any(chunk["choices"][0]["finish_reason"] for chunk in chunks)
        assert read_reply(whole).status == 503
        assert server.process.wait(120) == 0
