"""`isotile batch`: the lines that it reads and the records that it writes."""

import json
import os
import re
import select
import subprocess
from unittest.mock import ANY

import pytest

from serving import CHAT, TEXT

MESSAGES = [{"role": "user", "content": "Name a river."}]


@pytest.fixture
def batch(isotile, model, tmp_path):
    """Answers lines, or the bytes of a file, and gives the records."""

    def batch(lines, *flags, status=0):
        text = lines if isinstance(lines, bytes) else "\n".join(map(json.dumps, lines)).encode()
        (tmp_path / "in").write_bytes(text)
        (tmp_path / "out").unlink(missing_ok=True)
        files = ["-i", tmp_path / "in", "-o", tmp_path / "out"]
        batch.done = isotile("batch", model, "-t1", "--context=64", *files, *flags, status=status)
        return [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]

    return batch


def body_of(record):
    return record["response"]["body"]


def test_both_formats_get_the_servers_replies_in_input_order(batch, server):
    requests, lines = [], []
    for i in range(24):
        path = [CHAT, TEXT][i % 2]
        body = {"messages": MESSAGES} if path == CHAT else {"prompt": ["One", "Two"], "echo": True}
        body |= {"seed": 2**64 - 1 - i, "n": 2, "max_tokens": 40 - i}
        body["logprobs"] = True if path == CHAT else 1
        requests.append((path, body))
        wrapped = {"method": "POST", "url": path, "body": {**body, "model": "any", "stream": True}}
        lines.append({"custom_id": f"job\u2028{i}", **(wrapped if i % 4 < 2 else body)})
    records = batch(lines, "--max-streams=5", "--json")
    for record, line, request in zip(records, lines, requests, strict=True):
        assert (record["custom_id"], record["error"]) == (line["custom_id"], None)
        assert record["response"]["status_code"] == 200 and "ignored_parameters" not in record
        expected = server.post(*request)
        for key in ["object", "choices", "seed", "system_fingerprint", "usage"]:
            assert body_of(record)[key] == expected[key]
    assert len({record["id"] for record in records}) == 24
    assert json.loads(batch.done.stdout) == {
        "requests": 24,
        "resumed": 0,
        "failed": 0,
        "speculation": ANY,
        "generated_tokens": sum(body_of(each)["usage"]["completion_tokens"] for each in records),
    }


def test_only_openais_lines_have_openais_limit(batch):
    lines = [{"prompt": "Hi"}, {"url": TEXT, "body": {"prompt": "Hi"}}]
    for flags, expected in [([], [61, 16]), (["-n", "20"], [20, 20])]:
        records = batch(lines, "--ignore-eos", *flags)
        assert [body_of(record)["usage"]["completion_tokens"] for record in records] == expected


def test_a_plain_line_may_be_a_row_of_a_data_set(batch):
    row = {"id": 7, "url": "a.html", "body": "Text", "score": 0.5, "prompt": "Hi"}
    (record,) = batch([row], "-n1")
    assert (record["custom_id"], record["error"]) == (7, None)
    assert record["ignored_parameters"] == "url,body,score"


def test_a_row_may_have_hashes_as_numbers(batch):
    ids = [2**64 - 1, -(2**127) + 1]
    records = batch([{"id": x, "hash": x, "prompt": "Hi"} for x in ids], "-n1")
    found = [(x["custom_id"], x["error"], x["ignored_parameters"]) for x in records]
    assert found == [(x, None, "hash") for x in ids]


def test_a_file_may_be_as_windows_saves_it_and_have_a_broken_line(batch):
    lines = ['\ufeff{"prompt": "a"}', "", " \t", '{"prompt": "b', '\ufeff{"prompt": "c"} ']
    records = batch("\r\n".join(lines).encode(), "-n1")
    assert [(record["line"], bool(record["error"])) for record in records] == [
        (1, False),
        (4, True),
        (5, False),
    ]
    assert records[1]["error"]["message"].startswith("line 4: ")
    assert "1 failed" in batch.done.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_wide_encoding_is_refused_by_name(isotile, model, tmp_path, encoding):
    (tmp_path / "in").write_text('{"prompt": "a"}\n', encoding)
    done = isotile("batch", model, "-i", tmp_path / "in", "-o", tmp_path / "out", status=1)
    assert encoding[:6].upper() in done.stderr and not (tmp_path / "out").exists()


def test_a_bad_line_spoils_only_its_record(batch):
    cases = [
        ({"text": "Hi"}, None),
        ([{"prompt": "Hi"}], None),
        ({"prompt": "x" * 99}, "prompt"),
        ({"prompt": "Hi", "temperature": "hot"}, "temperature"),
        ({"prompt": "Hi", "messages": MESSAGES}, "prompt"),
        ({"url": "/v1/moderations", "body": {"input": "Hi"}}, "url"),
        ({"url": TEXT, "body": "Hi"}, "body"),
        ({"url": TEXT, "method": "GET", "body": {"prompt": "Hi"}}, "method"),
        ({"url": CHAT, "body": {"prompt": "Hi"}}, "prompt"),
    ]
    lines = [json.dumps(line).encode() for line, _ in cases]
    lines += [b'{"prompt": "caf\xe9"}', b"\0", b"[" * 99999, b'{"prompt": "Hi"}']
    *bad, good = batch(b"\n".join(lines), "-n1")
    assert [record["error"]["param"] for record in bad] == [p for _, p in cases] + [None] * 3
    for record in bad:
        assert record["response"]["status_code"] == 400
        assert body_of(record) == {"error": record["error"]}
    assert good["error"] is None


def test_a_file_of_another_kind_fails_and_an_empty_one_does_not(batch):
    batch(b"prompt,label\nHi,1\n", status=1)
    assert "one JSON object on each line" in batch.done.stderr
    assert batch(b"") == batch(b"\n\n") == []


def test_more_lines_than_are_held_at_once_keep_their_order(batch):
    lines = [{"id": i, "prompt": [1], "max_tokens": 60 * (i % 5000 == 0)} for i in range(9000)]
    assert [record["custom_id"] for record in batch(lines, "--ignore-eos")] == list(range(9000))


def test_pipes_serve_as_files(isotile, model, tmp_path):
    done = isotile("batch", model, "-i", "-", "-o", "-", "-n1", stdin='{"prompt": "a"}\n' * 2)
    assert [json.loads(line)["line"] for line in done.stdout.splitlines()] == [1, 2]
    (tmp_path / "in").write_text("{}")
    (tmp_path / "link").symlink_to("in")
    done = isotile("batch", model, "-i", tmp_path / "in", "-o", tmp_path / "link", status=2)
    assert "the output is the input" in done.stderr


def test_a_terminal_gets_a_progress_bar(build, model, tmp_path):
    """The run is far too long to end, and is killed once the bar has moved."""
    (tmp_path / "in").write_text('{"prompt": "a", "max_tokens": 200}\n' * 100_000)
    ours, theirs = os.openpty()
    command = [build / "isotile", "batch", model, "-t1", "--max-streams=1", "-i", "in", "-o", "out"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=theirs) as process:
        os.close(theirs)
        try:
            shown = b""
            while len(set(re.findall(rb"\rbatch \[[# ]{20}\] (\d+) of 100000 req", shown))) < 2:
                assert select.select([ours], [], [], 120)[0] and b"\n" not in shown, shown
                shown += os.read(ours, 4096)
        finally:
            process.kill()
            os.close(ours)


def test_the_flags_effort_is_that_of_lines_without_one(batch, tmp_path):
    (tmp_path / "template").write_text("{{ reasoning_effort }}")
    line = {"messages": MESSAGES, "max_tokens": 1, "return_token_ids": True}
    lines, flag = [line, line | {"reasoning_effort": "low"}], f"--template={tmp_path}/template"
    plain = batch(lines[1:], flag)
    bodies = [body_of(each) for each in batch(lines, flag, "--reasoning-effort=max")]
    assert [bytes(each["prompt_token_ids"]) for each in bodies] == [b"high", b"low"]
    assert bodies[1]["system_fingerprint"] != body_of(plain[0])["system_fingerprint"]
