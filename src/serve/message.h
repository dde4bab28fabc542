/* message: the assistant's message in one choice of a chat: its thinking, content and tool calls.
 * It gathers pieces until it is written, as a whole or as a chunk's delta. */
#pragma once

#include "serve/prompts.h"

/* A zeroed struct can be freed. */
struct message {
    isotile_reader *reader;
    bool is_streamed;
    struct buf content, thought;
    struct buf calls; /* the elements of `tool_calls` that are to be written; the last is open */
    struct buf arguments; /* of that last one */
    size_t n_calls, n_whole_calls;
    size_t n_thought_tokens; /* with the markup that leads to a thought */
    size_t n_silent_tokens;  /* since the last piece */
    bool has_failed;         /* for lack of memory */
};

void message_init(struct message *message, const struct params *params,
                  const isotile_tokenizer *tokenizer, const struct token_prompt *prompt);
void message_free(struct message *message);

void message_add(struct message *message, const isotile_output *output);
bool message_has_news(const struct message *message);

/* Whether it has calls, and none of them is cut short. */
bool message_is_calls(const struct message *message);

/* Appends the member "message" or "delta", and forgets what that has. */
void message_move(struct message *message, bool is_first, struct buf *out);
