"""The packed arguments and the constants of isotile.ops are the C compiler's."""

import struct
import subprocess

from isotile.ops import _abi

VIEW = {"data": "P", "length": "N", "type": "i"}


def members(fields):
    """Each scalar member's name, its code, and the codes of all before it."""
    before = ""
    for field, codes in ({"size": "N"} | fields).items():
        if len(codes) == 1:
            yield field, codes, before
        else:
            for i, (part, code) in enumerate(VIEW.items()):
                assert codes[i] == code
                yield f"{field}.{part}", code, before + codes[:i]
        before += codes


def facts():
    layouts = [value for value in vars(_abi).values() if isinstance(value, struct.Struct)]
    for (name, fields), layout in zip(_abi.FIELDS.items(), layouts, strict=True):
        name = f"isotile_{name}"
        yield f"sizeof({name}) == {layout.size}"
        for field, code, before in members(fields):
            member = f"(({name} *)0)->{field}"
            assert layout.format.startswith(before + code)
            yield f"offsetof({name}, {field}) == {struct.calcsize(f'{before}0{code}')}"
            yield f"sizeof {member} == {struct.calcsize(code)}"
            yield f"_Generic({member}, double: 1, default: 0) == {code == 'd':d}"
    for name, value in vars(_abi).items():
        if name.isupper() and isinstance(value, int):
            yield f"ISOTILE_{name} == {value}"


def test_sizes_offsets_and_constants_equal_the_compilers(pytestconfig):
    source = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts())
    header = pytestconfig.rootpath / "include/isotile.h"
    command = ["cc", "-std=c11", "-fsyntax-only", "-include", header, "-x", "c", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
