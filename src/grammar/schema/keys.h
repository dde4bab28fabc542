/* keys: which members an object can have. */
#pragma once

#include "grammar/schema/clause.h"

struct named_member {
    const char *key;
    struct clause *clause;
    bool is_required;
};

/* Members whose keys the schema does not name, and that have one schema. */
struct member_class {
    struct dfa keys;
    struct clause *clause;
};

typedef LIST_OF(struct member_class) member_class_list;

struct roster {
    LIST_OF(struct named_member) named;
    member_class_list others;
};

/* For a plain clause. The unnamed keys are among those that are `writable`. */
struct roster roster_of(struct schema *schema, struct clause *clause, struct dfa writable);

/* How many of the named members can have a value. */
size_t roster_n_possible(struct schema *schema, const struct roster *roster);
