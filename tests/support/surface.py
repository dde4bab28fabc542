"""What a program can depend on: the C ABI, the command's flags and the Python packages' names.

Run with a build folder, it records them in tests/api/released. That is done for each release.
"""

import ast
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASED = ROOT / "tests/api/released"

STRUCT = r"typedef struct (\w+) \{(.*?)\}"
FUNCTION = r"ISOTILE_API ([^;#(]*?)(\w+)(\([^;]*\));"
CALLBACK = r"typedef ([^;(]*?)\(\*(\w+)\)(\([^;]*\));"


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def signature(result, parameters):
    """Without the parameters' names."""
    parameters = re.sub(r"(?<=[ *])\w+(?=[,)])", "", parameters)
    return re.sub(r" (?=[,)])", "", f"{result.strip()} {parameters}")


def fields(body):
    """Each field's name and type."""
    for declaration in map(str.strip, body.split(";")[:-1]):
        if pointer := re.fullmatch(r"(.*?)\(\*(\w+)\)(.*)", declaration):
            yield pointer[2], signature(pointer[1], pointer[3])
            continue
        base, declarators = re.fullmatch(r"((?:const )?\w+) (.*)", declaration).groups()
        for declarator in declarators.split(", "):
            stars, name, extent = re.fullmatch(r"(.*?)(\w+)(\[\w+\])?", declarator).groups("")
            yield name, f"{base} {stars}{extent}".strip()


def c_abi(header):
    """Facts by name, for a header's text. The numbers in them are the C compiler's."""
    text = " ".join(re.sub(r"/\*.*?\*/", " ", header, flags=re.DOTALL).split())
    facts = {}  # a text with %lld, and the expressions for those
    for kind, pattern in ("function", FUNCTION), ("callback", CALLBACK):
        for result, name, parameters in re.findall(pattern, text):
            facts[f"{kind} {name}"] = [signature(result, parameters)]
    for body in re.findall(r"\benum (?:\w+ )?\{(.*?)\}", text):
        for name in re.findall(r"(?:^|,) (\w+)", body):
            facts[f"constant {name}"] = ["%lld", name]
    for struct, body in re.findall(STRUCT, text):
        facts[f"struct {struct}"] = ["%lld bytes", f"sizeof({struct})"]
        for name, kind in fields(body):
            place = [f"offsetof({struct}, {name})", f"sizeof(({struct} *)0)->{name}"]
            facts[f"field {struct}.{name}"] = [f"at %lld, %lld bytes, {kind}", *place]
    calls = [
        f'printf("{name}: {form}\\n"{"".join(f", (long long){x}" for x in numbers)});\n'
        for name, (form, *numbers) in facts.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        source = f"{header}\n#include <stdio.h>\nint main(void) {{\n{''.join(calls)}}}\n"
        output("cc", "-x", "c", "-", "-o", f"{folder}/abi", input=source)
        return parse(output(f"{folder}/abi"))


def names(command):
    """The flags of each command, and each package's __all__."""
    found = {}
    for name in re.findall(r"^  (?!isotile)([a-z]+) ", output(command, "--help"), re.MULTILINE):
        flags = re.findall(r"^  (?:(-\w), )?(--[\w-]+)", output(command, name, "-h"), re.MULTILINE)
        found[f"isotile {name}"] = {flag for pair in flags for flag in pair if flag}
    for path in sorted(ROOT.glob("python/**/__init__.py")):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                package = ".".join(path.parent.relative_to(ROOT / "python").parts)
                found[f"import {package}"] = set(ast.literal_eval(node.value))
    return {name: " ".join(sorted(words)) for name, words in found.items()}


def parse(text):
    return dict(line.split(": ", 1) for line in text.splitlines())


def released(name):
    return parse((RELEASED / name).read_text())


def record(name, facts):
    (RELEASED / name).write_text("".join(f"{key}: {fact}\n" for key, fact in facts.items()))


if __name__ == "__main__":
    record("abi.txt", c_abi((ROOT / "include/isotile.h").read_text()))
    record("names.txt", names(Path(sys.argv[1], "isotile").resolve()))
