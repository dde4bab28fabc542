"""Checks every #include, and the manual's table of layers, against cmake/layers.txt."""

import argparse
import posixpath
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TABLE = "cmake/layers.txt"
MANUAL = "docs/architecture.md"
FOLDERS = ["emulator", "examples", "include", "python", "src"]
SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h"}
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<([^>]+)>)')
PUBLIC = "include"


@dataclass
class Layer:
    libraries: set[str]  # the folders that it links, and those that they link
    headers: list[str]


Layers = dict[str, Layer]


def layer_of(path: str, layers: Layers) -> str | None:
    return max((x for x in layers if path.startswith(f"{x}/")), key=len, default=None)


def read_layers(root: Path) -> Layers:
    """A row may name only earlier rows, so there can be no cycle."""
    layers = {PUBLIC: Layer(set(), [])}
    for number, line in enumerate((root / TABLE).read_text().splitlines(), 1):
        if not line or line.startswith("#"):
            continue
        folder, _, words = line.partition(":")
        layer = Layer({PUBLIC}, [])
        for word in words.split():
            if "/" in word and layer_of(word, layers) and (root / word).exists():
                layer.headers.append(word)
            elif f"src/{word}" in layers:
                layer.libraries |= {f"src/{word}", *layers[f"src/{word}"].libraries}
            else:
                sys.exit(f"{TABLE}:{number}: {word} is not of an earlier row")
        layers[folder] = layer
    return layers


def resolve(root: Path, source: str, name: str) -> str | None:
    """The file of this tree that `source` gets by that name, in the order of the include paths."""
    places = [posixpath.dirname(source), PUBLIC, "src", "emulator/include", "emulator"]
    paths = (posixpath.normpath(f"{place}/{name}") for place in [*places, "src/eager", "."])
    return next((path for path in paths if (root / path).is_file()), None)


def check_source(root: Path, source: str, layers: Layers) -> Iterator[str]:
    own = layer_of(source, layers)
    if own is None:
        yield f"{source}: its folder has no row in {TABLE}"
        return
    reachable, headers = {own, *layers[own].libraries}, tuple(layers[own].headers)
    for number, line in enumerate((root / source).read_text(errors="replace").split("\n"), 1):
        match = INCLUDE.match(line)
        path = match and resolve(root, source, match[1] or match[2])
        if path and layer_of(path, layers) not in reachable and not path.startswith(headers):
            yield f"{source}:{number}: {own} may not include {path}; see {TABLE}"


def check_manual(root: Path, layers: Layers) -> Iterator[str]:
    """Its first table has the folders of src/, and none in a row below one that it uses."""
    table = re.search(r"(^\|.*\n)+", (root / MANUAL).read_text(), re.MULTILINE)
    cells = [row.split("|")[1] for row in table[0].splitlines()] if table else []
    rows = {f"src/{x}": i for i, cell in enumerate(cells) for x in re.findall(r"`(\w+)`", cell)}
    folders = {x for x in layers if posixpath.dirname(x) == "src"}
    for folder in sorted(folders ^ set(rows)):
        yield f"{MANUAL}: {folder} is in only one of its table and {TABLE}"
    for folder in sorted(folders & set(rows)):
        for used in sorted(layers[folder].libraries & set(rows)):
            if rows[used] < rows[folder]:
                yield f"{MANUAL}: {folder} stands below {used}, which it uses"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parent.parent)
    root = parser.parse_args().root
    layers = read_layers(root)
    faults = list(check_manual(root, layers))
    for folder in FOLDERS:
        for file in sorted((root / folder).rglob("*")):
            if file.suffix in SUFFIXES:
                faults += check_source(root, file.relative_to(root).as_posix(), layers)
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
