"""Small tokenizers in the configurations of real model families, and texts to try them on."""

import functools
import json
import random
import subprocess

import gguf
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

ADD_SPECIAL, PARSE_SPECIAL = 1, 2

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def plain_words(digits):
    return rf"{CONTRACTION}|{LEAD}\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"


def cased_words(ending, digits, breaks=r"[\r\n/]", but=""):
    upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}" + but + "]"
    lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}" + but + "]"
    words = f"{LEAD}{upper}*{lower}+{ending}|{LEAD}{upper}+{lower}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+{breaks}*|{SPACES}"


def split_by(*patterns):
    splits = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre.Sequence([*splits, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


GPT2_SPLIT = pre.ByteLevel(add_prefix_space=False)

# By their names in GGUF: the pre-tokenizer, the normalizer and `ignore_merges`.
BYTE_LEVEL_FAMILIES = {
    "gpt-2": (GPT2_SPLIT, None, False),
    "olmo": (GPT2_SPLIT, norm.NFC(), False),
    "smollm": (pre.Sequence([pre.Digits(individual_digits=True), GPT2_SPLIT]), None, False),
    "llama-bpe": (split_by(plain_words(r"\p{N}{1,3}")), None, True),
    "glm4": (split_by(plain_words(r"\p{N}{1,3}")), None, True),
    "qwen2": (split_by(plain_words(r"\p{N}")), norm.NFC(), False),
    "qwen35": (
        split_by(
            CONTRACTION
            + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|"
            + SPACES
        ),
        norm.NFC(),
        False,
    ),
    "tekken": (split_by(cased_words("", r"\p{N}")), None, True),
    "gpt-4o": (split_by(cased_words(CONTRACTION + "?", r"\p{N}{1,3}")), None, True),
    "kimi-k2": (
        split_by(
            r"[\p{Han}]+|"
            + cased_words(CONTRACTION + "?", r"\p{N}{1,3}", r"[\r\n]", r"&&[^\p{Han}]")
        ),
        None,
        True,
    ),
    "deepseek-v3": (
        split_by(
            r"\p{N}{1,3}",
            "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
            "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+"
            "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|" + SPACES,
        ),
        norm.Sequence([]),
        False,
    ),
    "bloom": (split_by(" ?[^(\\s|[.,!?…。，、।۔،])]+"), None, False),
}

SAMPLE = (
    "the quick brown fox then there Hello WORLD camelCaseName it's I'LL we'Re don'T 'ſ "
    "naïve cafe\u0301 İstanbul ΟΔΟΣ Straße ﬁne Ⅷ ½ x² ＡＢ１２ привет мир שלום مرحبا हिन्दी ไทย "
    "你好世界 。，「」 日本語のカタカナ 한국어 \u1112\u1161\u11ab 가\u11a7 1 23 456 78901 3.14 ٣٤٥ "
    "... !? -> ({[]}) a/b\\c $+<=>^~|` _id_ \U0001f989 \U0001f469\u200d\U0001f4bb ❤\ufe0f "
    "\u2581 \u2581\u2581x a\u0323\u0307\u0334 \U0002ebf0 \U0001fae9 \U00011f50 \u0897 Ⓐ "
    "<0x41> <s> </s> <|end|> <think> <|en"
)
WORDS = SAMPLE.split()
GAPS = [" "] * 8 + [""] * 5 + ["  ", "    ", "\n", "\n\n", "\r\n", " \n ", "\t", "\0"]
GAPS += ["\xa0", "\x85", "\u180e", "\u3000", "\u2028", "\x1c"]


def random_character(rng):
    code = rng.randrange(rng.choice([0x80, 0x400, 0x3400, 0x10000, 0x20000, 0x110000]))
    return "\ufffd" if 0xD800 <= code < 0xE000 else chr(code)


def random_texts(count, seed=1, noise=0.15):
    rng = random.Random(seed)

    def part():
        word = random_character(rng) if rng.random() < noise else rng.choice(WORDS)
        return rng.choice(GAPS) + word * rng.choice([1] * 9 + [2, 5])

    edges = ["", " ", "  two\n\n", "\n", "<s>", " <s> ", "<s>to", "</s></s>"]
    texts = ("".join(part() for _ in range(rng.randrange(12))) for _ in range(count))
    return edges + [text + rng.choice(GAPS) for text in texts]


def add_usual_tokens(tokenizer):
    tokenizer.add_special_tokens(["<s>", "</s>", "<|end|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
    )
    return tokenizer


@functools.cache
def trained(alphabet):
    """A vocabulary whose merges cross every kind of boundary, so that a wrong cut changes ids."""
    tokenizer = Tokenizer(models.BPE())
    options = {"vocab_size": 2500, "show_progress": False, "max_token_length": 12}
    if alphabet == "bytes":
        tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
        options["initial_alphabet"] = pre.ByteLevel.alphabet()
    else:
        tokenizer.normalizer = norm.Replace(" ", "▁")
        options["special_tokens"] = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    corpus = [text.replace("<", "") for text in random_texts(1500, seed=0, noise=0)]
    tokenizer.train_from_iterator([*corpus, "<"], trainers.BpeTrainer(**options))
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def byte_level(pre_tokenizer=GPT2_SPLIT, normalizer=None, ignore_merges=False):
    vocab, merges = trained("bytes")
    vocab = {**vocab, "Ġwhole": len(vocab)}  # no merge makes it
    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    return add_usual_tokens(tokenizer)


def by_character(pre_tokenizer=None, normalizer=None, strips=True, **options):
    options = {"unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True, **options}
    options = {key: value for key, value in options.items() if value is not None}
    tokenizer = Tokenizer(models.BPE(*trained("characters"), **options))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    chain = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(chain + [decoders.Strip(" ", 1, 0)] * strips)
    return add_usual_tokens(tokenizer)


def llama2():
    return by_character(normalizer=norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]))


def write_gguf(path, model, tokens, architecture="llama", **fields):
    """Each field `x` goes through the writer's `add_x`."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    for name, value in fields.items():
        getattr(writer, "add_" + name)(value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def byte_level_gguf(path, tokenizer, model="gpt2", **fields):
    added = tokenizer.get_added_tokens_decoder()
    ids = range(tokenizer.get_vocab_size())
    kind = gguf.TokenType
    types = [
        kind.NORMAL if i not in added else kind.CONTROL if added[i].special else kind.USER_DEFINED
        for i in ids
    ]
    merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    fields = {"token_types": types, "token_merges": merges, **fields}
    return write_gguf(path, model, [tokenizer.id_to_token(i) for i in ids], **fields)


class Ours:
    """Our tokenizer for a folder or a GGUF file."""

    def __init__(self, build, path):
        self.command = [build / "tests" / "text_drive_tokenizer", path]

    def run(self, requests):
        lines = "".join(json.dumps(request) + "\n" for request in requests)
        return subprocess.run(self.command, input=lines.encode(), capture_output=True, timeout=120)

    def ask(self, requests):
        done = self.run(requests)
        assert done.returncode == 0, done.stderr.decode()
        return [json.loads(line) for line in done.stdout.splitlines()]

    def encode(self, texts, flags=PARSE_SPECIAL):
        return self.ask({"text": text, "flags": flags} for text in texts)

    def encode_parts(self, *parts):
        """Encodes the joined parts, of which the second, fourth and so on are data."""
        ends = [len("".join(parts[: i + 1]).encode()) for i in range(len(parts))]
        spans = [ends[i - 1 : i + 1] for i in range(1, len(parts), 2)]
        return self.ask([{"text": "".join(parts), "flags": PARSE_SPECIAL, "data": spans}])[0]

    def decode(self, sequences):
        return self.ask({"ids": ids} for ids in sequences)

    def describe(self):
        return self.ask([{}])[0]

    def refusal(self):
        done = self.run([])
        assert done.returncode == 1 and done.stderr.count(b"\n") == 1, done.stderr
        return done.stderr.decode()

    def check(self, reference, texts, decodes=True, add_special=True):
        """Compares ids, and the text that they decode to, with a `tokenizers` tokenizer."""
        flags = PARSE_SPECIAL | ADD_SPECIAL * add_special
        for text, ids in zip(texts, self.encode(texts, flags), strict=True):
            assert ids == reference.encode(text, add_special_tokens=add_special).ids, ascii(text)
        if decodes:
            sequences = self.encode(texts)
            for ids, text in zip(sequences, self.decode(sequences), strict=True):
                assert text == reference.decode(ids, skip_special_tokens=False), ids
