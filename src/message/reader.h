/* reader: parts a chat's reply into thinking, answer and tool calls. The public header describes
 * these functions. It borrows the tokenizer. One thread at a time. */
#pragma once

#include "message/form.h"

struct reader;

/* `form` may be NULL. */
isotile_status reader_create(const struct tokenizer *tokenizer, struct form *form,
                             const int32_t *prompt, size_t n_prompt,
                             const isotile_sampling *sampling, struct reader **reader,
                             isotile_error *err);
void reader_destroy(struct reader *reader);

isotile_status reader_add(struct reader *reader, const isotile_output *output, isotile_error *err);
bool reader_next(struct reader *reader, isotile_piece *piece);
