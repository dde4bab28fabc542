/* tagged: a call's arguments as tags, one for each member:
 *
 *     <parameter=KEY>
 *     VALUE
 *     </parameter>
 *
 * A string is written bare, and any other value as JSON. So where a member may be both, the grammar
 * allows no string that looks like one of its other types, and the reader goes by the looks. */
#pragma once

#include "base/buf.h"
#include "grammar/schema/schema.h"

/* Fills the empty object `types` with what a reader needs to know of the members. */
struct expr *tagged_expr(struct schema *schema, struct clause *arguments, json_t *types);

/* Turns the tags of one call into JSON as they stream. Set `types` in a zeroed struct. */
struct tag_reader {
    const json_t *types;
    enum {
        TAGS_BETWEEN,
        TAGS_IN_KEY,
        TAGS_BEFORE_VALUE,
        TAGS_IN_STRING,
        TAGS_IN_JSON,
        TAGS_ENDED
    } state;
    unsigned value_types;
    size_t n_members;
};

/* Appends to `json`, and returns how much of the text it has used. The rest must come again. */
size_t tag_reader_add(struct tag_reader *reader, struct span text, struct buf *json);
