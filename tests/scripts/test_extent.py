"""What the quick run leaves out, the long run has."""

import os
import re
import subprocess
import sys

import pytest

SAMPLE = """
import pytest

@pytest.mark.thinned
@pytest.mark.parametrize("flags", [["x"], ["y"]], ids="".join)
@pytest.mark.parametrize("letter", "abc")
@pytest.mark.parametrize("number", range(4))
def test_product(number, letter, flags): ...

@pytest.mark.parametrize("number", [0, 1, 2, pytest.param(3, marks=pytest.mark.long)])
def test_plain(number): ...

@pytest.mark.long
def test_slow(): ...
"""


@pytest.fixture
def collect(pytestconfig, tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)

    def collect(*words, long=""):
        env = {
            "ISOTILE_TEST_LONG": long,
            "PYTHONPATH": str(pytestconfig.rootpath / "tests/support"),
        }
        command = [sys.executable, "-m", "pytest", "-pextent", "--collect-only", "-q", *words]
        output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | env, text=True)
        return re.findall(r"::test_(.*)", output)

    return collect


def test_the_quick_run_has_each_value_of_a_thinned_product(collect):
    *product, first, second, third = collect()
    assert [first, second, third] == ["plain[0]", "plain[1]", "plain[2]"]
    values = [value for case in product for value in case[len("product[") : -1].split("-")]
    assert len(product) == 4 and set(values) == set("0123abcxy")


def test_the_long_run_has_everything(collect):
    assert len(collect("--every=2", long="1")) == 24 + 4 + 1


def test_a_test_that_is_named_runs_whole(collect):
    found = collect("test_sample.py::test_slow", "test_sample.py::test_product")
    assert len(found) == 1 + 24
