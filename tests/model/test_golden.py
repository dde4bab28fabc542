"""The digests in golden.txt pin the logits and the sampled tokens on every CPU and compiler.

A change of bits must be deliberate. Raise NUMERICS_VERSION, then write the file anew:

    ISOTILE_UPDATE_GOLDEN=1 pytest tests/model/test_golden.py
"""

import json
import os

import pytest

from golden import CASES, GOLDEN, digests, read_golden

HEADER = "# Case, then SHA-256 of the logits and of the tokens. test_golden.py writes this file.\n"


@pytest.fixture(scope="module")
def pinned():
    """Checks a line of the file, or replaces it if the file is being updated."""
    values = read_golden()
    updates = os.environ.get("ISOTILE_UPDATE_GOLDEN") == "1"

    def check(key, *found):
        if updates:
            values[key] = list(found)
        assert list(found) == values.get(key)

    yield check
    if updates:
        keys = [key for key in ["version", *CASES] if key in values]
        GOLDEN.write_text(HEADER + "".join(f"{key} {' '.join(values[key])}\n" for key in keys))


def test_the_digests_are_of_this_version_of_the_numerics(isotile, pinned):
    pinned("version", str(json.loads(isotile("info", "--json").stdout)["numerics_version"]))


@pytest.mark.parametrize("case", CASES)
def test_logits_and_tokens_are_the_pinned_ones(isotile, pinned, tmp_path, case):
    pinned(case, *digests(isotile, case, tmp_path))
