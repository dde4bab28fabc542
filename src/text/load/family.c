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

struct family {
    const char *names;       /* each between spaces */
    const char *patterns[5]; /* applied in turn; each match becomes a piece */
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
