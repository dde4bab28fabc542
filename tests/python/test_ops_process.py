"""The operators among threads, after a fork, and without the libraries that they do not need."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tcuscan
import tcuscan_ops
from isotile import ops


def python(code, **env):
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_tcuscan_has_the_same_functions():
    for name in tcuscan_ops.__all__:
        function = getattr(tcuscan_ops, name)
        assert getattr(tcuscan, name) is getattr(tcuscan.tcuscan_ops, name) is function


def test_large_tensors_need_no_huge_pages():
    pytest.importorskip("torch")
    code = """
        import mmap, torch
        del mmap.MADV_HUGEPAGE  # as on macOS
        from isotile import ops
        print(int(ops.cumsum(torch.ones(1 << 21))[-1]))
    """
    assert python(code) == f"{1 << 21}\n"


def test_import_loads_only_the_standard_library():
    code = """
        import sys
        before = set(sys.modules)
        import isotile
        assert "isotile.ops" not in sys.modules and isotile.ops.cumsum
        import tcuscan
        print(*sorted({n.split(".")[0] for n in {*sys.modules} - before} - sys.stdlib_module_names))
    """
    assert python(code, ISOTILE_LIBRARY="absent.so") == "isotile tcuscan tcuscan_ops\n"


@pytest.mark.parametrize(("used", "absent"), [("numpy", "torch"), ("torch", "numpy")])
def test_one_kind_of_array_needs_not_the_other(used, absent):
    code = f"""
        import sys
        sys.modules[{absent!r}] = None
        import {used} as library, tcuscan_ops
        lower = tcuscan_ops.run_gen_lower(2, "cpu", library.int8)
        print(tcuscan_ops.run_scan_multi_core(lower.T, 16).tolist())
    """
    assert python(code) == "[1, 2, 2, 3]\n"


@pytest.mark.parametrize("mode", ['torch.device("meta")', "torch.inference_mode()"])
def test_mode_of_the_first_call_does_not_stick_to_later_outputs(mode):
    code = f"""
        import torch
        from isotile import ops
        x = torch.ones(3)
        with {mode}:
            ops.cumsum(x)
        z = ops.cumsum(x)
        print(z.tolist(), z.is_inference())
    """
    assert python(code) == "[1.0, 2.0, 3.0] False\n"


def test_environment_gives_the_defaults():
    code = """
        from isotile import ops
        try:
            print(ops.get_num_threads(), ops.get_isa())
        except ValueError as error:
            print(error)
    """
    assert python(code, ISOTILE_NUM_THREADS="3", ISOTILE_ISA="scalar") == "3 scalar\n"
    assert "ISOTILE_NUM_THREADS must be" in python(code, ISOTILE_NUM_THREADS="many")


def test_child_forked_during_a_call_works_with_the_same_settings():
    code = """
        import os, signal, sys, threading, numpy
        from isotile import ops
        ops.set_num_threads(3)
        x = numpy.ones(500_000, "i4")
        def work():
            while True:
                ops.sort(x)
        threading.Thread(target=work, daemon=True).start()
        for _ in range(5):
            assert ops.cumsum(x)[-1] == len(x)
            if not os.fork():
                signal.alarm(30)
                sys.exit(0 if (ops.cumsum(x)[-1], ops.get_num_threads()) == (len(x), 3) else 1)
            print(os.wait()[1], flush=True)
    """
    assert python(code) == "0\n" * 5


def test_threads_get_their_own_results_and_errors_while_settings_change():
    def work(number):
        x = np.full(300_000, number, "i4")
        for i in range(30):
            if number == 0:
                ops.set_num_threads(1 + i % 3)
            assert ops.cumsum(x)[-1] == number * len(x)
            with pytest.raises(IndexError, match=str(900_000 + number)):
                ops.take(x, np.int32([900_000 + number]))

    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        ops.set_num_threads(None)


def test_replaced_settings_leave_no_threads():
    code = """
        import os, time
        from isotile import ops
        for n in 4, 5, 1:
            ops.set_num_threads(n)
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.002)
        print(ops.get_num_threads())
    """
    assert python(code) == "1\n"


def test_call_releases_the_gil():
    code = """
        import sys, threading, numpy
        from isotile import ops
        x, started, stop = numpy.ones(1 << 20, "f4"), threading.Event(), []
        ops.count(x)
        sys.setswitchinterval(1000)  # so the main thread runs only while the other is in a call
        def work():
            started.set()
            while not stop:
                ops.count(x)
        threading.Thread(target=work).start()
        started.wait()
        stop.append(True)
        print("ran")
    """
    assert python(code) == "ran\n"
