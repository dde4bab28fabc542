"""Runs each page's examples. The quick run leaves out the slow pages and has only tiny models."""

import pytest

from extent import extent

from .plans import WITH_EXAMPLES, follow, plan_of
from .props import FILES, QUICK_START
from .reader import Reader

CASES = [pytest.param(x, marks=[pytest.mark.long] * plan_of(x).is_slow) for x in WITH_EXAMPLES]


@pytest.fixture
def reader(build, tmp_path):
    with Reader(build, tmp_path, FILES) as reader:
        yield reader


@pytest.mark.parametrize("page", CASES)
def test_a_page_s_examples_run(reader, request, page):
    if extent(False, plan_of(page).has_real_model):
        smollm = request.getfixturevalue("smollm")
        reader.files[QUICK_START] = lambda _, path: path.symlink_to(smollm)
    follow(page, reader)


@pytest.mark.parametrize("command", ["curl localhost:8000", "isotile route --replica http://a:1"])
def test_no_example_reaches_a_server_that_is_not_ours(reader, command):
    with pytest.raises(AssertionError, match="no server of this test"):
        reader.prepare(command)


def test_an_example_that_fails_is_noticed(reader):
    with pytest.raises(AssertionError, match="--threds"):
        reader.run("isotile info --threds 1 | cat && true")
