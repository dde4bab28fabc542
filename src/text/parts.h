/* parts: what a tokenizer is made of. Only this folder includes it.
 * Encoding takes text through the fields in their order here, as the `tokenizers` library does. */
#pragma once

#include "text/added.h"
#include "text/bpe.h"
#include "text/normalizer.h"
#include "text/splitter.h"
#include "text/tokenizer.h"

/* What the first token of a text loses when it is decoded. */
enum first_token_rule {
    FIRST_KEEPS_ALL,
    FIRST_DROPS_LEADING_SPACE,
    FIRST_DROPS_ALL_SPACES
};

struct tokenizer {
    struct added_set raw_added;
    struct normalizer normalizer;
    struct added_set normalized_added;
    struct splitter splitter;
    struct bpe bpe;
    struct token_list prefix, suffix; /* what ISOTILE_ADD_SPECIAL puts around a text */

    struct vocab texts; /* the raw bytes that each token decodes to, and its kind */
    enum first_token_rule first_token_rule;
    int32_t bos;
    struct token_list end_tokens;
};
