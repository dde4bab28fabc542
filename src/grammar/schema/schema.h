/* schema: the JSON texts that satisfy a JSON Schema.
 *
 * Every text that it allows is valid. It does not allow every way to write a valid value: members
 * come mostly in the schema's order, and white space, digits and escapes are limited. */
#pragma once

#include "grammar/schema/clause.h"

/* Parses JSON text, with or without a byte order mark, and keeps wide integers exact. */
json_t *schema_parse_json(struct draft *draft, const char *text);

/* Borrows the JSON. */
struct schema *schema_open(struct draft *draft, const json_t *json, bool is_lenient);

/* Departs from JSON: strings stand between `quote`s, which spell `quote_text`, and have no escapes.
 * Keys are bare where that is clear, and members may also come in alphabetical order. */
void schema_write_bare(struct schema *schema, const char *quote_text, struct expr *quote);

/* The clause of the whole, for values of these types. Fails if it is found to have none. */
struct clause *schema_root(struct schema *schema, unsigned types);

/* A rule for the clause's values of these types. Call schema_finish after the last of these. */
struct expr *schema_values(struct schema *schema, struct clause *clause, unsigned types);
void schema_finish(struct schema *schema);

/* What to say if the schema's rule turns out to match nothing. */
const char *schema_excuse(struct schema *schema);
