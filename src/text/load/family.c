#include "text/load/family.h"

#include <string.h>

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* The two shapes that most patterns have: GPT-4's, and GPT-4o's, which cuts at a change of case. */
#define PLAIN_WORDS(digits) CONTRACTION "|" LEAD "\\p{L}+|" digits "|" SYMBOLS "[\\r\\n]*|" SPACES
#define CASED_WORDS(upper, lower, ending)                                                          \
    LEAD upper "*" lower "+" ending "|" LEAD upper "+" lower "*" ending

#define BUT_HAN(set) "[" set "&&[^\\p{Han}]]"
#define BLOOM_WORDS " ?[^(\\s|.,!?\\u2026\\u3002\\uff0c\\u3001\\u0964\\u06d4\\u060c)]+"
#define DEEPSEEK_CJK "[\\u0800-\\u9fa5\\uac00-\\ud7ff]+"

#define DEEPSEEK_CASED_LETTER                                                                      \
    "[A-Za-z\\u00b5\\u00c0-\\u00d6\\u00d8-\\u00f6\\u00f8-\\u01ba\\u01bc-\\u01bf\\u01c4-\\u0293"    \
    "\\u0295-\\u02af\\u0370-\\u0373\\u0376\\u0377\\u037b-\\u037d\\u037f\\u0386\\u0388-\\u038a"     \
    "\\u038c\\u038e-\\u03a1\\u03a3-\\u03f5\\u03f7-\\u0481\\u048a-\\u052f\\u0531-\\u0556\\u10a0-"   \
    "\\u10c5\\u13a0-\\u13f5\\u13f8-\\u13fd\\u1c90-\\u1cba\\u1cbd-\\u1cbf\\u1d00-\\u1d2b\\u1d6b-"   \
    "\\u1d77\\u1d79-\\u1d9a\\u1e00-\\u1f15\\u1f18-\\u1f1d\\u1f20-\\u1f45\\u1f48-\\u1f4d\\u1f50-"   \
    "\\u1f57\\u1f59\\u1f5b\\u1f5d\\u1f5f-\\u1f7d\\u1f80-\\u1fb4\\u1fb6-\\u1fbc\\u1fbe\\u1fc2-"     \
    "\\u1fc4\\u1fc6-\\u1fcc\\u1fd0-\\u1fd3\\u1fd6-\\u1fdb\\u1fe0-\\u1fec\\u1ff2-\\u1ff4\\u1ff6-"   \
    "\\u1ffc\\u2102\\u2107\\u210a-\\u2113\\u2115\\u2119-\\u211d\\u2124\\u2126\\u2128\\u212a-"      \
    "\\u212d\\u212f-\\u2134\\u2139\\u213c-\\u213f\\u2145-\\u2149\\u214e\\u2183\\u2184\\u2c00-"     \
    "\\u2c7b\\u2c7e-\\u2ce4\\u2ceb-\\u2cee\\u2cf2\\u2cf3\\ua640-\\ua66d\\ua680-\\ua69b\\ua722-"    \
    "\\ua76f\\ua771-\\ua787\\ua78b-\\ua78e\\uab70-\\uabbf\\ufb00-\\ufb06\\ufb13-\\ufb17\\uff21-"   \
    "\\uff3a\\uff41-\\uff5a\\x{10400}-\\x{1044f}\\x{104b0}-\\x{104d3}\\x{104d8}-\\x{104fb}"        \
    "\\x{10c80}-\\x{10cb2}\\x{10cc0}-\\x{10cf2}\\x{118a0}-\\x{118df}\\x{1e900}-\\x{1e943}]"

struct family {
    const char *names;       /* each between spaces */
    const char *patterns[6]; /* applied in turn; each match becomes a piece */
    bool nfc;
    bool ignore_merges;
    bool adds_bos;
};

static const struct family families[] = {
    {" gpt-2 phi-2 jais gigachat mellum trillion granite-docling exaone4 a.x-4.0 roberta-bpe ",
     {SPLIT_GPT2_PATTERN}},
    {" mpt olmo modern-bert ", {SPLIT_GPT2_PATTERN}, .nfc = true},
    {" smollm starcoder refact codeshell minerva-7b mellum2 ", {"\\p{N}", SPLIT_GPT2_PATTERN}},
    {" command-r ", {"\\p{N}", SPLIT_GPT2_PATTERN}, .nfc = true},
    {" llama-bpe llama3 llama-v3 falcon-h1 lfm2 midm-2.0 ",
     {PLAIN_WORDS("\\p{N}{1,3}")},
     .ignore_merges = true,
     .adds_bos = true},
    {" falcon3 ", {PLAIN_WORDS("\\p{N}{1,3}")}, .ignore_merges = true},
    {" dbrx smaug-bpe ", {PLAIN_WORDS("\\p{N}{1,3}")}},
    {" glm4 chatglm-bpe ", {PLAIN_WORDS("\\p{N}{1,3}")}, .ignore_merges = true},
    {" qwen2 deepseek-r1-qwen ", {PLAIN_WORDS("\\p{N}")}, .nfc = true},
    {" stablelm2 hunyuan megrez grok-2 solar-open ", {PLAIN_WORDS("\\p{N}")}},
    {" qwen35 ",
     {CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES},
     .nfc = true},
    {" tekken pixtral ",
     {CASED_WORDS(UPPER, LOWER, "") "|\\p{N}|" SYMBOLS "[\\r\\n/]*|" SPACES},
     .ignore_merges = true,
     .adds_bos = true},
    {" gpt-4o llama4 ",
     {CASED_WORDS(UPPER, LOWER, CONTRACTION "?") "|\\p{N}{1,3}|" SYMBOLS "[\\r\\n/]*|" SPACES},
     .ignore_merges = true},
    {" minimax-m2 ",
     {CASED_WORDS(UPPER, LOWER, CONTRACTION "?") "|\\p{N}{1,3}|" SYMBOLS "[\\r\\n/]*|" SPACES},
     .nfc = true},
    {" kimi-k2 ",
     {"\\p{Han}+|" CASED_WORDS(BUT_HAN(UPPER), BUT_HAN(LOWER),
                               CONTRACTION "?") "|\\p{N}{1,3}|" SYMBOLS "[\\r\\n]*|" SPACES},
     .ignore_merges = true},
    {" seed-coder ",
     {CONTRACTION "|" LEAD "\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}\\r\\n]+|" SPACES},
     .nfc = true},
    {" bailingmoe bailingmoe2 llada-moe ",
     {CONTRACTION "|" LEAD "+\\p{L}+|\\p{N}|" SYMBOLS "+[\\r\\n]*|\\s*[\\r\\n]|\\s+(?!\\S)|\\s+"},
     .nfc = true},
    {" deepseek-v3 hunyuan-dense ",
     {"\\p{N}{1,3}", "[\\u4e00-\\u9fa5\\u3040-\\u30ff]+",
      "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
      "| ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES}},
    {" deepseek-llm ",
     {"[\\r\\n]", "\\s?" DEEPSEEK_CASED_LETTER "+",
      "\\s?[!-/:-~\\uff01-\\uff0f\\uff1a-\\uff5e\\u2018-\\u201f\\u3000-\\u3002]+", "(?<!\\s)\\s++$",
      DEEPSEEK_CJK, "\\p{N}+"}},
    {" deepseek-coder ", {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_CJK, "\\p{N}"}},
    {" falcon ", {"[\\p{P}$+<=>^~|`]+", SPLIT_GPT2_PATTERN, "[0-9]{3}"}},
    {" bloom poro-chat gpt3-finnish ", {BLOOM_WORDS}},
    {" viking ", {BLOOM_WORDS, "\\p{N}"}},
    {" default ", {"[\\p{P}$+<=>^~|]+", SPLIT_GPT2_PATTERN, "\\p{N}+", "[0-9]{3}"}},
};

const struct family *family_find(const char *name) {
    size_t n_bytes = strlen(name);
    if (!n_bytes || strchr(name, ' '))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const char *at = families[i].names; (at = strstr(at, name)); at++)
            if (at[-1] == ' ' && at[n_bytes] == ' ')
                return &families[i];
    return NULL;
}

bool family_adds_bos(const struct family *family) {
    return family->adds_bos;
}

isotile_status family_apply(const struct family *family, bool add_prefix_space,
                            struct builder *builder) {
    struct tokenizer *tokenizer = builder->tokenizer;
    tokenizer->bpe.ignore_merges = family->ignore_merges;
    builder->decoding.byte_level = true;
    if (family->nfc)
        TRY(normalizer_add(&tokenizer->normalizer,
                           (struct normalizer_step){NORMALIZE_FORM, .form = FORM_COMPOSE},
                           builder->err));
    if (add_prefix_space)
        TRY(splitter_add(
            &tokenizer->splitter,
            (struct splitter_step){SPLIT_SPACE_MARK, .mark = " ", .prefix = PREFIX_ALWAYS},
            builder->err));
    for (size_t i = 0; i < COUNT_OF(family->patterns) && family->patterns[i]; i++)
        TRY(splitter_add_pattern(&tokenizer->splitter, family->patterns[i], SPLIT_ISOLATED,
                                 builder->err));
    return splitter_add(&tokenizer->splitter, (struct splitter_step){.kind = SPLIT_BYTE_LEVEL},
                        builder->err);
}
