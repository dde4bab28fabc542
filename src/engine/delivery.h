/* delivery: a request on the engine's thread, from its place in a scheduler to the outputs in its
 * mailbox. Private to request.c, which has the caller's side. */
#pragma once

#include "engine/mailbox.h"
#include "engine/request.h"
#include "text/reply.h"

enum {
    MAX_UNREAD_LOGITS = 2 * MAX_PROMPT_OUTPUTS /* rows; then a request waits for its reader */
};

struct choice {
    struct sequence sequence; /* first, so that a pointer to it is one to the choice */
    struct request *request;
    struct reply *reply;
    bool has_ended; /* in the tokens that it resumed from */
};

struct request {
    struct engine *engine;
    uint64_t seed;
    double opened;
    struct token_list ends;
    struct errand start, close;
    struct mailbox mailbox;
    _Atomic size_t hold_at, n_cached, n_unread_logits;
    _Atomic double queue_seconds;
    _Atomic uint64_t version; /* of the weights */
    char *salt;
    struct draft_counts counts;
    isotile_stored stored; /* final once the mailbox has ended */

    /* The engine's thread has these to itself. */
    struct pipeline *pipeline;
    struct pooler *pooler; /* NULL unless it is for an embedding */
    struct buf text;
    bool shares_nothing, is_waiting, has_begun;
    size_t n_added, n_unfinished, n_choices;
    struct choice choices[];
};

/* For each choice's sequence. */
extern const struct sequence_calls delivery_calls;

/* The errands of a request. The second frees it. If it was never started, any thread may. */
void delivery_start(void *context);
void delivery_close(void *context);

/* Makes an output of a row's result, and takes over the logits. Before the request is started, the
 * caller's thread gives it the tokens to resume from. */
isotile_status delivery_post(struct choice *choice, size_t position,
                             const struct sample_result *result, float *logits, bool *goes_on,
                             isotile_error *err);
