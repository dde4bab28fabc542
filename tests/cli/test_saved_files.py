"""Each kind of file that people write, in each way that they save it: the command gives the clean
file's result, or names the cause. All paths have a space and a letter beyond ASCII."""

import json
import re
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

import pytest

from saved_files import LIKE, UNLIKE
from serving import Server
from tiny_adapter import write_adapter
from tiny_embedders import write_embedder
from tiny_folder import write_folder
from tiny_models import tiny_model
from tiny_tokenizer import MERGE, pieces

RUN = "run {model} -t1 --seed=1 -n24 --json"
BATCH = "batch {model} -t1 --seed=1 -n4 -i {file} -o -"
TIMED = ["prefill_tokens_per_second", "decode_tokens_per_second", "speculation", "fingerprint"]
OF_THE_RUN = [*TIMED, "id", "line", "request_id", "created", "isotile", "system_fingerprint"]


def as_json(value):
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


@dataclass
class Kind:
    command: str
    text: str | None = None  # of a file of its own, which is standard input too
    name: str = "süß file"  # or that of a file in a model's folder
    model: str = "plain"
    keeps: tuple = ()  # the forms that make it another text


PROMPT = "Übersetze:\nThe café\n\nwas closed.\n"
USER = [{"role": "user", "content": "café"}]
TEMPLATE = "{% for m in messages %}\n<|user|>é {{ m.content }}\n{% endfor %}\n<|assistant|>\n"
SCHEMA = {"required": ["é"], "properties": {"é": {"enum": ["süß", 0.5]}}, "type": "object"}
LINES = '{"prompt": "café", "temperature": 0.5}\n' + json.dumps({"messages": USER}) + "\n"
PIPE = (Path(__file__).parents[1] / "tile/data/compiled.pipe").read_text()
BLANKS = ("blank lines", "final blank lines")
TTIR = """// A half
tt.func public @half(%x: !tt.ptr<f32>) {
  %half = arith.constant 0.5 : f32
  tt.store %x, %half : !tt.ptr<f32>
  tt.return
}
"""
EMBED = "batch {model} -t1 -i {embed} -o -"

KINDS = {
    "prompt": Kind(RUN, PROMPT, keeps=("blank lines",)),
    "raw prompt": Kind(RUN + " --raw", PROMPT, keeps=("blank lines",)),
    "chat": Kind("chat {model} -t1 --seed=1 -n4", "Hi, \\\ncafé\nMore\n", keeps=("CR", BLANKS[0])),
    "scored text": Kind(
        "score {model} -t1 {file}", PROMPT, keeps=(*BLANKS, "no final newline", "Notepad")
    ),
    "batch": Kind(BATCH, LINES),
    "chat request": Kind("tokenize {model} --messages {file}", as_json({"messages": USER})),
    "schema": Kind(RUN + " Hi --json-schema {file}", as_json(SCHEMA)),
    "grammar": Kind(RUN + " Hi --grammar {file}", '# a\nroot ::= a a\na ::= "süß"\n | "é"\n'),
    "template": Kind(RUN + " Hi --template {file}", TEMPLATE, keeps=BLANKS),
    "kernel": Kind("compile {file}", TTIR),
    "pipe program": Kind("simulate {file} --json --timing-only", PIPE, keeps=("blank lines",)),
    "model's template": Kind(RUN + " Hi", name="chat_template.jinja", keeps=BLANKS),
    **{
        name: Kind(RUN + " Hi", name=name)
        for name in [
            "config.json",
            "generation_config.json",
            "model.safetensors.index.json",
            "tokenizer.json",
            "tokenizer_config.json",
            "special_tokens_map.json",
        ]
    },
    **{
        name: Kind("tokenize {model} café</s>", name=name, model="older")
        for name in ["vocab.json", "merges.txt", "added_tokens.json"]
    },
    "adapter": Kind(RUN + " Hi --lora {model}/lora", name="lora/adapter_config.json"),
    "modules": Kind(EMBED, name="modules.json", model="embedder"),
    "pooling": Kind(EMBED, name="1_Pooling/config.json", model="embedder"),
}


def write_plain(folder):
    model = tiny_model()
    model.generation = {"temperature": 0.7, "top_p": 0.5, "_note": "é"}
    write_folder(model, folder, n_shards=2)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    (folder / "special_tokens_map.json").write_text('{"eos_token": "</s>"}')
    write_adapter(model, folder / "lora")


def write_older(folder):
    folder.mkdir()
    vocabulary = {piece: i for i, piece in enumerate([*pieces(), "Ã©"])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text(f"#version: 0.2\n{MERGE}\nÃ ©\n")
    (folder / "added_tokens.json").write_text(json.dumps({"</s>": len(vocabulary)}))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "my modèls"
    folder.mkdir()
    write_plain(folder / "plain")
    write_older(folder / "older")
    write_embedder(tiny_model(), folder / "embedder")
    (folder / "embed").write_text('{"url": "/v1/embeddings", "body": {"input": "Hi"}}')
    return folder


def lasting(output):
    """What does not depend on the clock, or on a file's bytes."""
    if not output.startswith("{"):
        return output

    def keep(members):
        return {key: value for key, value in members.items() if key not in OF_THE_RUN}

    return [json.loads(line, object_hook=keep) for line in output.splitlines()]


@pytest.mark.parametrize("name", KINDS)
def test_a_file_gives_the_clean_one_s_result_or_the_cause(isotile, models, name):
    kind = KINDS[name]
    model = shutil.copytree(models / kind.model, models / f"copy for {name}")
    path = model / kind.name
    text = kind.text or path.read_text()
    if path.suffix == ".json":
        text = as_json(json.loads(text))
    places = {"model": model, "file": path, "embed": models / "embed"}
    words = [word.format(**places) for word in kind.command.split()]

    def run(data, status=0):
        path.write_bytes(data)
        return isotile(*words, stdin=data, status=status)

    expected = lasting(run(text.encode()).stdout)
    assert expected
    for form, save in LIKE.items():
        if form not in kind.keeps:
            assert lasting(run(save(text)).stdout) == expected, form
    for form, (save, cause) in UNLIKE.items():
        if save(text) != text.encode() and "?" not in save(text).decode("latin-1"):
            is_one_line = form == "Latin-1" and name in ["batch", "chat"]  # the others go on
            done = run(save(text), status=0 if is_one_line else 1)
            assert cause in done.stdout + done.stderr, form


@pytest.mark.parametrize(
    ("command", "key"), [(["score", "-"], "tokens"), (["run", "--raw", "-n1"], "prompt_tokens")]
)
def test_verbatim_keeps_every_byte(isotile, models, command, key):
    def count(text, *flags):
        words = [command[0], models / "plain", *command[1:], "--json", *flags]
        return json.loads(isotile(*words, stdin=text).stdout)[key]

    assert count(b"a\r\nb\r\nc", "--verbatim") == count(b"a\r\nb\r\nc") + 2
    assert count(b"ab\n", "--verbatim") == count(b"ab") + 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (as_json([{"prompt": "a"}]), "is a JSON array"),
        ('[{"prompt": "a"}]', "jq -c '.[]'"),
        (as_json({"prompt": "a"}) * 2, "is indented JSON"),
    ],
)
def test_a_batch_that_is_no_json_lines_is_refused_whole(isotile, tmp_path, text, words):
    done = isotile("batch", "./m", "-i", "-", "-o", tmp_path / "out", stdin=text, status=1)
    assert words in done.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("variable", "command"),
    [
        ("ISOTILE_API_KEY", "serve {model} --port=0"),
        ("ISOTILE_REPLICA_KEY", "route --replicas=- --port=0"),
        ("ISOTILE_KV_STORE_PASSWORD", "run {model} Hi --kv-store=redis://127.0.0.1:{port}"),
    ],
)
def test_a_key_from_a_file_is_refused_with_what_it_has_too_much(isotile, models, variable, command):
    with socket.create_server(("127.0.0.1", 0)) as store:
        places = {"model": models / "plain", "port": store.getsockname()[1]}
        words = [word.format(**places) for word in command.split()]
        for key, cause in [
            ("sesame\r", "carriage return"),
            ("\ufeffsesame", "byte order mark"),
            ("\udcff\udcfesesame", "UTF-16"),
        ]:
            done = isotile(*words, env={variable: key}, status=1 if "run" in words else 2)
            assert variable in done.stderr and cause in done.stderr and "sesame" not in done.stderr


def test_a_list_of_replicas_is_read_as_it_was_saved(isotile, build, tmp_path):
    path = tmp_path / "my réplicas"
    with socket.socket() as ours:  # which holds the port, and takes no connection
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}"
        text = f"replica {url}/a\n# Süd\nprefill {url}/b\n"
        for form, save in LIKE.items():
            path.write_bytes(save(text))
            with Server(build, None, "--replicas", path) as router:
                listed = re.findall(r'"url":"(.*?)"', router.fetch("GET", "/replicas").text)
            assert listed == [f"{url}/a", f"{url}/b"], form
        for save, cause in UNLIKE.values():
            path.write_bytes(save(text))
            assert cause in isotile("route", "--replicas", path, "--port=0", status=1).stderr
