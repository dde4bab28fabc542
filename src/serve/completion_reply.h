/* completion_reply: the state of a completion, and its reply as bytes. Private to completion.c. */
#pragma once

#include "serve/choice.h"
#include "serve/completion.h"
#include "serve/dialect/transcript.h"

enum {
    COMPLETION_ID_BYTES = 12
};

/* The work on one prompt. */
struct part {
    isotile_request *request;
    struct choice *choices; /* NULL until its turn has come */
    bool has_output;
    size_t n_cached;
};

struct completion {
    struct service *service;
    const struct dialect *dialect;
    struct translation translation; /* this and the next only with a dialect */
    struct transcript transcript;
    struct body body; /* as a chat or a prompt */
    const struct relay *relay;
    struct params params;
    isotile_grammar *grammar;
    struct doorbell doorbell;
    char id[2 * COMPLETION_ID_BYTES + 1];
    int64_t created;
    struct token_prompt *prompts;
    struct part *parts;
    size_t n_parts, n_opened, n_closed, first_open;
    struct service_edition edition; /* of the weights that all its tokens must come from */
    bool has_greeted, is_aborted;
    struct usage usage;
};

static inline size_t n_choices(const struct completion *completion) {
    return max_size(1, completion->params.sampling.n_choices);
}

static inline bool is_chat(const struct completion *completion) {
    return completion->params.endpoint == ENDPOINT_CHAT;
}

/* What a router has had of a choice. */
static inline struct progress progress_of(const struct completion *completion, size_t index) {
    const struct relay *relay = completion->relay;
    return relay && index < relay->n_choices ? relay->progress[index] : (struct progress){0};
}

/* What a stream has before its first token. */
void completion_write_start(struct completion *completion, struct buf *out);

/* What the choice has gathered, if the reply is a stream. */
void completion_write_chunk(const struct completion *completion, struct choice *choice,
                            struct buf *out);

/* Those that a dialect's transcript has gathered. */
void completion_write_events(struct completion *completion, struct buf *out);

/* The whole reply, or a stream's usage. */
void completion_write_end(const struct completion *completion, struct buf *out);
