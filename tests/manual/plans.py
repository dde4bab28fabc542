"""What it takes to follow each page, beyond its own blocks. A page without a plan needs nothing.

Every sh, python and c block is run. The exceptions are in EXCUSES, each with its reason.
"""

import json
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from mpi_jobs import mpirun
from redis_server import Redis
from tiny_folder import write_folder
from tiny_models import tiny_model

from . import pages
from .props import HERE, QUICK_START
from .reader import as_python

# Patterns of commands, and of the languages of whole blocks.
EXCUSES = {
    r"^make (test|lint|soak|fuzz)\b(?!-builds)|\bpytest\b|build/\w+/tests/": "runs the tests",
    r"^make bench\b|^head .* wikitext": "takes minutes, an idle machine and outside data",
    r"^make gpu-check|--device cuda$|--device cuda --": "needs a GPU, or the tests of the harness",
    r"/gpu_check --small": "is run by tests/cuda, if there is nvcc",
    r"^pip install|^python3 -m venv|^\. venv/": "takes minutes, and is run by tests/install",
    r"^sudo |^scripts/setup\.sh": "needs root",
    r"build/cross\b": "needs the Arm libraries that root installs; `make test` has such a build",
    r"^brew ": "needs macOS",
    r"^mpirun --host": "needs two machines; tests/ranks makes them of network namespaces",
    r"^claude$": "is another maker's program, which would go on to its own servers",
    r"^```cpp$": "is an excerpt of what the compiler writes",
    r"^```nginx$": "needs root, a certificate and port 443",
}


def excuse(command):
    return next((why for pattern, why in EXCUSES.items() if re.search(pattern, command)), None)


@dataclass
class Plan:
    first: Callable | str = ""  # a function of the reader, or commands
    then: str = ""  # Python that comes after the page's
    last: Callable | str = ""
    c_flags: str = ""  # for the page's template, PAGE.c.in
    is_slow: bool = False  # so that the quick run leaves it out
    has_real_model: bool = False  # in the long run: the quick-start model itself


def plan_of(page):
    return PLANS.get(page, Plan())


def follow(page, reader):
    plan, blocks = plan_of(page), pages.blocks(page)
    python, c = ([x for x in blocks if x.language == name] for name in ["python", "c"])

    def take(step):
        return step(reader) if callable(step) else step and reader.run(step)

    take(plan.first)
    reader.prepare(QUICK_START)  # scripts use it without its name on the page
    for block in blocks:
        for command in pages.commands(block.text) if block.language == "sh" else []:
            if not excuse(command):
                reader.run(command)
        if block in python[-1:]:  # later blocks use the names of earlier ones
            reader.run_python("\n".join([*map(as_python, python), plan.then]))
    if c:
        reader.run_c(HERE / page.replace(".md", ".c.in"), c, plan.c_flags)
    take(plan.last)


# ---- Other machines ----


def start_store(reader):
    redis = reader.enter_context(Redis())
    redis.call("ACL", "SETUSER", "default", ">secret", ">STORE-SECRET")
    reader.stand_in("10.0.0.5:6379", f"127.0.0.1:{redis.port}")


def start_servers(reader):
    Redis().kill()  # or skip: examples/cluster.py starts its own
    for host in "10.0.0.1", "10.0.0.2", "10.0.0.3":
        reader.run("isotile serve MODEL --kv-store store --threads 1")
        reader.stand_in(f"{host}:8000", reader.usual_address)


def route_by_the_file(reader):
    listed = pages.block("cluster.md", "# replicas.txt").text
    (reader.folder / "replicas.txt").write_text(reader.prepare(listed))
    reader.run("isotile route --replicas replicas.txt")
    assert reader.run("curl localhost:8000/replicas").count('"url"') == 3


def start_units(reader):
    """Runs each unit's command with the variables of its file, as systemd would."""
    start_store(reader)
    reader.replacements += [("@REVISION", ""), (r"=10\.0\.0\.1\b", "=127.0.0.1")]
    for unit, start in [("replica", "MODEL="), ("router", "ISOTILE_API_KEY=")]:
        settings = reader.prepare(pages.block("deployment.md", start).text)
        reader.env |= dict(line.split("=", 1) for line in settings.splitlines())
        text = (pages.ROOT / f"examples/isotile-{unit}.service").read_text()
        command = re.search("ExecStart=/usr/local/bin/(.*)", text)[1]
        reader.run(command.replace("/etc/isotile/", ""))
        (reader.folder / "replicas.txt").write_text(f"replica {reader.usual_address}\n")


def allow_ranks(reader):
    options = shlex.join(mpirun(reader.build, 1)[:-2]).replace("--bind-to none", "")
    reader.replacements.append((r"^mpirun", options))


def use_the_emulator(reader):
    reader.replacements.append(("/usr/local/Ascend/ascend-toolkit", "build/emulator"))


def be_the_only_rank(reader):
    """The usual cache has the PyTorch shim that the other tests have compiled."""
    reader.env["ISOTILE_CACHE"] = os.environ.get("ISOTILE_CACHE", "")
    reader.env["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    reader.run("LOCAL_RANK=0 RANK=0 WORLD_SIZE=1 MASTER_ADDR=127.0.0.1 MASTER_PORT=0")


# ---- Training ----


def train_briefly(reader):
    """The flags cut 50 minutes to a moment. A drafter learns nothing from a model of zeros."""
    flags = "--minutes 0.001 --threads 1 --reply-tokens 12 --mlp-width 32 --draft-vocab 96"
    reader.replacements.append((r"train_drafter ", rf"\g<0>{flags} "))
    for name in "MODEL", QUICK_START:
        reader.files[name] = lambda _, path: write_folder(tiny_model(), path)


def has_the_documented_keys(reader):
    shown = json.loads("{" + pages.block("training-drafters.md", '"isotile"').text + "}")
    written = json.loads((reader.folder / "drafter/config.json").read_text())
    assert written["isotile"].keys() == shown["isotile"].keys()


# ---- What the pages say comes out ----


def answers_each_line(reader):
    assert reader.run(pages.block("batch.md", "jq ").text) == "Hi!\n" * 3


def builds_with_cmake(reader):
    start = "cmake_minimum_required(VERSION 3.18)\nproject(app C)\n"
    start += "add_executable(app examples/generate.c)\n"
    lines = pages.block("c-api.md", "find_package").text
    (reader.folder / "CMakeLists.txt").write_text(start + lines)
    reader.run("cmake -S . -B app -DCMAKE_PREFIX_PATH=$HOME/.local && cmake --build app")


def prints_the_report(reader):
    printed = reader.run("isotile simulate exp.pipe")
    assert printed == pages.block("pipe-reports.md", "kernel ").text


def takes_exponentials(reader):
    before, after = (np.load(reader.folder / name) for name in ["x.npy", "exp.npy"])
    assert after == pytest.approx(np.exp(before))


def follows_the_grammar(reader):
    reply = reader.run("isotile run MODEL Hi --grammar answer.gbnf")
    assert re.fullmatch(r"(yes|no|\d\d?)(, (yes|no|\d\d?)){0,2}\n", reply)


PLANS = {
    "README.md": Plan(has_real_model=True),
    "ascend-c.md": Plan(is_slow=True),
    "ascend-compiler.md": Plan(is_slow=True),
    "ascend-emulator.md": Plan(
        first="isotile compile kernel.ttir --target ascend-a2 -o add.pipe",
        c_flags='-I"$ASCEND_HOME_PATH/include" -L"$ASCEND_HOME_PATH/lib64" -lascendcl',
    ),
    "ascend.md": Plan(first=use_the_emulator),
    "batch.md": Plan(last=answers_each_line),
    "c-api.md": Plan(
        c_flags="$(pkg-config --cflags --libs isotile) -Wl,-rpath,$HOME/.local/lib",
        last=builds_with_cmake,
        has_real_model=True,
    ),
    "cli.md": Plan(is_slow=True, has_real_model=True),
    "clients.md": Plan(
        then='assert reply.output_text == message.content[0].text == "Hi!"', is_slow=True
    ),
    "cluster.md": Plan(first=start_servers, last=route_by_the_file),
    "cube-kernels.md": Plan(
        then="assert torch.allclose(sums, x.double().cumsum(0).float(), atol=0.1)", is_slow=True
    ),
    "deployment.md": Plan(first=start_units),
    "embeddings.md": Plan(then="assert reply.data[0].embedding == vector"),
    "experts.md": Plan(first=allow_ranks, is_slow=True),
    "kv-store.md": Plan(first=start_store),
    "pipe-programs.md": Plan(last="isotile simulate exp.pipe"),
    "pipe-reports.md": Plan(last=prints_the_report, is_slow=True),
    "pipe-simulator.md": Plan(last=takes_exponentials),
    "python.md": Plan(
        then="assert city.name is not None and log_likelihood < 0", has_real_model=True
    ),
    "pytorch.md": Plan(
        first=be_the_only_rank,
        then='model(torch.ones(64, device="npu")).sum().backward()',
        is_slow=True,
    ),
    "reinforcement-learning.md": Plan(is_slow=True),
    "scan-operators.md": Plan(then="assert [*values, *positions] == [5, 4, 4, 2]"),
    "server.md": Plan(then="assert reply.seed == 7", has_real_model=True),
    "speculation.md": Plan(first=train_briefly, is_slow=True),
    "structured-output.md": Plan(
        then="assert isinstance(reply.choices[0].message.parsed, Person)",
        last=follows_the_grammar,
    ),
    "tile-compiler.md": Plan(last="isotile compile double.ir"),
    "tilelang.md": Plan(is_slow=True),
    "tool-calls.md": Plan(then='assert messages[-1]["content"] in tides.values()'),
    "training-drafters.md": Plan(first=train_briefly, last=has_the_documented_keys, is_slow=True),
    "triton-ascend.md": Plan(
        then="gate, up = x.float().chunk(2, 1)\n"
        "assert torch.allclose(out.float(), gate * gate.sigmoid() * up, 0.02, 0.001)",
        is_slow=True,
    ),
    "triton.md": Plan(
        then="assert torch.equal(out, x + y) and torch.equal(out, reference)", is_slow=True
    ),
}

WITH_EXAMPLES = [
    page
    for page in pages.PAGES
    if page in PLANS
    or any(x.language in ["python", "c"] for x in pages.blocks(page))
    or not all(map(excuse, pages.commands_of(page)))
]
