/* bare: keys and strings in the notation that schema_write_bare asks for. */
#pragma once

#include "grammar/schema/clause.h"

struct bare_notation {
    const char *quote_text;
    struct expr *quote;
    struct dfa strings; /* those that do not hold the quote */
    struct dfa keys;    /* those that need none */
};

/* These match nothing where the text would hold the quote. */
struct expr *bare_quoted(struct schema *schema, struct span text);
struct expr *bare_key(struct schema *schema, struct span key);

/* The strings of a plain clause. */
struct expr *bare_strings(struct schema *schema, struct clause *clause);
