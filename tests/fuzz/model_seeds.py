"""Seeds for the targets that read a model's files, and the models that the other targets use."""

import io
import json
import struct

import gguf
import sentencepiece

import tiny_tokenizer
from tiny_folder import safetensors_header, write_folder, write_safetensors
from tiny_gemma4 import convert_gemma4, tiny_gemma4
from tiny_gguf import GgufModel, convert
from tiny_models import tiny_model
from tiny_phi3 import convert_phi3, tiny_phi3
from tiny_quantised import block_fp8, mxfp4
from tiny_qwen3_5 import SPARSE, as_gguf, tiny_qwen3_5

TEXT = "<s>To go  or not, Ǆé\r\n 12345 it's 🦉 中 <think>ok</s>"
PATTERN = b"\x01\x3c\x11\x3c\x20\x3b\x05\x3d"  # small numbers in every type of float
ONES = struct.pack("<f", 1)  # for the files that have RoPE's divisors as a tensor

MARKERS = str.split(
    '<think> </think> [THINK] [/THINK] <tool_call> </tool_call> <|tool_call> <tool_call|> <|"|> '
    "<|tool_response> <|channel> <channel|> <|channel|> <|message|> <|end|> <|start|> "
    "<|constrain|> <|call|> <|python_tag|> [TOOL_CALLS] [CALL_ID] [ARGS]"
)
WORDS = ['":', '",', '{"', '"}', "to", "go", "tog", "00", "}}", "ĠĠ", "</", "Ã©", "ðŁ", '\\"']

TOOL_TEMPLATE = (
    "{{ tools | tojson if tools }}{% for m in messages %}<|user|>{{ m.role }}"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    "{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}<|assistant|>"
    "{{ '<think>' if enable_thinking }}{% endif %}"
)


# ---- Tokenizers ----


def steps(kind, *items):
    return {"type": "Sequence", kind: list(items)}


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def replace(old, new, kind="String"):
    return {"type": "Replace", "pattern": {kind: old}, "content": new}


BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
CASED = (
    r"[\p{Han}]+|(?i:'s|'t)|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{M}&&[^\p{Han}]]*\p{Ll}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
FOLDING = steps(
    "normalizers",
    *({"type": name} for name in ["NFKD", "Lowercase", "NFC"]),
    {"type": "Strip", "strip_left": True, "strip_right": False},
    replace(r" {2,}|(?<=a)\b[\d\h]\x41\u0042", " ", "Regex"),
)
CUTTING = steps(
    "pretokenizers",
    {"type": "Digits", "individual_digits": True},
    {"type": "Punctuation", "behavior": "Contiguous"},
    split(r"^\w+?$|\A.(?>a|b)\z", "MergedWithNext", invert=True),
    {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": True},
)


def pieces_tokenizer(falls_back=False, **stages):
    """One of SentencePiece's kind."""
    vocab = ["<unk>", "<s>", "</s>", "▁", "t", "o", "g", "to", "▁to", "go", "▁go"]
    vocab += [f"<0x{byte:02X}>" for byte in range(256) if falls_back]
    options = {"unk_token": "<unk>", "byte_fallback": falls_back, "fuse_unk": True}
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    added = [
        {"id": 1, "content": "<s>", "special": True, "rstrip": True},
        {"id": 2, "content": "</s>", "special": True, "lstrip": True},
        {"id": len(vocab), "content": "ok", "normalized": True, "single_word": True},
    ]
    return {
        "added_tokens": added,
        "normalizer": steps("normalizers", {"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")),
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
            "special_tokens": {"<s>": {"ids": [1]}},
        },
        "decoder": steps(
            "decoders", replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip
        ),
        "model": {
            "type": "BPE",
            "vocab": {piece: i for i, piece in enumerate(vocab)},
            "merges": ["t o", ["▁", "to"], "g o", "▁ go"],
            **options,
        },
        **stages,
    }


def marked_files(**stages):
    """The tiny models' tokenizer, with some longer words and the markers of every reply format."""
    files = tiny_tokenizer.folder_files(TOOL_TEMPLATE, adds_bos=True)
    tokenizer = files["tokenizer.json"]
    vocab, added = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    vocab |= {text: len(vocab) + i for i, text in enumerate(tiny_tokenizer.CONTROLS + WORDS)}
    tokenizer["model"]["merges"] += [f"{word[:-1]} {word[-1]}" for word in WORDS]
    added += [{**added[0], "id": len(vocab) + i, "content": x} for i, x in enumerate(MARKERS)]
    tokenizer |= stages
    return files


def sentencepiece_model():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([TEXT]),
        model_writer=model,
        model_type="bpe",
        normalization_rule_name="identity",
        user_defined_symbols=["<think>"],
        vocab_size=45,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def tokenizer_seeds():
    few = {"t": 0, "o": 1, "Ġ": 2, "to": 3, "Ġto": 4, "<|endoftext|>": 5}
    config = {
        "add_bos_token": True,
        "eos_token": {"content": "</s>"},
        "additional_special_tokens": ["<think>"],
        "added_tokens_decoder": {"50": {"content": "<think>", "special": False}},
        "chat_template": [{"name": "default", "template": "{{ messages[0].content }}"}],
    }
    yield TEXT, pieces_tokenizer(), config
    yield TEXT, pieces_tokenizer(normalizer=FOLDING, pre_tokenizer=CUTTING)
    model = {"type": "BPE", "vocab": few, "merges": ["t o", "Ġ to"], "ignore_merges": True}
    roberta = {"type": "RobertaProcessing", "cls": ["t", 0], "sep": ["o", 1]}
    yield (
        TEXT,
        {
            "pre_tokenizer": steps("pretokenizers", split(CASED), BYTES),
            "post_processor": steps("processors", BYTES, roberta),
            "decoder": BYTES,
            "model": model,
        },
    )
    named = {"tokenizer_class": "Qwen2Tokenizer", "add_prefix_space": True}
    extras = {"bos_token": "<s>"}, {"<s>": 6}, {"chat_template": "{{ bos_token }}"}
    yield TEXT, "", named, few, "#version: 0.2\nt o\nĠ to\n", "", *extras
    yield TEXT, "", config | {"legacy": False}, "", "", sentencepiece_model()


# ---- Models ----

FEW = {"vocab_size": 12, "bos_token_id": 1, "eos_token_id": 2, "hidden_size": 32}
SMALL = {**FEW, "num_attention_heads": 2, "num_hidden_layers": 1}
DENSE = {**SMALL, "intermediate_size": 32, "num_key_value_heads": 1}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
LLAMA_3 = {**YARN, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
GEMMA_3 = {"num_hidden_layers": 2, "sliding_window_pattern": 2, "query_pre_attn_scalar": 32}
DEEPSEEK = {**SMALL, "n_routed_experts": 2, "num_experts_per_tok": 1, "index_n_heads": 2}
V3 = {
    **DEEPSEEK,
    "num_hidden_layers": 2,
    "num_key_value_heads": 2,
    "intermediate_size": 32,
    "n_routed_experts": 4,
    "n_group": 2,
    "topk_group": 1,
}
V4 = {**DEEPSEEK, "num_hidden_layers": 2, "compress_ratios": [4, 128], "num_hash_layers": 0}


def models():
    experts = {"num_experts": 3, "num_experts_per_tok": 2}
    return {
        "llama": tiny_model(**DENSE, rope_scaling=LLAMA_3),
        "gpt2": tiny_model("gpt2", **FEW | {"n_embd": 32, "n_layer": 1, "n_positions": 32}),
        "qwen2": tiny_model("qwen2", **DENSE, rope_scaling=YARN),
        "smollm3": tiny_model("smollm3", **DENSE),
        "phi3": tiny_phi3(**FEW | {"hidden_size": 64, "num_hidden_layers": 1}),
        "qwen3_moe": tiny_model("qwen3_moe", **DENSE, **experts),
        "gemma3_text": tiny_model("gemma3_text", **DENSE | GEMMA_3),
        "gpt_oss": tiny_model(
            "gpt_oss", **DENSE | {"num_hidden_layers": 2, "num_local_experts": 3}
        ),
        "deepseek_v32": tiny_model("deepseek_v32", **V3, index_topk=8),
        "deepseek_v4": tiny_model("deepseek_v4", **V4, index_topk=4),
        "qwen3_5_text": tiny_qwen3_5(
            SPARSE, **SMALL | experts | {"num_hidden_layers": 2, "full_attention_interval": 2}
        ),
        "gemma4_e2b": tiny_gemma4("E2B", **FEW, vocab_size_per_layer_input=12),
        "gemma4_26b": tiny_gemma4("26B", **FEW),
    }


def header_of(tensors, path, dtype):
    write_safetensors(tensors, path, dtype)
    data = path.read_bytes()
    return data[8 : 8 + struct.unpack_from("<Q", data)[0]]


def model_seeds(all_models, scratch):
    def seed(model, *files, adapter=""):
        return header_of(model.tensors, scratch, "BF16"), PATTERN, adapter, model.config, *files

    yield from map(seed, all_models.values())
    yield seed(block_fp8(all_models["deepseek_v4"], (32, 32), "F8_E8M0", fp4_experts=True)[0])
    yield seed(mxfp4(all_models["gpt_oss"])[0])
    llama = all_models["llama"]
    sampling = {"do_sample": True, "temperature": 0.5, "top_k": 3, "eos_token_id": [2, 3]}
    yield seed(llama, sampling, {"weight_map": dict.fromkeys(llama.tensors, "model.safetensors")})
    modules = [
        {"path": path, "type": f"sentence_transformers.models.{name}"}
        for path, name in [("", "Transformer"), ("1_Pooling", "Pooling")]
    ]
    yield seed(llama, "", "", modules, {"pooling_mode": "mean"}, {"max_seq_length": 16})
    stem = "base_model.model.model.layers.0.mlp.up_proj.lora_"
    shapes = {stem + "A.weight": [2, 32], stem + "B.weight": [32, 2]}
    lora = {"r": 4, "lora_alpha": 8, "rank_pattern": {".*_proj": 2}, "use_rslora": True}
    yield seed(llama, *[""] * 5, lora, adapter=safetensors_header(shapes, "F16")[0][8:])


def safetensors_seeds():
    for dtype in "F32", "BF16", "F8_E4M3", "F64":
        header, size = safetensors_header({"a": [2, 3], "b.é": [], "c": [0, 4]}, dtype)
        yield header[8:], b"x" * size
    yield "", header + b"x" * size


def gguf_seeds(all_models, scratch):
    tokens = list(pieces_tokenizer()["model"]["vocab"])
    pieces = {
        "model": "llama",
        "tokens": tokens,
        "scores": [-float(i) for i in range(len(tokens))],
        "token_type": [2, 3, 3] + [1] * (len(tokens) - 3),
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    merged = {"model": "gpt2", "pre": "qwen2", "merges": ["t o"], "add_bos_token": True}

    def header(model, vocabulary):
        own = {key: x for key, x in model.entries.items() if not key.startswith("tokenizer.ggml")}
        model.entries = own | {f"tokenizer.ggml.{key}": x for key, x in vocabulary.items()}
        model.write(scratch)
        return scratch.read_bytes()[: gguf.GGUFReader(scratch).data_offset]

    for vocabulary in pieces, pieces | merged:
        entries = {"tokenizer.chat_template": "{{ messages }}", "nested": [[1], [2, 3]]}
        yield header(GgufModel("llama", entries, {}), vocabulary), "", TEXT
    kinds = {"llama": "Q8_0", "gpt2": "F16", "qwen2": "Q4_0", "qwen3_moe": "Q5_1"}
    for name, kind in (kinds | {"gemma3_text": "BF16", "gpt_oss": "Q4_1"}).items():
        yield header(convert(all_models[name]).encode(kind), pieces), ONES
    yield header(convert_phi3(all_models["phi3"]).encode("IQ4_NL", random=True), pieces), ONES
    yield header(as_gguf(all_models["qwen3_5_text"]), pieces), PATTERN
    yield header(convert_gemma4(all_models["gemma4_e2b"]).encode("Q8_0"), pieces), ONES


def write_fixtures(all_models, folder):
    def write(name, files):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            (folder / name / file).write_text(json.dumps(content))

    write("least", {"tokenizer.json": pieces_tokenizer()})
    write("pieces", {"tokenizer.json": pieces_tokenizer(falls_back=True)})
    folding = pieces_tokenizer(falls_back=True, normalizer=FOLDING, pre_tokenizer=CUTTING)
    write("folding", {"tokenizer.json": folding})
    write("bytes", marked_files())
    write("cased", marked_files(pre_tokenizer=steps("pretokenizers", split(CASED), BYTES)))
    n_tokens = tiny_tokenizer.N_TOKENS + len(WORDS) + len(MARKERS)
    served = DENSE | {"vocab_size": n_tokens, "eos_token_id": tiny_tokenizer.EOS}
    write_folder(tiny_model(**served), folder / "served")
    write("served", marked_files())
    for name, model in all_models.items():
        write_folder(model, folder / name)
        write(name, {"tokenizer.json": pieces_tokenizer(), "tokenizer_config.json": {}})
