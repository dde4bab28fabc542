/* call_reader: takes the tool calls out of a reply that their grammar has kept in shape. The result
 * does not depend on how the text is cut into pieces. */
#pragma once

#include "message/bare.h"
#include "message/tagged.h"
#include "message/tools.h"

typedef void piece_fn(void *context, isotile_piece_kind kind, struct span text);

/* Set the first three fields in a zeroed struct, and CALLS_BEFORE_NAME if it will get only calls.
 * It borrows the rules. */
struct call_reader {
    const struct call_rules *rules;
    piece_fn *report;
    void *context;

    enum {
        CALLS_AT_START,
        CALLS_IN_ANSWER, /* which has none */
        CALLS_BEFORE_NAME,
        CALLS_IN_NAME,
        CALLS_BEFORE_ARGUMENTS,
        CALLS_IN_ARGUMENTS
    } state;
    struct buf held, json;
    size_t n_signs_passed; /* of the format's `name_follows` */
    size_t depth;
    bool is_in_string, is_escaped;
    struct tag_reader tags;
    struct bare_reader bare;
};

/* Reports what has become certain; with `is_last`, all the rest. False if memory has run out. */
bool call_reader_add(struct call_reader *reader, struct span text, bool is_last);
void call_reader_free(struct call_reader *reader);
