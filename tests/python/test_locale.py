"""A host program that has called setlocale gets from the library what any other gets. Turkish has
both traps: a decimal comma, and an "I" that is not the capital of "i"."""

import json
import locale
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from isotile import LLM, IsotileError, SamplingParams
from saved_files import LIKE, UNLIKE
from tiny_folder import write_folder
from tiny_models import tiny_model

TURKISH = "tr_TR.UTF-8"
DATA = Path(__file__).parents[1] / "tile/data"
HELLO = [{"role": "user", "content": "Hi"}]
TEMPLATE = (
    "{{ 0.25 }} {{ '1.5' | float }} {{ '%.2f' % 2 }}\n{{ 'Ii' | upper }} {{ tools | tojson }}\n"
    "{{ strftime_now('%B %a') }}\n"
)
NUMBER = {"type": "number", "minimum": 0.25, "exclusiveMaximum": 0.75}


@pytest.fixture(scope="module")
def locales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    command = ["localedef", "--inputfile=tr_TR", "--charmap=UTF-8", folder / TURKISH]
    try:
        subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("localedef cannot make a Turkish locale; install the package `locales`")
    return folder


def outcome(call):
    try:
        return call()
    except IsotileError as error:
        return str(error)


def replies(folder):
    with LLM(folder, threads=1, trace=folder / "trace") as llm:
        tools = [{"type": "function", "function": {"name": "f", "parameters": NUMBER}}]
        params = SamplingParams(seed=1, max_tokens=8, structured_outputs={"json": NUMBER})
        found = llm.fingerprint, llm.chat(HELLO, params, tools=tools)[0]
    assert json.loads((folder / "trace").read_text())
    assert found[1].prompt.startswith("0.25 1.5 2.00\nII")
    return found[0], found[1].prompt, found[1].outputs


def kernels(_):
    from isotile.triton import PipeProgram, _kernel, settings, simulations
    from isotile.triton._settings import Settings

    text = (DATA / "exp.pipe").read_text().replace("f32 0,", "f32 -1.5,")
    half = b"tt.func public @half(%x: !tt.ptr<f32>) {\n%h = arith.constant 0.5 : f32\n"
    half += b"tt.store %x, %h : !tt.ptr<f32>\ntt.return\n}"
    sources = [_kernel.translate("half", half, Settings(x, "scalar")) for x in ["cpu", "ascend-a2"]]
    with settings(), simulations() as runs:
        PipeProgram(text)[1](np.zeros(256, np.float32), 1)
    return sources, runs[0].render("json"), runs[0].render("text")


def messages(folder):
    (folder / "lora").mkdir(exist_ok=True)
    config = {"peft_type": "LORA", "r": 1, "init_lora_weights": "PISSA"}
    (folder / "lora/adapter_config.json").write_text(json.dumps(config))
    bad = write_folder(tiny_model(rms_norm_eps=-0.5), folder / "bad")
    found = [
        outcome(lambda: LLM(folder, lora=folder / "lora")),
        outcome(lambda: LLM(bad)),
        outcome(lambda: LLM(folder, kv_store="REDIS://host:port")),
    ]
    for message, words in zip(found, ["PISSA", "-0.5", "is not of the form"], strict=True):
        assert words in message
    return found


@pytest.mark.parametrize("job", [replies, kernels, messages])
def test_the_locale_changes_nothing(locales, monkeypatch, tmp_path, job):
    model = tiny_model(rope_theta=123.5)
    model.template, model.generation = TEMPLATE, {"temperature": 0.7}
    folder = write_folder(model, tmp_path / "my modèl")
    monkeypatch.setenv("ISOTILE_DATE", "2025-03-04")
    expected, usual = job(folder), locale.setlocale(locale.LC_ALL)
    monkeypatch.setenv("LOCPATH", str(locales))
    locale.setlocale(locale.LC_ALL, TURKISH)
    try:
        assert job(folder) == expected
        assert locale.localeconv()["decimal_point"] == ","
    finally:
        monkeypatch.undo()
        locale.setlocale(locale.LC_ALL, usual)


def test_the_command_does_not_follow_the_locale(isotile, locales, model):
    words = ["run", model, "Iıİi", "-n4", "--seed=1", "--temperature=0.5", "--kv-memory=1.5MIB"]
    replies = [
        json.loads(isotile(*words, "--json", env={"LOCPATH": str(locales), "LC_ALL": x}).stdout)
        for x in ["C", TURKISH]
    ]
    assert replies[0]["logprobs"] == replies[1]["logprobs"]


def test_the_library_leaves_no_case_to_the_locale(build):
    """base/ascii.h has what to call in their place."""
    command = ["nm", "--dynamic", "--undefined-only", build / "libisotile.so"]
    symbols = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "malloc" in symbols
    pattern = r"\b(?:strn?casecmp|strcasestr|to(?:lower|upper)|__ctype_to\w+)\b"
    assert re.findall(pattern, symbols) == []


def test_a_template_may_be_given_as_open_reads_it(llm):
    def prompt(template):
        return llm.chat(HELLO, SamplingParams(max_tokens=1), chat_template=template)[0].prompt

    assert prompt(LIKE["Notepad"](TEMPLATE).decode()) == prompt(TEMPLATE)


def test_a_pipe_program_opens_as_it_was_saved(tmp_path):
    from isotile.triton import PipeProgram

    path, text = tmp_path / "my prögram", "// Mine\n" + (DATA / "exp.pipe").read_text()
    for save in LIKE.values():
        path.write_bytes(save(text))
        assert PipeProgram.open(path).name == "exp"
    path.write_bytes(UNLIKE["UTF-16"][0](text))
    assert "UTF-16" in outcome(lambda: PipeProgram.open(path))
