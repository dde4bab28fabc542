"""The back end's picture of isotile.h is the C compiler's."""

import ctypes
import struct
import subprocess

from isotile.triton import _abi


def test_structs_equal_the_compilers(pytestconfig):
    flags = "CHECK_BOUNDS", "REASSOCIATE", "DISJOINT_TENSORS", "TIMING_ONLY", "KEEP_TIMELINE"
    facts = [f"ISOTILE_{flag} == {getattr(_abi, flag)}" for flag in flags]
    facts += ["ISOTILE_ERR_COMPILER == 15", "ISOTILE_ERR_ASSERTION == 16"]
    facts += ["ISOTILE_ERR_RESOURCES == 17", "ISOTILE_ERR_FINDING == 18"]
    facts += [f"sizeof(isotile_extent) == {struct.calcsize('2P')}"]
    for name, mirror in {
        "kernel_options": _abi.KernelOptions,
        "kernel_info": _abi.KernelInfo,
        "chip_info": _abi.ChipInfo,
        "simulate_options": _abi.SimulateOptions,
    }.items():
        facts.append(f"sizeof(isotile_{name}) == {ctypes.sizeof(mirror)}")
        for field, _ in mirror._fields_:
            offset = getattr(mirror, field).offset
            facts.append(f"offsetof(isotile_{name}, {field}) == {offset}")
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
