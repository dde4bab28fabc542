/* relay: what a router and a replica tell each other about a request.
 *
 * The router has no model and never reads a client's JSON. It passes the body on with the header
 * below. With the value "plan", a replica checks the request and answers with its plan: all that
 * must stay the same wherever it runs. With "run N MS", the body begins with N bytes of envelope:
 * what the client has had of each choice, and that plan. Each chunk of a stream then has a mark on
 * the line before it, from which the router knows that, and no silence lasts more than MS
 * milliseconds. In a dialect each event is a chunk, and the last has the mark of the usage. On
 * every route, the stream itself ends as that of a chat does.
 *
 * The progress and the plan are each a line of JSON, which counts their tokens, and then those as
 * little-endian integers of 32 bits. In JSON, a long prompt would delay its first token. */
#pragma once

#include "base/arena.h"
#include "serve/fault.h"

#define RELAY_HEADER "Isotile-Relay"
#define PLAN_TYPE "application/octet-stream"
#define RELAY_USAGE_MARK "id: usage"

struct plan {
    const char *identity; /* of the service that made it */
    const char *id;
    const char *salt; /* may be NULL */
    int64_t created;
    uint64_t seed;
    const isotile_tokens *prompts;
    size_t n_prompts, n_choices; /* the second for each prompt */
    bool is_streamed, uses_cache;
};

struct progress {
    size_t n_chunks, n_cached; /* the second is of its prompt */
    isotile_tokens tokens;     /* that those chunks stand for */
};

struct mark {
    size_t choice, chunk, n_cached;
};

/* A zeroed struct is none. */
struct relay {
    enum {
        RELAY_NONE,
        RELAY_PLAN,
        RELAY_RUN
    } mode;
    struct arena arena;
    struct plan plan;
    struct progress *progress;
    size_t n_choices; /* that have progress */
    double keep_alive_seconds;
};

void plan_write(const struct plan *plan, struct buf *out);

/* What the plan points to lies in the arena. */
bool plan_parse(const char *text, size_t n_bytes, struct arena *arena, struct plan *plan,
                struct fault *fault);

/* Takes a plan as it was written. */
void relay_write_envelope(struct buf *out, const struct buf *plan, const struct progress *progress,
                          size_t n_choices);

/* By the header's value; 0 if there is no envelope. */
size_t relay_envelope_bytes(const char *mode);

/* Takes the header's value, and tells where the client's body begins. Free the relay whether or not
 * this succeeds. */
bool relay_read(const char *mode, const struct buf *body, struct relay *relay, size_t *n_bytes,
                struct fault *fault);
void relay_free(struct relay *relay);

/* The first gathers the tokens for a mark, and the second appends its line and empties them. */
void relay_note_token(struct buf *tokens, int32_t token);
void relay_write_mark(struct buf *out, struct mark mark, struct buf *tokens);

/* Reads the start of a line that ends in a line break. Returns where its tokens begin, or NULL if
 * it is no mark. */
const char *relay_read_mark(const char *line, struct mark *mark);

/* Appends those as int32_t. */
void relay_read_mark_tokens(const char *rest, struct buf *tokens);
