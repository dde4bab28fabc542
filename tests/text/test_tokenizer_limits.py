"""A tokenizer's file cannot make encoding take time or memory without bound."""

import pytest
from tokenizer_kit import byte_level, plain_words, split_by
from tokenizers import Regex, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)

# The pre-tokenizer, the normalizer, a text, and what is said of it.
RUNAWAYS = {
    "exponential": (split_by("(a|aa)+[bc]"), None, "a" * 99 + "!b", "backtracks for more than"),
    "many_short_runs": (
        BYTES,
        norm.Replace(Regex("(a|aa)+[bc]"), ""),
        ("a" * 25 + "!b") * 999,
        "backtracks for more than",
    ),
    "doubling": (BYTES, norm.Sequence([norm.Replace("a", "aa")] * 60), "a", "normalizer makes"),
    "long_replacement": (BYTES, norm.Replace("a", "b" * 10**5), "a" * 10**5, "normalizer makes"),
    "long_prefix": (BYTES, norm.Prepend("b" * 999), "a", "normalizer makes"),
    "bytes_of_bytes": (pre.Sequence([BYTES] * 32), None, "é", "pre-tokenizer makes"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_stage_meets_a_limit(ours, name):
    *stages, text, message = RUNAWAYS[name]
    done = ours(byte_level(*stages)).run([{"text": text, "flags": 0}])
    assert done.returncode == 1 and message in done.stderr.decode()


def test_long_runs_of_spaces_are_no_runaway(ours):
    tokenizer = byte_level(split_by(plain_words(r"\p{N}{1,3}")))
    texts = [" " * 300_000 + "a", " \t" * 100_000 + "\n", (" " * 300 + "a") * 1000]
    ours(tokenizer).check(tokenizer, texts, decodes=False)


def test_what_stays_within_the_limits_is_unchanged(ours):
    """The ligature grows more than any other character."""
    patterns = split_by(r"(?=(\d{3})+(?!\d))", "(a|aa)+[bc]")
    tokenizer = byte_level(patterns, norm.NFKD())
    ours(tokenizer).check(tokenizer, ["\ufdfa" * 99, "7" * 2000, "a" * 20 + "!ab"], decodes=False)


def test_too_many_steps_or_framing_tokens_are_refused_at_load(ours):
    tokenizer = byte_level(BYTES, norm.Sequence([norm.NFC()] * 1025))
    assert "more than 1024 steps" in ours(tokenizer).refusal()
    tokenizer = byte_level()
    many = {"id": "x", "ids": [0] * 33, "tokens": ["!"] * 33}
    tokenizer.post_processor = processors.TemplateProcessing("x " * 32 + "$A", None, [many])
    assert "more than 1024 tokens" in ours(tokenizer).refusal()
