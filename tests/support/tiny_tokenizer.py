"""The tokenizer and chat template of the tiny models. A byte's token id is its value."""

import gguf

BOS, EOS, USER, ASSISTANT, SYSTEM = range(257, 262)
CONTROLS = ["<s>", "</s>", "<|user|>", "<|assistant|>", "<|system|>"]
N_TOKENS = BOS + len(CONTROLS)

TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{% if message.role == 'system' %}<|system|>{% elif message.role == 'assistant' %}<|assistant|>"
    "{% else %}<|user|>{% endif %}{{ message.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)

# BPE needs a merge, and no UTF-8 text has the byte of this one.
MERGE = "ÿ ÿ"


def pieces():
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    stand_ins = iter(range(256, 512))
    return [chr(byte if byte in visible else next(stand_ins)) for byte in range(256)] + ["ÿÿ"]


def folder_files(template, adds_bos):
    """The content of each JSON file, by name."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    switches = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    bos = {"SpecialToken": {"id": "<s>", "type_id": 0}}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    bos_first = {
        "type": "TemplateProcessing",
        "single": [bos, first],
        "pair": [bos, first, second],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [BOS], "tokens": ["<s>"]}},
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": BOS + i, "content": text, "special": True, **switches}
            for i, text in enumerate(CONTROLS)
        ],
        "pre_tokenizer": byte_level,
        "post_processor": bos_first if adds_bos else None,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {piece: i for i, piece in enumerate(pieces())},
            "merges": [MERGE],
        },
    }
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    if template:
        config["chat_template"] = template
    return {"tokenizer.json": tokenizer, "tokenizer_config.json": config}


def gguf_entries(template, adds_bos):
    kinds = [gguf.TokenType.NORMAL] * BOS + [gguf.TokenType.CONTROL] * len(CONTROLS)
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": pieces() + CONTROLS,
        "tokenizer.ggml.token_type": [int(kind) for kind in kinds],
        "tokenizer.ggml.merges": [MERGE],
        "tokenizer.ggml.bos_token_id": BOS,
        "tokenizer.ggml.eos_token_id": EOS,
        "tokenizer.ggml.add_bos_token": adds_bos,
        "tokenizer.chat_template": template,
    }
