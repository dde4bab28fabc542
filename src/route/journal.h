/* journal: what a client has had of a stream. It takes the events of one replica after another, and
 * passes on each chunk once, and only when it is whole. One thread at a time. */
#pragma once

#include "serve/relay.h"

/* A zeroed struct can be freed. */
struct journal {
    struct progress *progress; /* of each choice */
    struct buf *tokens;
    size_t n_choices, n_tokens;
};

enum journal_state {
    JOURNAL_OPEN,
    JOURNAL_COMPLETE, /* all but `[DONE]` has been passed on */
    JOURNAL_REFUSED,  /* the request itself is at fault */
    JOURNAL_STOPPED,  /* the replica was told to stop */
    JOURNAL_BROKEN    /* it has failed, or makes no sense */
};

bool journal_init(struct journal *journal, size_t n_choices);
void journal_free(struct journal *journal);

/* Takes the whole events out of `received`. For a stream that is refused or broken, it gives the
 * cause. */
enum journal_state journal_read(struct journal *journal, struct buf *received, struct buf *out,
                                isotile_error *cause);
