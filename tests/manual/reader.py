"""Follows a page from its top, as a reader would in a checkout that has been built."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

from serving import wait_until

from . import pages

IN_A_CHECKOUT = ["Makefile", "examples", "include", "scripts", "tests"]
SERVES = r"isotile (serve|route)\b|examples/cluster\.py"
READY = r"(?:Serving .* at|The cluster is at) http://(127\.0\.0\.1:\d+)"
USUAL_ADDRESS = r"(?:localhost|127\.0\.0\.1):8000"
ADDRESS = r"(?<=://)[^\s/'\"]+|\b(?:localhost|\d+(?:\.\d+){3})\b(?::\d+)?"
RAISES = r"  # (\w+Error): (.*)\n\Z"

# The build stands for what `make` would build, and the other recipes are the Makefile's own.
MAKE = "make --old-file=all --old-file=test-builds"


class Reader(contextlib.ExitStack):
    """A context manager. It has a folder, a shell's variables, and the servers that it started."""

    def __init__(self, build, folder, files):
        """`files` makes what a page takes for granted, by the name under which the page has it."""
        super().__init__()
        self.build, self.folder, self.files = build, folder, dict(files)
        self.replacements = [(r"^make\b", MAKE)]
        self.addresses, self.usual_address = {"127.0.0.1"}, None
        for name in IN_A_CHECKOUT:
            (folder / name).symlink_to(pages.ROOT / name)
        (folder / "build").symlink_to(build)
        (folder / ".curlrc").write_text("fail-with-body\n")
        paths = [build, Path(sys.executable).parent, os.environ["PATH"]]
        self.env = {x: y for x, y in os.environ.items() if not x.startswith(("MAKE", "HF_"))} | {
            "HOME": str(folder),
            "PATH": os.pathsep.join(map(str, paths)),
            "ISOTILE_CACHE": str(folder / "cache"),
            "ISOTILE_LIBRARY": str(build / "libisotile.so"),
            "HF_HUB_OFFLINE": "1",
            "no_proxy": "*",
        }

    def stand_in(self, named, address):
        """From now on, an address that the page names is that of a server of ours."""
        self.replacements.append((re.escape(named), address))
        self.addresses.add(address)

    def prepare(self, text):
        """Makes the files that the text names, and gives it with our addresses in it."""
        for pattern, replacement in self.replacements:
            text = re.sub(pattern, replacement, text)
        text = re.sub(USUAL_ADDRESS, self.usual_address or r"\g<0>", text)
        strangers = set(re.findall(ADDRESS, text)) - self.addresses
        assert not strangers, f"no server of this test is at {strangers}, in: {text}"
        for name in [
            x for x in self.files if re.search(rf"(?<![\w$-]){re.escape(x)}(?![\w-])", text)
        ]:
            if name in self.files and not (self.folder / name).exists():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                self.files.pop(name)(self, self.folder / name)
        return text

    def start(self, script, output):
        process = subprocess.Popen(
            ["bash", "-ac", f"set -o pipefail\n{script}"],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        self.callback(stop, process)
        return process

    def serve(self, command):
        """Leaves it running on a free port, which from now on stands for port 8000."""
        log = self.folder / f"log-{len(self.addresses)}"
        with log.open("wb") as output:
            process = self.start(f"{command} --port=0", output)

        def is_ready():
            assert process.poll() is None, f"{command}\n{log.read_text()}"
            last = "The cluster" if "cluster.py" in command else ""
            return [x[1] for x in re.finditer(READY, log.read_text()) if last in x[0]]

        [self.usual_address] = wait_until(is_ready)
        self.addresses.add(self.usual_address)
        return self.run("curl --silent localhost:8000/health")

    def execute(self, command):
        process = self.start(f"{{ {command}\n}} && env -0 >.variables", subprocess.PIPE)
        printed, errors = (x.decode(errors="replace") for x in process.communicate(b"Hi\n", 900))
        assert process.returncode == 0, f"{command}\n{printed[-2000:]}{errors[-4000:]}"
        variables = os.fsdecode((self.folder / ".variables").read_bytes()).split("\0")[:-1]
        self.env = dict(each.split("=", 1) for each in variables)
        return printed

    def run(self, script):
        """Every command must succeed. Gives what the last one printed."""
        for command in map(self.prepare, pages.commands(script)):
            printed = (self.serve if re.search(SERVES, command) else self.execute)(command)
        return printed

    def run_python(self, source):
        """A first line such as `# X=1 python name.py` says how."""
        how = re.match(r"\s*# (.*\bpython (\S+\.py))\n", source)
        command, name = how.groups() if how else ("python example.py", "example.py")
        (self.folder / name).write_text(self.prepare(source))
        return self.run(command)

    def run_c(self, template, blocks, flags):
        """The template has each block where a line has its first words between two @."""
        placed = []

        def place(found):
            placed.append(pages.block(blocks[0].page, found[1]))
            return f'#line {placed[-1].line} "{placed[-1].page}"\n{placed[-1].text}'

        source = re.sub(r"^ *@(.*)@$", place, template.read_text(), flags=re.MULTILINE)
        missing = [str(each) for each in blocks if each not in placed]
        assert not missing, f"{template} has no place for {missing}"
        (self.folder / "example.c").write_text(self.prepare(source))
        self.run(f"cc -std=c99 -Wall -Werror example.c {flags} -o example && ./example")


def stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
    process.communicate(timeout=120)


def as_python(block):
    """A block that ends with a comment such as `# KeyError: some ... words` must raise that."""
    raises = re.search(RAISES, block.text)
    if not raises:
        return block.text
    pattern = ".*".join(re.escape(part.strip()) for part in raises[2].split("..."))
    start = f"import pytest\nwith pytest.raises({raises[1]}, match={pattern!r}):\n"
    return start + textwrap.indent(block.text, "    ")
