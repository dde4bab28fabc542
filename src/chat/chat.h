/* chat: a model's chat template, and the prompt that it makes of a chat request.
 * A template does not change after loading, so any thread may render it. It borrows nothing. */
#pragma once

#include "base/hash.h"
#include "base/json.h"
#include "formats/gguf.h"

/* The template texts of a model, if it has any, and the special tokens that they may print.
 * A model without a template, or with a broken one, still loads: only rendering fails. */
struct chat_template;

isotile_status chat_template_from_folder(const char *folder, struct chat_template **chat,
                                         isotile_error *err);
isotile_status chat_template_from_gguf(const struct gguf *gguf, struct chat_template **chat,
                                       isotile_error *err);
void chat_template_destroy(struct chat_template *chat);

bool chat_template_exists(const struct chat_template *chat);

/* The text that a chat would be rendered with, or an empty one. */
const char *chat_template_source(const struct chat_template *chat, bool has_tools);

/* An object of the special tokens' texts, by names such as "eos_token". */
const json_t *chat_template_tokens(const struct chat_template *chat);

void chat_template_hash(const struct chat_template *chat, struct hasher *hasher);

/* A zeroed struct is an empty prompt. */
struct chat_prompt {
    struct buf text;
    struct buf is_data; /* for each byte of the text, nonzero if it came from the request */
};

/* The arguments are as isotile_render_chat and its options describe them. */
isotile_status chat_render(const struct chat_template *chat, const json_t *request,
                           const char *template_source, const char *date, uint64_t flags,
                           struct chat_prompt *prompt, isotile_error *err);
void chat_prompt_free(struct chat_prompt *prompt);
