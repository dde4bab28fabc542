"""Fills the folder in which the fuzz targets work: their seeds, and the models that they use.

A seed is a tuple of parts, each bytes, text or JSON. tests/fuzz/targets says what they mean.
"""

import json
import random
import re
from pathlib import Path

from varied_schemas import SCHEMAS

from ..chat import conversations
from ..grammar.test_gbnf import CASES as GRAMMARS
from ..grammar.test_regex import random_regex
from ..grammar.test_schema_refusals import LEFT_OUT, holding
from . import model_seeds, request_seeds

HERE = Path(__file__).resolve().parent
TESTS = HERE.parent
SEPARATOR = b"\n====\n"

# The folders of src whose strings are a target's dictionary.
TARGETS = {
    "json": ["base"],
    "gguf": ["formats", "model", "text/load"],
    "safetensors": ["formats"],
    "model": ["model"],
    "tokenizer": ["text"],
    "text": ["message"],
    "jinja": ["jinja"],
    "chat": ["chat", "jinja"],
    "schema": ["grammar"],
    "regex": ["grammar"],
    "gbnf": ["grammar"],
    "reply": ["message"],
    "ttir": ["tile/ttir", "tile/ir"],
    "pipe": ["tile/pipe", "tile/ir"],
    "kv": ["store"],
    "request": ["serve", "chat"],
}

VARIABLES = {
    "t": True,
    "n": 3,
    "s": "Größe eel 🦉",
    "xs": [3, 1, 2],
    "d": {"b": 2.5, "a": None},
    "people": [{"name": "Odile", "age": 30, "home": {"town": "Brest"}}, {"name": "bo", "age": 7}],
    "prose": "A well-known  tide--twice a day.\n\n  It is slow ",
}
PATH = '{"name":"a\\u00e9","x":[1.5e3,null]} "}]}0"}]}'


def jinja_seeds():
    lines = (TESTS / "jinja/cases.txt").read_text(encoding="utf-8").split("\n")
    for line in lines:
        if line and not line.startswith(("## ", "! ")):
            yield line.translate(str.maketrans("⏎␍⇥", "\n\r\t")), VARIABLES


def chat_seeds():
    joins = "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}"
    joins += "{{ '(' + c.function.arguments }}{% endfor %}{% endfor %}{{ strftime_now('%d %b') }}"
    requests = [request for request, _ in conversations.generate(6)] + request_seeds.CHATS[2:]
    for i, request in enumerate(requests):
        yield request, model_seeds.TOOL_TEMPLATE
        yield request, joins, "2024-02-29T10:00", "x" * (i % 2)


def schema_seeds():
    linked = {
        "$id": "http://a/b",
        "$defs": {"n": {"$anchor": "n", "type": "integer"}},
        "patternProperties": {"^a": {"$ref": "#n"}},
        "additionalProperties": {"$ref": "#"},
        "propertyNames": {"maxLength": 2},
    }
    return ((x, PATH) for x in [*SCHEMAS, linked, *(holding(case[0]) for case in LEFT_OUT[:10])])


def regex_seeds():
    rare = r"(?<n>\p{Lu}[^\P{Nd}\u{1F989}-\u{1F990}]\cA\x41){2,}?\0|\ud83e\udd89"
    patterns = [rare, *(random_regex(random.Random(seed)) for seed in range(40))]
    return ((pattern, "aB1 \n\xf0ab.") for pattern in patterns)


def ttir_seeds():
    for i, path in enumerate(sorted(HERE.glob("kernels/*"))):
        yield path.read_text(), bytes([0, i % 2])
        yield path.read_text(), bytes([1 + 2 * i % 8, 4 + 8 * (i % 3)])


def pipe_seeds():
    for i, path in enumerate(sorted(TESTS.glob("tile/data/*.pipe"))):
        yield re.sub("checksum .*\n", "", path.read_text()), bytes([i * 7 % 32, 64]), "\0\0\0?"
    yield (TESTS / "tile/data/compiled.pipe").read_text(), bytes([0, 16])


def kv_seeds():
    for model in range(8):
        yield bytes([model, model * 2 + 1, 16 * model, model % 3]), model_seeds.PATTERN
    yield b"", b"\xff"
    yield b"", b"", b"\0" * 8 + b"\3"
    yield b"", b"", b"", b"x"


def text_seeds():
    for choice in range(4):
        yield bytes([choice]), model_seeds.TEXT, "é\r", b"\xf0\0\x9f\0\x02\x01"


def encode(part):
    if isinstance(part, bytes):
        return part
    return (part if isinstance(part, str) else json.dumps(part, separators=",:")).encode()


def prepare(work):
    """Returns the paths of each target's seeds."""
    models, scratch = model_seeds.models(), work / "seed.tmp"
    model_seeds.write_fixtures(models, work / "models")
    seeds = {
        "json": [(VARIABLES,), ('[-0, 1E+2, 2.5e-3, 9223372036854775807, "\\u0000\\/é"]',)],
        "gguf": model_seeds.gguf_seeds(models, scratch),
        "safetensors": model_seeds.safetensors_seeds(),
        "model": model_seeds.model_seeds(models, scratch),
        "tokenizer": model_seeds.tokenizer_seeds(),
        "text": text_seeds(),
        "jinja": jinja_seeds(),
        "chat": chat_seeds(),
        "schema": schema_seeds(),
        "regex": regex_seeds(),
        "gbnf": ((source, good[0][:40]) for source, good, _ in GRAMMARS.values()),
        "reply": request_seeds.reply_seeds(),
        "ttir": ttir_seeds(),
        "pipe": pipe_seeds(),
        "kv": kv_seeds(),
        "request": request_seeds.request_seeds(),
    }
    paths = {target: [] for target in TARGETS}
    for target in TARGETS:
        (work / "seeds" / target).mkdir(parents=True, exist_ok=True)
        for i, parts in enumerate(seeds[target]):
            paths[target].append(work / "seeds" / target / str(i))
            paths[target][-1].write_bytes(SEPARATOR.join(map(encode, parts)))
    return paths


def findings(target):
    """Inputs that once showed a fault."""
    return sorted(HERE.glob(f"found/{target}-*"))
