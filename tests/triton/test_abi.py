"""The back end's picture of isotile.h is the C compiler's."""

import ctypes
import struct
import subprocess

from isotile.triton import _abi


def test_structs_equal_the_compilers(pytestconfig):
    facts = [f"ISOTILE_CHECK_BOUNDS == {_abi.CHECK_BOUNDS}"]
    facts += ["ISOTILE_ERR_COMPILER == 15", "ISOTILE_ERR_ASSERTION == 16"]
    facts += [f"sizeof(isotile_extent) == {struct.calcsize('2P')}"]
    for name, mirror in ("options", _abi.KernelOptions), ("info", _abi.KernelInfo):
        facts.append(f"sizeof(isotile_kernel_{name}) == {ctypes.sizeof(mirror)}")
        for field, _ in mirror._fields_:
            offset = getattr(mirror, field).offset
            facts.append(f"offsetof(isotile_kernel_{name}, {field}) == {offset}")
    codes = ""
    for field, code in _abi.LAUNCH_FIELDS.items():
        codes += code
        offset = struct.calcsize(codes) - struct.calcsize(code)
        facts.append(f"offsetof(isotile_launch_args, {field}) == {offset}")
    facts.append(f"sizeof(isotile_launch_args) == {_abi.LAUNCH_ARGS.size}")
    source = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    header = pytestconfig.rootpath / "include/isotile.h"
    command = ["cc", "-std=c11", "-fsyntax-only", "-include", header, "-x", "c", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
