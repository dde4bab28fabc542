/* transcript: a chat's reply as a row of blocks, each a thought, a text or a call, which a dialect
 * writes whole or as events. One thread at a time. */
#pragma once

#include "serve/dialect/translation.h"
#include "serve/logprobs.h"
#include "serve/prompts.h"

struct block {
    enum block_kind {
        BLOCK_NONE,
        BLOCK_THOUGHT,
        BLOCK_TEXT,
        BLOCK_CALL
    } kind;
    struct buf text; /* of a call: its arguments */
    struct buf name, call_id;
    struct buf logprobs; /* of a text: the elements of an array */
    size_t n_told;       /* for the dialect */
    bool is_cut;
};

/* It borrows the first seven, which the caller sets. A zeroed struct can be freed. */
struct transcript {
    const struct dialect *dialect;
    const struct translation *translation;
    const struct service *service;
    const char *fingerprint;
    const struct params *params;
    const struct token_prompt *prompt;
    const char *id;
    int64_t created;

    isotile_reader *reader;
    struct block block; /* the one that is open */
    size_t n_blocks;    /* before that */
    struct buf blocks;  /* those, as the elements of an array */
    size_t n_calls;
    bool has_cut_call;

    size_t n_cached, n_tokens, n_thought_tokens;
    size_t n_placed_tokens;   /* up to the last that added to a block */
    struct logprobs logprobs; /* of the tokens since */
    struct buf token_ids;
    isotile_finish finish;
    const char *stop; /* the stop string that ended it, or NULL */

    struct buf events; /* that are still to be sent, each with its empty line */
    size_t n_events;   /* those included */
    bool has_failed;   /* for lack of memory */
};

/* The request must be opened with `keep_stop`, so that the stop string can be told. */
void transcript_open(struct transcript *transcript);
void transcript_free(struct transcript *transcript);

/* With the last token, it appends the reply to `out`, unless that is streamed. */
void transcript_add(struct transcript *transcript, const isotile_output *output, size_t n_cached,
                    struct buf *out);

/* ---- For dialects ---- */

/* The first leaves the event's object open, and returns where its members go. */
struct buf *transcript_begin_event(struct transcript *transcript, const char *type);
void transcript_end_event(struct transcript *transcript);

/* Appends the members that our replies have beyond a dialect's: all that replaying one takes. */
void transcript_write_extras(const struct transcript *transcript, struct buf *out);
