"""The command while its allocations fail: the usual output, or status 1 and a line on memory."""

import json
import re
import subprocess

import pytest

from starved_inputs import QUESTION
from starving import blames_memory, same_each_time, sweep

FLAGS = ["--threads=1", "--context=256", "--prefill-chunk=64", "--max-streams=2", "--kv-memory=1M"]

LINES = [
    {"custom_id": "a", "url": "/v1/chat/completions", "body": {"messages": [QUESTION], "odd": 1}},
    {"id": 2, "prompt": "Ebb", "ignore_eos": True, "guided_regex": "a{20}"},
    {"url": "/v1/embeddings", "body": {"input": "Ebb", "pooling": "last", "odd": 1}},
    {"prompt": 7},
]

COMMANDS = {
    "run": ["run", "Ebb", "--system=Hi", "--seed=1", "-n4", "--stop=x", "--choice=a", *FLAGS],
    "score": ["score", "{models}/dense/generation_config.json", "--json", *FLAGS],
    "tokenize": ["tokenize", "Ebb and flow", "--json"],
    "info": ["info", "--json", *FLAGS],
}

PASSING = re.compile(r'"(created|id|available_\w*bytes)": ?[^,}]*')


def has_starved(status, err):
    assert status == 0 or (status == 1 and blames_memory(err)), f"status {status}: {err}"
    return status != 0


@pytest.mark.long
@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_fails_for_memory_or_gives_the_same_output(driver, models, name):
    command, *rest = (word.format(models=models) for word in COMMANDS[name])
    check = same_each_time()

    def trial(failing):
        with failing:
            status, out, err = driver.run(command, models / "dense.gguf", *rest)
        if not has_starved(status, err):
            check(PASSING.sub("", out))

    sweep(driver, trial)


def test_a_batch_that_ran_out_of_memory_resumes_to_the_same_file(driver, models, tmp_path):
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(json.dumps(line) + "\n" for line in LINES))
    words = "batch", models / "dense.gguf", "-i", source, "-o", output, "--seed=1", *FLAGS
    source.write_text(json.dumps({"prompt": "", "max_tokens": 1}) + "\n" + source.read_text())
    assert driver.run(*words)[0] == 0
    begun = output.read_text().splitlines(keepends=True)[0]
    check = same_each_time()

    def trial(failing):
        output.write_text(begun)
        with failing:
            status, _, err = driver.run(*words)
        if has_starved(status, err):
            assert driver.run(*words)[0] == 0
        check(PASSING.sub("", output.read_text()))

    sweep(driver, trial)


def test_nothing_calls_the_functions_of_jansson_that_hide_a_lack_of_memory(build):
    unsafe = r"\bjson_(load\w+|dumps|copy|object_update_missing)\b"
    imports = subprocess.run(
        ["nm", "-Du", build / "isotile"], capture_output=True, text=True
    ).stdout
    assert "json_object" in imports and not re.findall(unsafe, imports)
