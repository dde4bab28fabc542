"""GGUF and the older folder layouts give the ids of the tokenizers that they were made from."""

import io
import json
import shutil

import pytest
import sentencepiece
from tokenizer_kit import (
    ADD_SPECIAL,
    BYTE_LEVEL_FAMILIES,
    by_character,
    byte_level,
    byte_level_gguf,
    random_texts,
    write_gguf,
)
from tokenizers import Tokenizer, normalizers

TEXTS = random_texts(300)


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm", "phi-3"])
def test_published_vocabularies_give_their_expected_ids(ours, test_data, name):
    path = test_data / "tokenizers" / f"ggml-vocab-{name}.gguf"
    texts = (
        path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    )
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    expected = [[int(word) for word in line.split()] for line in lines]
    assert len(texts) == 46
    assert ours(path).encode(texts, flags=0) == expected
    assert ours(path).decode(expected) == texts


def test_phi3_control_tokens_swallow_the_space_after_them(ours, test_data):
    mine = ours(test_data / "tokenizers" / "ggml-vocab-phi-3.gguf")
    assert mine.encode(["<|user|>\nto<|end|>\n"], ADD_SPECIAL | 2) == [[1, 32010, 304, 32007]]
    assert {32000, 32007} <= set(mine.describe()["end"])


@pytest.mark.parametrize("family", BYTE_LEVEL_FAMILIES)
def test_byte_level_gguf_matches(ours, tmp_path, family):
    tokenizer = byte_level(*BYTE_LEVEL_FAMILIES[family])
    path = byte_level_gguf(tmp_path / "a.gguf", tokenizer, tokenizer_pre=family)
    ours(path).check(tokenizer, [*TEXTS, "a whole word"], add_special=False)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tokenizer_pre": "gpt-2"}, []),
        ({"tokenizer_pre": "llama-bpe"}, ["<s>"]),
        ({"tokenizer_pre": "llama-bpe", "add_bos_token": False, "add_eos_token": True}, ["</s>"]),
    ],
)
def test_gguf_adds_bos_by_its_switch_or_its_family(ours, tmp_path, fields, expected):
    tokenizer = byte_level()
    find = tokenizer.token_to_id
    ids = {"bos_token_id": find("<s>"), "eos_token_id": find("</s>")}
    mine = ours(byte_level_gguf(tmp_path / "a.gguf", tokenizer, **ids, **fields))
    assert mine.encode([""], ADD_SPECIAL) == [[find(name) for name in expected]]


@pytest.mark.parametrize(
    ("controls", "ends"),
    [
        (["<|im_start|>", "<|im_end|>"], ["</s>", "<|end|>", "<|im_end|>"]),
        (["<|channel|>", "<|return|>", "<|call|>"], ["</s>", "<|return|>", "<|call|>"]),
        (["<|tool_response>", "<turn|>"], ["</s>", "<|end|>", "<|tool_response>", "<turn|>"]),
    ],
)
def test_gguf_end_tokens_include_those_that_it_does_not_list(ours, tmp_path, controls, ends):
    tokenizer = byte_level()
    tokenizer.add_special_tokens(controls)
    mine = ours(byte_level_gguf(tmp_path / "a.gguf", tokenizer, tokenizer_pre="gpt-2"))
    assert sorted(mine.describe()["end"]) == sorted(map(tokenizer.token_to_id, ends))


def test_vocab_and_merges_match_the_tokenizer_json_made_of_them(ours, gpt2, tmp_path):
    for name in ["vocab.json", "merges.txt", "config.json"]:
        shutil.copy(gpt2 / name, tmp_path)
    reference = Tokenizer.from_file(str(gpt2 / "tokenizer.json"))
    ours(tmp_path).check(reference, [*TEXTS, "a<|endoftext|>b"])
    assert ours(tmp_path).describe() == ours(gpt2).describe()


def test_vocab_and_merges_follow_the_tokenizer_class(ours, tmp_path):
    tokenizer = byte_level(*BYTE_LEVEL_FAMILIES["qwen2"])
    tokenizer.model.save(str(tmp_path))
    added = {token.content: i for i, token in tokenizer.get_added_tokens_decoder().items()}
    config = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "</s>"}
    (tmp_path / "added_tokens.json").write_text(json.dumps(added))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    ours(tmp_path).check(tokenizer, TEXTS, add_special=False)
    assert ours(tmp_path).describe()["control"] == [added["</s>"]]

    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "CLIPTokenizer"}')
    assert "CLIPTokenizer" in ours(tmp_path).refusal()


def train_sentencepiece(folder, **options):
    model = io.BytesIO()
    llama = {"model_type": "bpe", "normalization_rule_name": "identity", "byte_fallback": True}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(random_texts(500, seed=0, noise=0)),
        model_writer=model,
        vocab_size=600,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **{**llama, "remove_extra_whitespaces": False, **options},
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_dummy_prefix": False, "split_by_whitespace": False},
        {"remove_extra_whitespaces": True},
        {"byte_fallback": False},
        {"user_defined_symbols": ["<think>", "▁▁"]},
    ],
    ids=str,
)
def test_sentencepiece_model_matches(ours, tmp_path, options):
    reference = train_sentencepiece(tmp_path, **options)
    for text, ids in zip(TEXTS, ours(tmp_path).encode(TEXTS, ADD_SPECIAL), strict=True):
        assert ids == reference.encode(text, add_bos=True), ascii(text)
    assert ours(tmp_path).describe()["end"] == [reference.eos_id()]


@pytest.mark.parametrize("prefix", [True, False])
def test_sentencepiece_gguf_matches(ours, tmp_path, prefix):
    reference = train_sentencepiece(tmp_path, add_dummy_prefix=prefix)
    ids = range(reference.vocab_size())
    path = write_gguf(
        tmp_path / "a.gguf",
        "llama",
        [reference.id_to_piece(i) for i in ids],
        token_scores=[reference.get_score(i) for i in ids],
        token_types=[2, 3, 3] + [6 if reference.is_byte(i) else 1 for i in ids[3:]],
        **({} if prefix else {"add_space_prefix": False}),
    )
    assert ours(path).encode(TEXTS, ADD_SPECIAL) == reference.encode(TEXTS, add_bos=True)
    assert ours(path).decode(reference.encode(TEXTS)) == [t.replace("▁", " ") for t in TEXTS]


def test_gemma4_gguf_matches_and_always_begins_with_bos(ours, tmp_path):
    tokenizer = by_character(normalizer=normalizers.Replace(" ", "▁"), strips=False)
    fields = {"bos_token_id": tokenizer.token_to_id("<s>"), "add_bos_token": False}
    path = byte_level_gguf(tmp_path / "a.gguf", tokenizer, "gemma4", token_scores=[0.0], **fields)
    ours(path).check(tokenizer, TEXTS)


def test_legacy_decides_on_the_space_after_a_control_token(ours, tmp_path):
    train_sentencepiece(tmp_path)
    mine = ours(tmp_path)
    assert mine.decode(mine.encode(["a</s>the"])) == ["a</s> the"]
    (tmp_path / "tokenizer_config.json").write_text('{"legacy": false}')
    assert mine.decode(mine.encode(["a</s>the"])) == ["a</s>the"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"model_type": "unigram"}, "Unigram"), ({"normalization_rule_name": "nfkc"}, "nfkc")],
)
def test_other_sentencepiece_models_are_refused_by_name(ours, tmp_path, options, cause):
    train_sentencepiece(tmp_path, **options)
    message = ours(tmp_path).refusal()
    assert "tokenizer.model" in message and cause in message


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tokenizer_pre": "gpt"}, 'pre-tokenizer "gpt" is not supported'),
        ({"tokenizer_model": "t5"}, 'model "t5" is not supported'),
        ({"token_merges": []}, "no merges"),
        ({"token_merges": ["t h", "th ☃"]}, 'merge 2 needs the token "☃"'),
        ({"token_merges": ["th"]}, "merge 1 is not a pair"),
        ({"token_types": [1, 1]}, "has 2 entries"),
        ({"eos_token_id": 1 << 31}, "eos_token_id is 2147483648"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_gguf_is_refused(ours, tmp_path, fields, cause):
    path = byte_level_gguf(tmp_path / "a.gguf", byte_level(), **fields)
    message = ours(path).refusal()
    assert message.count(str(path)) == 1 and cause in message
