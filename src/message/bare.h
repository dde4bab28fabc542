/* bare: a call's arguments in Gemma 4's notation, which is JSON but for keys and strings:
 *
 *     {days:[1,2],port:<|"|>Brest<|"|>}
 *
 * Nothing is escaped, so a string cannot hold its quote. A key is quoted only if it would be
 * mistaken otherwise. */
#pragma once

#include "base/buf.h"
#include "grammar/expr.h"

#define BARE_QUOTE "<|\"|>"

/* Turns the arguments of one call into JSON as they stream. A zeroed struct awaits the `{`. */
struct bare_reader {
    enum {
        BARE_OUTSIDE, /* of keys and strings */
        BARE_BEFORE_KEY,
        BARE_IN_KEY,
        BARE_IN_STRING,
        BARE_ENDED
    } state;
    struct buf brackets; /* those that are open; the owner frees it */
};

/* Appends to `json`, and returns how much of the text it has used. The rest must come again. */
size_t bare_reader_add(struct bare_reader *reader, struct span text, struct buf *json);
