"""A tiny target, and a drafter of each kind for it."""

import functools

import pytest

from environments import use_library
from tiny_drafter import VARIANTS, write_drafter
from tiny_folder import write_folder
from tiny_models import tiny_model


@pytest.fixture(scope="module", autouse=True)
def library(build, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_library(patch, build, tmp_path_factory.mktemp("isotile-cache"))
        yield


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    return write_folder(tiny_model(num_hidden_layers=3), tmp_path_factory.mktemp("target"))


@pytest.fixture(scope="session")
def drafter(target, tmp_path_factory):
    """What --draft takes for "ngram", "itself", "smaller" or a variant of DSpark."""

    @functools.cache
    def find(kind):
        if kind in ["ngram", "itself"]:
            return target if kind == "itself" else kind
        folder = tmp_path_factory.mktemp(kind)
        if kind == "smaller":
            return write_folder(tiny_model(num_hidden_layers=1), folder)
        layout, settings = VARIANTS[kind]
        calibration = {} if layout == "speculators" else None
        write_drafter(target, folder, layout, calibration, **settings)
        return folder

    return find
