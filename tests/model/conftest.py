"""The command's results in the forms that the model tests compare."""

import itertools
import json

import numpy as np
import pytest

import hashed
from tiny_folder import write_folder
from tiny_gguf import GgufModel


@pytest.fixture
def write(tmp_path):
    """Writes a TinyModel as a folder or a GgufModel as a file, each time under a new name."""
    numbers = itertools.count()

    def write(model, *options, **named_options):
        path = tmp_path / f"model{next(numbers)}"
        if isinstance(model, GgufModel):
            return model.write(path.with_suffix(".gguf"), *options, **named_options)
        return write_folder(model, path, *options, **named_options)

    return write


@pytest.fixture(scope="session")
def text():
    """Long enough to cross KV pages and an attention segment."""
    return hashed.text(290)


@pytest.fixture
def score(isotile, text, tmp_path):
    """The logits after each token of a text."""

    def score(model, *flags, text=text):
        rows = tmp_path / "rows.npy"
        isotile("score", model, "-", "--verbatim", "--logits", rows, *flags, stdin=text)
        return np.load(rows)

    return score


@pytest.fixture
def run(isotile, tmp_path):
    """The JSON of `isotile run`, with the rows behind its tokens as `logits`."""

    def run(model, prompt, *flags):
        rows = tmp_path / "rows.npy"
        done = isotile("run", model, "--json", "--verbatim", "--logits", rows, *flags, stdin=prompt)
        return {**json.loads(done.stdout), "logits": np.load(rows)}

    return run


@pytest.fixture
def info(isotile):
    return lambda *args: json.loads(isotile("info", "--json", *args).stdout)


@pytest.fixture
def refused(isotile):
    """Checks that `run` fails with no text and one line, which holds all the words."""

    def refused(model, *words, flags=(), prompt="Hello"):
        done = isotile("run", model, "-n4", *flags, stdin=prompt, status=1)
        assert done.stdout == "" and done.stderr.count("\n") == 1, done.stderr
        assert all(str(word) in done.stderr for word in words), done.stderr

    return refused


@pytest.fixture
def assert_close(record_property):
    """Checks the largest error as a share of the largest logit, and adds it to the report."""

    def assert_close(logits, expected, tolerance=1e-4):
        assert logits.shape == expected.shape
        error = float(np.abs(logits - expected).max() / np.abs(expected).max())
        record_property("error", error)
        assert error <= tolerance

    return assert_close


@pytest.fixture
def assert_mostly_close(record_property):
    """The same for the median row, since rounding sends a few tokens to other experts."""

    def assert_mostly_close(logits, expected, tolerance):
        error = float(np.median(np.abs(logits - expected).max(axis=1)) / np.abs(expected).max())
        record_property("error", error)
        assert error <= tolerance

    return assert_mostly_close
