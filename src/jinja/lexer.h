/* lexer: template source to tokens. It settles line ends, white space control, comments and raw
 * blocks, so the parser sees none of them. The run owns the tokens. */
#pragma once

#include "jinja/run.h"

enum token_kind {
    TOKEN_END,
    TOKEN_TEXT,
    TOKEN_PRINT_OPEN,  /* {{ */
    TOKEN_PRINT_CLOSE, /* }} */
    TOKEN_TAG_OPEN,    /* {% */
    TOKEN_TAG_CLOSE,   /* %} */
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_STRING,
    TOKEN_NUMBER
};

struct token {
    enum token_kind kind;
    int line;
    struct value spelling;
    struct value value;       /* of a string or number */
    const struct token *next; /* TOKEN_END follows itself */
};

const struct token *jinja_lex(struct run *run, const char *source, size_t n_bytes);
