/* members: the members of an object, in the order in which the schema names them, and then those
 * that it does not name or that were passed over. JSON and the tags of tool calls write them in
 * their own ways. */
#pragma once

#include "grammar/schema/clause.h"

struct member_syntax {
    struct expr *before_first, *between, *end, *end_if_empty;
    const char *before_key, *after_key;
    enum spelling spelling; /* of keys */
    struct dfa keys;        /* those that can be written */
    /* What follows `after_key`. The key is NULL for members that the schema does not name. */
    struct expr *(*value)(void *context, const char *key, struct clause *clause);
    void *context;
    /* NULL, or another way to write a named key that is not among `keys`. */
    struct expr *(*quoted_key)(struct schema *schema, struct span key);
    bool may_be_sorted; /* named members may also come in the order of their keys, in any case */
};

/* For a plain clause. */
struct expr *members_expr(struct schema *schema, struct clause *clause,
                          const struct member_syntax *syntax);
