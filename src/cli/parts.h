/* parts: a chat's reply from gpt-oss or Gemma 4. Their markup is control tokens with words between
 * them, so the plain text would run thought, markup and answer together. */
#pragma once

#include "cli/cli_model.h"

/* A zeroed struct is that of any other reply, whose text needs no parting. */
struct parts {
    isotile_reader *reader;
    struct buf answer;
    bool is_in_thought;
};

isotile_status parts_open(const isotile_tokenizer *tokenizer, const struct prompt *prompt,
                          const isotile_sampling *sampling, struct parts *parts,
                          isotile_error *err);
void parts_free(struct parts *parts);

/* Appends what is to be shown of the output, with a thought between <think> and </think>. */
isotile_status parts_add(struct parts *parts, const isotile_output *output, struct buf *shown,
                         isotile_error *err);
