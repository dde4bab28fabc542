/* dialect: another API for chats. Its requests become requests of /v1/chat/completions, which run
 * as any other, and only the reply is written differently. So all give the same tokens.
 *
 * Wherever a dialect is taken, NULL is that of chat completions itself. */
#pragma once

#include "serve/fault.h"

struct translation;
struct transcript;

struct dialect {
    /* Fills in the chat request. */
    bool (*translate)(struct translation *translation);

    /* These append the transcript's block as a finished element, and the reply as it stands. */
    void (*write_block)(const struct transcript *transcript, struct buf *out);
    void (*write_reply)(const struct transcript *transcript, struct buf *out);

    /* These add the events of a stream. They must follow from the request, its plan and the tokens
     * so far, since another replica may have to write them again. */
    void (*tell_start)(struct transcript *transcript);
    void (*tell_block)(struct transcript *transcript);
    void (*tell_delta)(struct transcript *transcript, const char *text, size_t n_bytes);
    void (*tell_block_end)(struct transcript *transcript);
    void (*tell_end)(struct transcript *transcript);
    bool starts_with_usage; /* so the start has to wait for the first token */

    /* Appends the members of an error's object. That of a stream follows `n_events` others. */
    void (*write_fault)(struct buf *out, const struct fault *fault);
    void (*write_fault_event)(struct buf *out, const struct fault *fault, size_t n_events);

    const char *count_object; /* the `object` of a count of tokens; may be NULL */
};

extern const struct dialect responses_dialect; /* OpenAI's /v1/responses */
extern const struct dialect messages_dialect;  /* Anthropic's /v1/messages */

/* Anthropic's clients send it with every request. */
#define ANTHROPIC_HEADER "anthropic-version"

/* Rewrites a model's entry, or the list of them, as Anthropic's. */
void messages_rewrite_models(struct buf *json);
