/* reply: the text of a reply as its tokens arrive.
 * What it releases is valid UTF-8 and final: it holds back an unfinished character and anything
 * that may begin a stop string. The pieces join to the same text however the tokens fall.
 * Control tokens add no text, unless asked to, and no stop string reaches across one. It borrows
 * the tokenizer and copies the stop strings. */
#pragma once

#include "text/tokenizer.h"

struct reply;

struct reply_options {
    const char *const *stop; /* an empty string is ignored */
    size_t n_stop;
    size_t min_tokens; /* a stop string that one of this many first tokens completes is ignored */
    bool keeps_stop;
    bool spells_controls;
    bool is_verbatim; /* a first space stays, also where the reply begins the text */
};

/* The prompt's tokens tell whether the reply begins the text (where SentencePiece drops the space
 * that it had put first) or continues it. */
isotile_status reply_create(const struct tokenizer *tokenizer, const int32_t *prompt,
                            size_t n_prompt, const struct reply_options *options,
                            struct reply **reply, isotile_error *err);
void reply_destroy(struct reply *reply);

/* Appends to `out` what the token releases. Returns true if a stop string has ended the reply.
 * Running out of memory shows as `out->failed`. */
bool reply_add(struct reply *reply, int32_t token, struct buf *out);

/* Appends what was held back; an unfinished character becomes one U+FFFD. */
void reply_finish(struct reply *reply, struct buf *out);
