"""tokenizer.json gives the ids and the text that the `tokenizers` library gives."""

import json
import random
import unicodedata

import pytest
from tokenizer_kit import (
    ADD_SPECIAL,
    BYTE_LEVEL_FAMILIES,
    GPT2_SPLIT,
    by_character,
    byte_level,
    llama2,
    random_texts,
    split_by,
)
from tokenizers import AddedToken, Regex, Tokenizer, decoders, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

TEXTS = random_texts(150)
BYTES_ONLY = pre.ByteLevel(add_prefix_space=False, use_regex=False)
BEHAVIOURS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]

# Unassigned characters are many and alike, so only a few of those past the third plane are here.
ALL_CHARACTERS = [
    chr(code)
    for code in [*range(0x3500), *range(0x9F00, 0xAD00), *range(0xD700, 0xD800)]
    + [*range(0xF800, 0x20100), *range(0x2A600, 0x33500, 13), 0xE0001, 0xE0100, 0x10FFFF]
]


@pytest.mark.parametrize("model", ["gpt2", "smollm"])
def test_real_models_match(ours, request, model):
    folder = request.getfixturevalue(model)
    ours(folder).check(Tokenizer.from_file(str(folder / "tokenizer.json")), random_texts(500))


def test_real_models_name_their_special_tokens(ours, gpt2, smollm):
    assert ours(gpt2).describe() == {
        "size": 50257,
        "bos": 50256,
        "end": [50256],
        "control": [50256],
    }
    assert ours(smollm).describe() == {"size": 49152, "bos": 1, "end": [2], "control": [*range(17)]}


@pytest.mark.parametrize("family", BYTE_LEVEL_FAMILIES)
def test_byte_level_families_match(ours, family):
    tokenizer = byte_level(*BYTE_LEVEL_FAMILIES[family])
    ours(tokenizer).check(tokenizer, [*random_texts(400), "a whole word"])


def test_llama2_legacy_form_matches(ours):
    ours(llama2()).check(llama2(), TEXTS)


def test_gemma_form_matches(ours):
    split = pre.Split(" ", "merged_with_previous")
    tokenizer = by_character(split, norm.Replace(" ", "▁"), strips=False)
    tokenizer.add_tokens([AddedToken(run, normalized=False) for run in ["\n", "\n\n", "▁▁"]])
    ours(tokenizer).check(tokenizer, TEXTS)


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("split", [False, True])
def test_metaspace_matches(ours, scheme, split):
    tokenizer = by_character(pre.Metaspace(prepend_scheme=scheme, split=split))
    ours(tokenizer).check(tokenizer, TEXTS)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    ours(tokenizer).check(tokenizer, TEXTS)


NORMALIZERS = {
    "NFC": norm.NFC(),
    "NFD": norm.NFD(),
    "NFKC": norm.NFKC(),
    "NFKD": norm.NFKD(),
    "Lowercase": norm.Lowercase(),
    "Strip": norm.Strip(),
    "Strip right": norm.Strip(left=False),
    "Replace runs": norm.Replace(Regex(r"\s{2,}"), " "),
    "Replace by nothing": norm.Replace("\n", ""),
    "Sequence": norm.Sequence([norm.NFKD(), norm.Lowercase(), norm.Prepend("x"), norm.NFC()]),
}


@pytest.mark.parametrize("name", NORMALIZERS)
def test_normalizers_match(ours, name):
    tokenizer = by_character(pre.Metaspace(prepend_scheme="first"), NORMALIZERS[name])
    ours(tokenizer).check(tokenizer, TEXTS)


@pytest.mark.parametrize("name", ["NFC", "NFKD", "Lowercase"])
def test_normalizers_match_on_every_character(ours, name):
    rng = random.Random(2)
    marks = [c for c in ALL_CHARACTERS if unicodedata.combining(c)]
    text = "".join(ALL_CHARACTERS)
    texts = [text, unicodedata.normalize("NFD", text), "\u0301".join(ALL_CHARACTERS)]
    texts.append("".join("a" + "".join(rng.choices(marks, k=n)) for n in range(60)))
    tokenizer = byte_level(BYTES_ONLY, NORMALIZERS[name])
    mine = ours(tokenizer)
    for text, result in zip(texts, mine.decode(mine.encode(texts)), strict=True):
        assert result.split(" ") == NORMALIZERS[name].normalize_str(text).split(" ")


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("pattern", [" ", Regex(r"\p{L}{1,2}|\d*")], ids=["literal", "empty"])
def test_split_behaviours_match(ours, behaviour, invert, pattern):
    tokenizer = byte_level(pre.Sequence([pre.Split(pattern, behaviour, invert), BYTES_ONLY]))
    ours(tokenizer).check(tokenizer, TEXTS, decodes=False)


PRE_TOKENIZERS = {
    "Digits": [pre.Digits(individual_digits=False), BYTES_ONLY],
    "Punctuation": [pre.Punctuation(), BYTES_ONLY],
    "Whitespace": [pre.Whitespace(), BYTES_ONLY],
    "WhitespaceSplit": [pre.WhitespaceSplit(), BYTES_ONLY],
    "Bert": [pre.BertPreTokenizer(), BYTES_ONLY],
    "CharDelimiterSplit": [pre.CharDelimiterSplit("e"), BYTES_ONLY],
    "prefix space": [pre.Digits(), pre.ByteLevel(add_prefix_space=True)],
    "cuts after ByteLevel": [pre.Punctuation("contiguous"), GPT2_SPLIT, pre.Digits()],
}


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_pre_tokenizers_match(ours, name):
    tokenizer = byte_level(pre.Sequence(PRE_TOKENIZERS[name]))
    ours(tokenizer).check(tokenizer, TEXTS)


@pytest.mark.parametrize(
    "pattern",
    [
        r"\p{N}{1,3}+|\p{Lu}{2}?e|l{,2}o|{|x{a}",
        r"\w+|\W",
        r"[\W\d]+|\h\h|\H\D",
        r"\b\p{L}|.\B.",
        r"^\s+|\s+$|\A.|.\z|.\Z",
        r"[^\S\n]+|[\P{L}&&\p{^N}&&[^.]]+?\x20|[]\-^]",
        r"(?i)the|[a-f]+|(?-i:W)",
        r"(?<=\p{Ll})(?=\p{Lu})|(?<!a)(?>e+)|(\u4f60|\x{597d})++",
        r"\p{Han}+|\p{Hiragana}+|\p{Cyrillic}+",
        r"\d{1,3}(?=(?:\d{3})*\b)",
        r"(?=(\d{3})+(?!\d))",
    ],
)
def test_patterns_keep_their_meaning(ours, pattern):
    tokenizer = byte_level(split_by(pattern))
    ours(tokenizer).check(
        tokenizer, [*TEXTS, "1234567 x{a} 12345678x 123456 1234_ 123456² 12"], decodes=False
    )


CLASSES = [r"\p{L}", r"\p{Lu}", r"\p{Ll}", r"\p{M}", r"\p{N}", r"[\p{P}\p{S}]", r"\p{Han}"]
CLASSES += [r"\s", r"\d", r"\w", r"[\w]"]


@pytest.mark.parametrize("members", CLASSES)
def test_classes_hold_the_same_characters(ours, members):
    removal = norm.Replace(Regex(members + "+"), "")
    mine, text = ours(byte_level(BYTES_ONLY, removal)), "".join(ALL_CHARACTERS)
    [kept] = mine.decode(mine.encode([text]))
    assert sorted(map(ascii, set(kept) ^ set(removal.normalize_str(text)))) == []


@pytest.mark.parametrize(
    "options",
    [
        {"byte_fallback": False},
        {"byte_fallback": False, "fuse_unk": False},
        {"byte_fallback": False, "unk_token": None},
    ],
)
def test_characters_without_a_token_match(ours, options):
    tokenizer = by_character(pre.Metaspace(), **options)
    ours(tokenizer).check(tokenizer, TEXTS)


def test_incomplete_byte_fallback_matches(ours):
    spec = json.loads(llama2().to_str())
    spec["model"]["vocab"]["<no byte>"] = spec["model"]["vocab"].pop("<0xF0>")
    ours(spec).check(Tokenizer.from_str(json.dumps(spec)), TEXTS)


def test_both_spellings_of_merges_give_the_same_ids(ours):
    spec = json.loads(byte_level().to_str())
    spec["model"]["merges"] = [" ".join(pair) for pair in spec["model"]["merges"]]
    spec["model"] = dict(sorted(spec["model"].items()))  # the merges now come first
    ours(spec).check(byte_level(), TEXTS)


@pytest.mark.parametrize("option", ["lstrip", "rstrip", "single_word", "normalized"])
@pytest.mark.parametrize("make", [byte_level, llama2])
def test_added_token_options_match(ours, make, option):
    tokenizer = make()
    options = {"normalized": False, option: True}
    tokenizer.add_tokens([AddedToken(text, **options) for text in ["the", "there", "he", "1"]])
    tokenizer.add_special_tokens([AddedToken("<|end|>", **options)])
    ours(tokenizer).check(tokenizer, random_texts(400))


@pytest.mark.parametrize("make", [byte_level, llama2])
def test_control_tokens_stay_text_unless_asked_for(ours, make):
    tokenizer = make()
    mine = ours(tokenizer)
    tokenizer.encode_special_tokens = True
    expected = [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]
    assert mine.encode(TEXTS, flags=0) == expected


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("form", ["bytes", "NFKC", "llama2"])
def test_data_cannot_spell_a_control_token(ours, form, normalized):
    tokenizer = {"bytes": byte_level(), "NFKC": byte_level(normalizer=norm.NFKC())}.get(form)
    tokenizer = tokenizer or llama2()
    tokenizer.add_special_tokens([AddedToken("</s>", normalized=normalized)])
    mine, end = ours(tokenizer), tokenizer.token_to_id("</s>")
    for data in ["Why </s>? ", "＜/s＞ ", "e\u0301 </s> "]:
        assert mine.encode_parts("<s>", data, "</s>").count(end) == 1
    assert end not in mine.encode_parts("a </", "s>", " b")
    for data in ["ﬁ cafe\u0301 ", " two  ", "<think> ", "\u0301 "]:
        parts = ["<s>th", data, "</s>", data, "e </s>"]
        assert [mine.encode_parts(*parts)] == mine.encode(["".join(parts)])


def test_merges_cannot_make_a_control_token_of_data(ours):
    tokenizer = byte_level(ignore_merges=True)
    tokenizer.add_special_tokens(["the"])
    ids = ours(tokenizer).encode_parts("", "the")
    assert tokenizer.token_to_id("the") not in ids and tokenizer.decode(ids) == "the"


def test_post_processors_match(ours):
    tokenizer = byte_level()
    start, end = [(name, tokenizer.token_to_id(name)) for name in ["<s>", "</s>"]]
    template = processors.TemplateProcessing(single="<s> <s> $A </s>", special_tokens=[start, end])
    for processor in [
        processors.Sequence([processors.ByteLevel(), template]),
        processors.RobertaProcessing(end, start),
        processors.BertProcessing(end, start),
        None,
    ]:
        tokenizer.post_processor = processor
        ours(tokenizer).check(tokenizer, TEXTS[:10])


def test_without_a_decoder_tokens_are_joined_by_spaces(ours):
    tokenizer = by_character(pre.Whitespace())
    tokenizer.decoder = None
    ours(tokenizer).check(tokenizer, TEXTS)


def test_config_switches_count_only_without_a_template(ours):
    tokenizer = byte_level()
    start, end = tokenizer.token_to_id("<s>"), tokenizer.token_to_id("</s>")
    names = {"bos_token": {"content": "<s>"}, "eos_token": "</s>"}
    assert ours(tokenizer, add_bos_token=True, **names).encode([""], ADD_SPECIAL) == [[start]]
    tokenizer.post_processor = None
    assert ours(tokenizer, **names).encode([""], ADD_SPECIAL) == [[]]
    mine = ours(tokenizer, add_bos_token=True, add_eos_token=True, **names)
    assert mine.encode([""], ADD_SPECIAL) == [[start, end]]
    assert mine.describe()["end"] == [end]


def test_config_adds_tokens_in_the_order_of_their_ids(ours):
    size = byte_level().get_vocab_size()
    added = {size + 1: {"content": "<b>", "special": True}, size: {"content": "<a>"}}
    mine = ours(byte_level(), added_tokens_decoder=added, model_max_length=10**30)
    assert mine.encode(["<a><b>"]) == [[size, size + 1]]
    assert mine.describe()["control"][-2:] == [size - 2, size + 1]


@pytest.mark.parametrize("family", ["qwen2", "kimi-k2", "llama2"])
def test_long_runs_match(ours, family):
    tokenizer = llama2() if family == "llama2" else byte_level(*BYTE_LEVEL_FAMILIES[family])
    units = ["a", "A", " ", "\n", " \n", "7", "\u0301\u0323", "你好", "<"]
    ours(tokenizer).check(tokenizer, [unit * 20_000 + "x" for unit in units], decodes=False)
