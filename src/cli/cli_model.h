/* cli_model: opens the model that the command line names, and renders chats with its template. */
#pragma once

#include "base/buf.h"
#include "base/json.h"
#include "cli/command.h"

/* A zeroed struct is empty. */
struct prompt {
    char *text; /* only of a rendered chat */
    size_t n_bytes;
    int32_t *tokens;
    size_t n_tokens;
};

void prompt_free(struct prompt *prompt);

/* A zeroed struct is closed. */
struct cli_model {
    isotile_engine *engine; /* NULL if only the tokenizer is open */
    isotile_engine_info info;
    const isotile_tokenizer *tokenizer;
    isotile_tokenizer *own_tokenizer;
    struct buf template_source; /* of --template */
    const char *date, *reasoning_effort;
};

/* On a rank after 0: opens the engine, and follows it until rank 0 closes its own. */
isotile_status cli_model_follow(const struct options *options, isotile_error *err);

/* These show any download. Call cli_model_close whatever the result. */
isotile_status cli_model_open(const struct options *options, struct cli_model *model,
                              isotile_error *err);
isotile_status cli_model_open_tokenizer(const struct options *options, struct cli_model *model,
                                        isotile_error *err);
void cli_model_close(struct cli_model *model);

isotile_status cli_model_read_template(const char *path, struct buf *source, isotile_error *err);
bool cli_model_has_template(const struct cli_model *model);
isotile_chat_options cli_model_chat_options(const struct cli_model *model);

/* Appends to a JSON array of messages. */
isotile_status messages_add(json_t *messages, const char *role, const char *text, size_t n_bytes,
                            isotile_error *err);

/* The messages that a chat begins with: that of --system, or none. The caller releases them,
 * whatever the result. */
isotile_status messages_create(const struct options *options, json_t **messages,
                               isotile_error *err);

isotile_status cli_model_render_request(const struct cli_model *model, const char *json,
                                        size_t n_bytes, struct prompt *prompt, isotile_error *err);
isotile_status cli_model_render_messages(const struct cli_model *model, const json_t *messages,
                                         struct prompt *prompt, isotile_error *err);
