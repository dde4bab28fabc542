"""How much is run. `make test` is to be quick, and `make test-long` sets ISOTILE_TEST_LONG=1.

As a plugin of pytest, this leaves cases out of the quick run.
"""

import os
from collections import Counter, defaultdict

import pytest

IS_LONG = os.environ.get("ISOTILE_TEST_LONG") == "1"


def extent(quick, long):
    return long if IS_LONG else quick


def share(items, n_shares, turn):
    """Every `n_shares`th item, and others at the next turn. The long run has them all."""
    return list(items)[extent(slice(turn % n_shares, None, n_shares), slice(None))]


def covering(cases):
    """Few cases of a cross product, in which each parameter still takes each of its values."""
    values = {case: [(k, id(v)) for k, v in case.callspec.params.items()] for case in cases}
    uses, chosen = Counter(), []
    while any(not uses[value] for case in cases for value in values[case]):
        chosen.append(
            min(cases, key=lambda case: sum(uses[x] or -len(cases) for x in values[case]))
        )
        uses.update(values[chosen[-1]])
    return chosen


def pytest_addoption(parser):
    parser.addoption(
        "--every",
        type=int,
        default=1,
        metavar="N",
        help="in the quick run, take every Nth case of each test, since another build runs all",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "long: only the long run has this")
    config.addinivalue_line("markers", "thinned: the quick run has each value, but not each pair")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """A test that is named on the command line runs whole."""
    if IS_LONG:
        return
    named = {arg.partition("::")[2].partition("[")[0] for arg in config.args}
    tests, kept = defaultdict(list), set()
    for item in items:
        if item.originalname in named:
            kept.add(item)
        elif not item.get_closest_marker("long"):
            tests[item.path, item.originalname].append(item)
    for cases in tests.values():
        cases = covering(cases) if cases[0].get_closest_marker("thinned") else cases
        kept.update(cases[:: config.getoption("every")])
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]
